import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import merbench

from helpers import BI_WOOF, TINY, blobs, experiment, feature_table

CLIPS = st.lists(st.tuples(*(st.sampled_from(letters) for letters in ("xy", "1234", "abc", "abcd"))), min_size=1)


@given(CLIPS)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scores_agree_with_scikit_learn(clips):
    table = pd.DataFrame(clips, columns=["dataset", "person", "label", "prediction"])
    scores = merbench.classification_scores(table)
    truth, guess = table["label"], table["prediction"]
    options = {"labels": sorted(set(truth)), "zero_division": 0}
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, guess, **options)
    assert scores["uf1"] == pytest.approx(f1.mean())
    assert scores["uar"] == pytest.approx(metrics.balanced_accuracy_score(truth, guess))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truth, guess))
    assert scores["f_measure"] * (precision.mean() + recall.mean()) == pytest.approx(
        2 * precision.mean() * recall.mean()
    )
    assert scores["subject_accuracy"] == pytest.approx((truth == guess).groupby(table["person"]).mean().mean())
    assert [scores["class", label, "recall"] for label in options["labels"]] == pytest.approx(recall)
    for name, part in table.groupby("dataset"):
        assert scores["dataset", name, "uar"] == pytest.approx(
            metrics.balanced_accuracy_score(part.label, part.prediction)
        )


def test_the_files_have_the_documented_columns_and_read_back_whole(run):
    forest = BI_WOOF | {"classifier": {"use": "random-forest", "trees": 3}}
    results = run(experiment(TINY, svm=BI_WOOF, forest=forest) | {"seeds": [0, 1]})
    board, predictions = (pd.read_csv(results.folder / f"{name}.csv") for name in ("leaderboard", "predictions"))
    identity = {"pipeline", "variant", "task", "selection"}
    assert identity | {"transductive", "clips", "uf1", "uar", "accuracy"} <= set(board)
    assert identity | {"seed", "dataset", "subject", "clip", "label", "prediction"} <= set(predictions)
    for row in board.itertuples():
        seeds = predictions.query("pipeline == @row.pipeline").groupby("seed")
        assert row.uf1 == pytest.approx(
            np.mean([metrics.f1_score(s.label, s.prediction, average="macro") for _, s in seeds])
        )
    assert board["uf1"].is_monotonic_decreasing
    assert board["synthetic"].all()
    assert predictions["synthetic"].all()
    loaded = merbench.load(results.folder)
    assert loaded.run == results.run
    assert (loaded.run["format_version"], loaded.run["synthetic"], loaded.run["data"]["data"]["clips"]) == (2, True, 24)
    for name in ("leaderboard", "predictions", "scores"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(results, name))


def test_users_names_stay_text(run, tmp_path):
    X, y, _ = blobs()
    subjects = np.repeat(["006", "@SUM(A1)", "'=x", "NA", "1e5"], 9)
    labels = np.select([y == "a", y == "b"], ["=cmd()", "-1"], "+x")
    results = run(
        experiment(feature_table(tmp_path / "f.npz", X, labels, subjects), **{"=cmd()": {"classifier": "svm"}})
    )
    for file in results.folder.glob("*.csv"):
        cells = {cell for row in csv.reader(file.read_text().splitlines()) for cell in row}
        assert {cell for cell in cells if cell.startswith(("=", "+", "-", "@"))} <= {"-1"}
    predictions = merbench.load(results.folder).predictions
    assert predictions["subject"].tolist() == subjects.tolist()
    assert predictions["label"].tolist() == labels.tolist()


def test_results_of_a_later_format_are_refused_by_name(run, tmp_path):
    results = run(experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "svm"}))
    (results.folder / "run.json").write_text(json.dumps(results.run | {"format_version": 99}))
    with pytest.raises(merbench.InputError, match="format version 99"):
        merbench.load(results.folder)
