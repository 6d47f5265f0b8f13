"""`merbench.prepare`, `merbench.score` and `merbench export`: a method that lives outside merbench."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.svm import SVC

import merbench

from helpers import BI_WOOF, TINY, blobs, experiment, feature_table


@pytest.fixture
def prepare(tmp_path, no_mlflow):
    return lambda plan, *names: merbench.prepare(plan, *names, out=tmp_path / "out", jobs=1, progress=False)


def test_scikit_learn_over_the_real_folds_gives_the_reference_figure(prepare, real_data, tmp_path):
    dataset = {"use": "flow-images", "path": str(real_data / "megc2019-flow")}
    data = prepare(experiment(dataset, mine={"features": {"use": "flow-image", "normalise": "standardise"}}))
    for fold in data.folds:
        train, test = (X.reshape(len(X), -1) for X in (fold.X_train, fold.X_test))
        fold.submit(SVC(class_weight="balanced").fit(train, fold.y_train).predict(test))
    line = merbench.load(data.finish("my-loop").folder).leaderboard.iloc[0]
    assert (line["pipeline"], line["selection"], line["clips"]) == ("my-loop", "external", 442)
    assert line["uf1"] == pytest.approx(0.7423, abs=5e-5)


def test_a_loop_gives_the_row_that_the_same_method_gives_in_a_run(prepare, run, cli, tmp_path):
    pipeline = {"adapter": "zscore", "classifier": {"use": "softmax", "C": 1}, "sweep": {"classifier.iterations": [99]}}
    plan = experiment(feature_table(tmp_path / "f.npz", subjects=6), p=pipeline) | {"seeds": [0, 1]}
    ours, data = run(plan, "out"), prepare(plan)
    assert [fold.seed for fold in data.folds] == [0] * 6 + [1] * 6
    for fold in data.folds:
        assert (fold.classes, fold.subjects.tolist()) == (("a", "b", "c"), np.repeat(range(5), 9).tolist())
        fold.submit(LogisticRegression().fit(fold.X_train, fold.y_train).predict_proba(fold.X_test))
    theirs = data.finish("my loop")
    columns = ["seed", "subject", "clip", "label", "prediction", "score_a", "score_c"]
    pd.testing.assert_frame_equal(theirs.predictions[columns], ours.predictions[columns], atol=1e-6)
    assert theirs.leaderboard["transductive"].all()
    assert merbench.score(theirs.predictions)["uf1"] == pytest.approx(ours.leaderboard["uf1"][0])
    assert merbench.load(ours.folder).leaderboard["pipeline"].tolist() == ["p"]
    assert cli("report", "out").exit_code == 0
    assert (tmp_path / "out" / "report.md").read_text().count("## ") == 1
    assert "made outside merbench" in cli("run", "out/my_loop/run.json").stderr


def test_test_rows_are_shuffled_and_a_loop_cannot_spoil_another_fold(prepare, tmp_path):
    X = blobs()[0]
    first, second, *_ = prepare(experiment(feature_table(tmp_path / "f.npz"), p={})).folds
    assert not np.array_equal(first.X_test, X[:9])
    assert sorted(first.X_test.tolist()) == sorted(X[:9].tolist())
    first.X_train[:], first.y_train[:] = 0, 0
    assert second.X_train.all()
    assert np.array_equal(first.X_train, X[9:])
    assert first.y_train.tolist() == [0, 1, 2] * 12


def test_wrong_answers_are_refused_and_lose_nothing(prepare, run, tmp_path):
    plan = experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "svm"})
    data = prepare(plan)
    for answers, expected in (
        ([0] * 8, r"shape \(9,\)"),
        ([3] * 9, "one is 3"),
        ([0.5] * 9, "one is 0.5"),
        (["d"] * 9, '"d" is none of the classes a, b, c'),
        (np.zeros((9, 2)), "a column for each class"),
        (np.full((9, 3), np.nan), "NaN"),
    ):
        with pytest.raises(merbench.InputError, match=f'fold "data/s0": .*{expected}'):
            data.folds[0].submit(answers)
    for fold in data.folds[1:4]:
        fold.submit(["b"] * 9)
    with pytest.raises(merbench.InputError, match="2 folds: data/s0, data/s4"):
        data.finish("mine")
    for fold in data.folds[::4]:
        fold.submit([1] * 9)
    run(plan | {"name": "taken"}, "out")
    for name in ("taken", "test"):
        with pytest.raises(merbench.InputError, match="is for the results of a run"):
            data.finish(name)
    assert set(data.finish("mine").predictions["prediction"]) == {"b"}
    with pytest.raises(merbench.InputError, match='only a run can choose "adapter"'):
        prepare(plan | {"pipelines": {"p": {"tune": {"adapter": ["l1", "unit"]}}}})


def test_score_takes_a_frame_and_gives_what_the_command_prints(cli, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"Subject": np.arange(60) // 6, "label": rng.integers(3, size=60), "prediction": rng.integers(3, size=60) * 1.0}
    )
    frame.to_csv(tmp_path / "predictions.csv", index=False)
    found = merbench.score(frame)
    assert (
        found
        == merbench.score(tmp_path / "predictions.csv")
        == json.loads(cli("score", "predictions.csv", "--json").stdout)
    )
    assert found == merbench.score(frame.set_index("Subject"))
    assert found["uf1"] == pytest.approx(f1_score(frame["label"], frame["prediction"], average="macro"))
    frame.loc[7, "prediction"] = np.nan
    with pytest.raises(merbench.InputError, match="line 7"):
        merbench.score(frame)


@pytest.mark.parametrize(
    ("stage", "place", "later"),
    [
        ("apex", "keys", ("flow", "features")),
        ("frames", "frames", ("flow", "features")),
        ("flow", "flow", ("features",)),
        ("features", "features", ()),
        ("features", "f.npz", ()),
        ("features", "f.csv", ()),
    ],
)
def test_exported_files_read_back_to_the_same_predictions(run, cli, tmp_path, stage, place, later):
    pipeline = BI_WOOF | {"preprocess": {"use": "resize", "height": 48, "width": 40}, "spotter": "divide-conquer"}
    original = run(experiment(TINY, p=pipeline), "out")
    printed = cli("export", "out/test/run.json", "--stage", stage, "--to", place, "--out", "out", "--jobs", 1).stdout
    dataset = tomllib.loads(printed[printed.index("[datasets") :])["datasets"]["exported"]
    again = run(experiment(dataset, p={key: BI_WOOF[key] for key in (*later, "classifier")}))
    columns = ["dataset", "subject", "clip", "label", "prediction", "score_negative"]
    pd.testing.assert_frame_equal(again.predictions[columns], original.predictions[columns], atol=1e-6)
    assert "is there already" in cli("export", "out/test/run.json", "--stage", stage, "--to", place).stderr


def test_exported_apexes_are_on_the_scale_of_the_source_and_frames_keep_their_landmarks(tmp_path):
    samples = list(merbench.create("dataset", "synthetic", **{k: v for k, v in TINY.items() if k != "use"}).samples())
    options = {"out": tmp_path / "out", "jobs": 1, "progress": False}
    table = merbench.export(experiment(TINY, p={}), "apex", tmp_path / "a.csv", **options).table
    assert pd.read_csv(table)["apex"].tolist() == [sample.apex for sample in samples]
    exported = merbench.export(experiment(TINY, p={}), "frames", tmp_path / "frames", **options)
    old, new = samples[3].load(), merbench.create("dataset", "manifest", path=exported.table).samples()[3].load()
    assert np.array_equal(new.frames, old.frames)
    assert (new.fps, new.landmarks) == (old.fps, pytest.approx(old.landmarks))


def test_one_person_in_two_datasets_is_still_one_after_an_export(run, tmp_path):
    plan = experiment(None, p=BI_WOOF) | {"datasets": {"hs": TINY, "nir": TINY | {"camera": "NIR"}}}
    exported = merbench.export(plan, "flow", tmp_path / "flow", out=tmp_path / "out", jobs=1, progress=False)
    again = run(experiment(exported.dataset, p={"features": "hoof", "classifier": "svm"})).predictions
    assert (len(again), again["fold"].nunique()) == (48, 4)


def test_an_export_that_fails_leaves_nothing(tmp_path):
    def refused(message, plan, stage):
        with pytest.raises(merbench.InputError, match=message):
            merbench.export(plan, stage, tmp_path / "to" / "files", out=tmp_path / "out", jobs=1, progress=False)

    refused("the data holds features, and no frames", experiment(feature_table(tmp_path / "f.npz"), p={}), "flow")
    refused("the pipeline estimates none", experiment(TINY, p={"features": "lbp-top"}), "flow")
    refused("--input: name the one", experiment(TINY, p=BI_WOOF | {"features": ["hoof", "osf"]}), "features")
    assert not (tmp_path / "to").exists()


def test_separate_exports_of_the_same_people_still_keep_them_apart(prepare, tmp_path):
    def exported(camera):
        plan = experiment(None, p=BI_WOOF) | {"datasets": {camera: TINY | {"camera": camera}}}
        return merbench.export(plan, "features", tmp_path / camera, out=tmp_path / "out", jobs=1).dataset

    datasets = {"hs": exported("HS"), "nir": exported("NIR") | {"role": "train"}}
    fold = prepare(experiment(None, p={}) | {"datasets": datasets}).folds[0]
    assert np.bincount(fold.subjects).tolist() == [12] * 3
