import pytest

from merbench import InputError

from helpers import blobs, experiment, feature_table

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
