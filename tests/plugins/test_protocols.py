import numpy as np
import pytest

import merbench
from merbench import InputError, create, load
from merbench.core.results import tracking

from helpers import TINY, blobs, experiment, feature_table

SVM = {"classifier": "svm"}


def test_holdout_draws_whole_subjects_or_takes_those_named(run, tmp_path):
    table = feature_table(tmp_path / "f.npz", subjects=10)
    drawn = run(experiment(table, "holdout", p=SVM)).predictions
    assert (drawn["subject"].nunique(), len(drawn)) == (3, 27)
    assert set(run(experiment(table, {"use": "holdout", "test": ["s4"]}, p=SVM)).predictions["subject"]) == {"s4"}


def test_without_subjects_holdout_is_stratified_and_loso_is_refused(run, tmp_path):
    table = feature_table(tmp_path / "f.npz", *blobs(subjects=10)[:2])
    tuned = SVM | {"tune": {"classifier.C": [0.1, 1]}}
    assert run(experiment(table, "holdout", p=tuned)).predictions["label"].value_counts().tolist() == [9, 9, 9]
    with pytest.raises(InputError, match="loso needs subjects"):
        run(experiment(table, p=SVM))


def test_cross_database_runs_the_named_tasks_and_records_what_they_leave_out(run, tmp_path):
    datasets = {name: feature_table(tmp_path / f"{name}.npz", subjects=2 + i, seed=i) for i, name in enumerate("ABCD")}
    spec = experiment({}, {"use": "cross-database", "tasks": ["B -> A", "A+B->C"]}, p=SVM) | {"datasets": datasets}
    results = run(spec)
    assert results.leaderboard[["task", "clips"]].to_numpy().tolist() == [["B->A", 18], ["A+B->C", 36]]
    assert len(results.run["left_out"]["The protocol puts them in no fold"]) == 45
    datasets["C"]["labels"] = {"a": "a", "b": "b", "c": False}
    with pytest.raises(InputError, match="the source has the classes a, b, c, and the target a, b"):
        run(spec)


def test_apex_error_is_the_mean_distance_from_the_annotation(run):
    apexes = np.array([sample.apex for sample in create("dataset", "synthetic", subjects=4, frames=9).samples()])
    dataset = {"use": "synthetic", "subjects": 4, "frames": 9, "height": 60, "width": 50}
    results = run(experiment(dataset, "apex-error", middle={"spotter": "middle"}, top={"spotter": "argmax"}))
    assert results.leaderboard["pipeline"].tolist() == ["top", "middle"]
    assert results.leaderboard["apex_error"][1] == pytest.approx(np.abs(apexes - 4).mean())
    assert load(results.folder).predictions.equals(results.predictions)


def test_flow_error_gives_opencvs_figures_on_middlebury(run, real_data):
    dataset = {"use": "middlebury", "path": str(real_data / "middlebury")}
    results = run(experiment(dataset, "flow-error", p={"flow": "farneback"}))
    assert results.predictions["endpoint_error"].tolist() == pytest.approx([0.936, 0.361], abs=0.001)
    assert results.leaderboard["seconds"][0] > 0


@pytest.mark.parametrize("protocol", ["apex-error", "flow-error"])
def test_a_ranking_of_one_stage_reaches_mlflow(out, protocol):
    stage = {"spotter": "middle"} if protocol == "apex-error" else {"flow": "farneback"}
    results = merbench.run(experiment(TINY, protocol, p=stage), out, jobs=1)
    client, score = tracking.connect(out), next(iter(results.run["columns"]))
    (logged,) = client.search_runs([client.get_experiment_by_name("test").experiment_id])
    assert logged.data.metrics[score] == pytest.approx(results.leaderboard[score][0])
