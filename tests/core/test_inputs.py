"""Pipelines with several inputs, views and spans, and with several augmenters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

import merbench

from helpers import BI_WOOF, TINY, blobs, experiment, feature_table, write_plugin

PLANES = {"use": "flow-image", "size": 8, "normalise": "none"}
PLUGIN = """
from dataclasses import dataclass
from pathlib import Path

class Guess:
    def fit(self, X, y, context):
        shapes = {name: own.shape[1:] for name, own in X.items()} if isinstance(X, dict) else X.shape[1:]
        context.note(f"{len(y)} rows of {shapes}")
        self.rows = lambda X: len(next(iter(X.values())) if isinstance(X, dict) else X)
    def predict(self, X): return np.zeros(self.rows(X), int)

class ByName(Guess):
    consumes = "inputs"

class OfStacks(Guess):
    consumes = "stacks"
"""


@pytest.fixture
def plugin(tmp_path):
    return write_plugin(tmp_path / "p.py", PLUGIN, classifiers={"by-name": "ByName", "of-stacks": "OfStacks"})


def first_fold(tmp_path, dataset=TINY, **pipeline):
    return merbench.prepare(experiment(dataset, p=pipeline), out=tmp_path / "out", jobs=1, progress=False).folds[0]


def training_clips():
    samples = merbench.create("dataset", "synthetic", **{k: v for k, v in TINY.items() if k != "use"}).samples()
    return [(sample.load().grey(), int(sample.apex)) for sample in samples if sample.subject != "s01"]


def two_tables(tmp_path):
    X, y, subjects = blobs(subjects=6, spread=1.5)
    other = 40 * blobs(subjects=6, features=11, spread=1.5, seed=1)[0]
    views = {"second": feature_table(tmp_path / "b.npz", other, y, subjects)["path"]}
    return feature_table(tmp_path / "a.npz", X, y, subjects) | {"views": views}, (X, other), y, subjects


def test_two_real_flows_reach_the_reference_figure(run, real_data):
    dataset = {"use": "flow-images", "path": str(real_data / "megc2019-flow")}
    pipeline = {
        "features": {"use": "flow-image", "normalise": "standardise"},
        "inputs": {"a": {}, "b": {"view": "second"}},
        "classifier": {"use": "svm", "kernel": "rbf", "C": 1, "class_weight": "balanced"},
    }
    results = run(experiment(dataset, p=pipeline), data={"data.second": real_data / "megc2019-second-flow/onset-apex"})
    assert results.leaderboard["clips"][0] == 442
    assert results.leaderboard["uf1"][0] == pytest.approx(0.768, abs=0.015)


def test_vectors_are_joined_with_equal_variance_on_the_training_side(run, tmp_path):
    dataset, tables, y, subjects = two_tables(tmp_path)
    pipeline = {"inputs": {"a": {}, "b": {"view": "second", "weight": 0.5}}, "classifier": "knn"}
    results = run(experiment(dataset, p=pipeline | {"keep": ["embeddings"]}))
    for subject, file in zip(np.unique(subjects), sorted(results.folder.glob("embeddings/p/*.npz")), strict=True):
        test = subjects == subject
        X = np.hstack(
            [w * own / np.sqrt(own[~test].var(axis=0).sum()) for own, w in zip(tables, (1, 0.5), strict=True)]
        )
        assert_allclose(np.load(file)["X"], X[test])
        nearest = np.linalg.norm(X[test][:, None] - X[~test], axis=2).argmin(axis=1)
        assert results.predictions.query("subject == @subject")["prediction"].tolist() == y[~test][nearest].tolist()


def test_each_classifier_gets_the_form_that_it_declares(run, plugin):
    inputs = {"a": {}, "b": {"features": PLANES | {"components": ["rho"]}}}
    common = {"flow": "lucas-kanade", "features": PLANES}
    others = {
        "face": {"features": {"use": "frames", "at": ["onset", "apex"], "colour": True, "size": 10}},
        "points": {"preprocess": "landmarks", "features": "points"},
    }
    plan = experiment(
        TINY,
        stacks=common | {"inputs": inputs, "classifier": "of-stacks"},
        named=common | {"inputs": inputs | others, "classifier": "by-name", "adapter": "standardise"},
        listed=common | {"features": ["osf", "hoof"], "classifier": "by-name"},
        plain=common | {"classifier": "by-name"},
    )
    notes = {row["pipeline"]: row["notes"][-1] for row in run(plan, plugins=[plugin]).run["rows"]}
    assert "18 rows of (4, 8, 8)" in notes["stacks"]
    assert "{'a': (3, 8, 8), 'b': (1, 8, 8), 'face': (6, 10, 10), 'points': (68, 2)}" in notes["named"]
    assert "{'osf': (2500,), 'hoof': (" in notes["listed"]
    assert "{'flow-image': (3, 8, 8)}" in notes["plain"]


@pytest.mark.parametrize("span", ["onset-apex", "apex-offset", "onset-offset"])
def test_a_span_names_the_two_frames_of_the_flow(tmp_path, span):
    fold = first_fold(tmp_path, flow="farneback", features=PLANES, span=span)
    estimator, extractor = (
        merbench.create("flow", "farneback"),
        merbench.create("features", "flow-image", size=8, normalise="none"),
    )
    for row, (clip, apex) in zip(fold.X_train, training_clips(), strict=True):
        first, last = ({"onset": 0, "apex": apex, "offset": -1}[end] for end in span.split("-"))
        assert_allclose(row, extractor.extract(estimator.estimate(clip.frames[first], clip.frames[last])), atol=1e-6)


def test_a_span_cuts_the_clip_of_an_extractor_of_frames(tmp_path):
    ends = {"use": "frames", "at": ["onset", "offset"], "size": 8}
    cut = first_fold(tmp_path, features=ends, span="apex-offset").X_train
    assert_allclose(cut, first_fold(tmp_path, features=ends | {"at": ["apex", "offset"]}).X_train)


def test_inputs_are_swept_and_tuned_and_share_their_flow(run, tmp_path):
    pipeline = BI_WOOF | {
        "inputs": {"a": {}, "b": {"features": "hoof"}},
        "sweep": {"inputs.b": ["keep", "none"], "inputs.b.weight": [1, 2]},
        "tune": {"inputs.a.features.blocks": [2, 3]},
    }
    alone = BI_WOOF | {"tune": {"features.blocks": [2, 3]}}
    results = run(experiment(TINY, p=pipeline, alone=alone), "out")
    assert len(list((tmp_path / "out" / "cache").glob("flow/*/*.entry"))) == 24
    assert len(list((tmp_path / "out" / "cache").glob("features/*/*.entry"))) == 3 * 24
    scores = results.predictions.groupby("variant")["score_negative"].agg(tuple)
    assert scores["inputs.b=none, inputs.b.weight=2"] == scores["default"] != scores["inputs.b=keep, inputs.b.weight=1"]
    assert scores["inputs.b=keep, inputs.b.weight=1"] != scores["inputs.b=keep, inputs.b.weight=2"]
    stages = results.run["experiment"]["pipelines"][1]["stages"]["inputs"]
    assert (stages["a"]["features"]["blocks"], stages["b"]["weight"]) == ("tuned", 2)


def test_a_list_of_augmenters_works_in_order_and_on_every_input_alike(tmp_path):
    inputs = {"a": {}, "b": {"span": "apex-offset"}}
    plain = {"flow": "lucas-kanade", "features": PLANES | {"components": ["q"]}, "inputs": inputs}
    real, fold = first_fold(tmp_path, **plain), first_fold(tmp_path, **plain, augmenter=["mirror", "oversample"])
    assert np.bincount(fold.y_train).tolist() == [2 * np.bincount(real.y_train).max()] * 3
    sources = {}
    for name, rows in fold.X_train.items():
        both = np.concatenate([real.X_train[name], real.X_train[name][..., ::-1]])
        distances = np.abs(rows[:, None] - both).max(axis=(2, 3, 4))
        assert distances.min(axis=1).max() < 1e-5
        sources[name] = distances.argmin(axis=1) % 18
    assert sources["a"].tolist() == sources["b"].tolist()
    assert fold.subjects.tolist() == real.subjects[sources["a"]].tolist()


def test_an_adapter_of_the_pipeline_works_on_the_joined_inputs(run, tmp_path):
    dataset, tables, y, subjects = two_tables(tmp_path)
    pipeline = {"inputs": {"a": {}, "b": {"view": "second"}}, "adapter": "standardise"}
    results = run(experiment(dataset, p=pipeline | {"classifier": {"use": "svm", "C": 1}}))
    X, guesses = np.hstack(tables), []
    for test in (subjects == subject for subject in np.unique(subjects)):
        rows = (X - X[~test].mean(axis=0)) / X[~test].std(axis=0)
        guesses += SVC(kernel="linear").fit(rows[~test], y[~test]).predict(rows[test]).tolist()
    assert (results.predictions["prediction"] != guesses).sum() <= 2  # Tied votes.


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            {"inputs": {"a": {"view": "secnd"}}},
            'pipelines.p.inputs.a.view: no dataset has a view "secnd". Did you mean "second"',
        ),
        ({"inputs": {"a": {"flwo": "tvl1"}}}, 'pipelines.p.inputs.a.flwo: no key "flwo" here. Did you mean "flow"'),
        ({"inputs": {"a": {"span": "apex-ofset"}}}, 'inputs.a.span: no span "apex-ofset". Did you mean "apex-offset"'),
        ({"inputs": {"a": {"weight": 0}}}, "inputs.a.weight: it should be greater than 0"),
        ({"inputs": {"a.b": {}}}, "can't be empty or hold a dot"),
        ({"inputs": {"face": {}}, "sweep": {"inputs.fase": ["keep", "none"]}}, 'no input "fase". Did you mean "face"'),
        ({"inputs": {"face": {}}, "tune": {"inputs.fase.flow": ["tvl1"]}}, 'no input "fase"'),
        ({"inputs": {"face": {}}, "sweep": {"inputs.face": ["keep", "none"]}}, 'sets every input to "none"'),
        ({"inputs": {"a": {"features": "lbp-top", "flow": "tvl1"}}}, 'inputs.a.flow: "lbp-top" reads frames'),
        ({"features": ["hoof", "lbp-top"], "augmenter": "mirror"}, 'reads frames, not flow (input "lbp-top")'),
        ({"inputs": {"a": {"flow": "tvl1"}}, "sweep": {"flow": ["rlof", "tvl1"]}}, '"flow" reaches no input'),
        ({"features": ["lbp-top", "hog-top"], "tune": {"flow.levels": [1, 2]}}, '"flow.levels" reaches no input'),
        ({"features": ["lbp-top", "hog-top"]}, '"flow" reaches no input, since none can use it'),
        ({"augmenter": ["mirror", "near-apex"]}, '"near-apex" reads the frames of real clips, so list it first'),
        (
            {"inputs": {"a": {"features": PLANES}, "b": {"features": "flow-image"}}, "classifier": "ststnet"},
            'pipelines.p.inputs: the inputs can\'t be joined into the one stack that "ststnet" takes: "a" has 3×8×8, '
            '"b" has 3×28×28',
        ),
    ],
)
def test_bad_inputs_are_refused_before_the_run(run, tmp_path, change, expected):
    plan = experiment(TINY | {"views": {"second": {"camera": "NIR"}}}, p=BI_WOOF | change)
    for attempt in (lambda: merbench.dry_run(plan, tmp_path / "out"), lambda: run(plan, "out")):
        with pytest.raises(merbench.InputError) as raised:
            attempt()
        assert expected in str(raised.value)
    assert len(list((tmp_path / "out").glob("cache/features/*/*.entry"))) <= 2


def test_a_view_must_have_the_same_clips_and_no_copies_of_them(run, tmp_path):
    dataset, (_, other), y, subjects = two_tables(tmp_path)
    plan = experiment(dataset, p={"view": "second", "classifier": "svm"})
    feature_table(tmp_path / "b.npz", other[:-1], y[:-1], subjects[:-1])
    with pytest.raises(merbench.InputError, match=r"(?s)views.second.*(54|53)"):
        run(plan)
    feature_table(tmp_path / "b.npz", other, np.roll(y, 1), subjects)
    with pytest.raises(merbench.InputError, match=r"views.second"):
        run(plan)
    other[50] = other[2]
    feature_table(tmp_path / "b.npz", other, y, subjects)
    with pytest.raises(merbench.InputError, match="identical content"):
        run(plan)
    plan = experiment(TINY | {"views": {"short": {"clips": 5}}}, p=BI_WOOF | {"view": "short"})
    with pytest.raises(merbench.InputError, match=r"(?s)views.short: it lacks 4 clips.*data/s01/clip06"):
        run(plan)


def test_a_model_with_views_answers_as_its_fold_does(run, cli, tmp_path):
    dataset, (X, other), _, subjects = two_tables(tmp_path)
    inputs = {"a": {"adapter": "standardise"}, "b": {"view": "second", "weight": 2}}
    results = run(experiment(dataset, p={"inputs": inputs, "classifier": "softmax", "keep": "models"}))
    file = results.folder / "models" / "p" / "seed0-data_s2.merbench"
    model, expected = merbench.load_model(file), results.predictions.query("subject == 's2'")
    answers = [model.predict(X[i], views={"second": other[i]}) for i in np.flatnonzero(subjects == "s2")]
    assert_allclose([list(answer.scores.values()) for answer in answers], expected.filter(like="score_"))
    with pytest.raises(merbench.InputError, match='also reads the view "second"'):
        model.predict(X[0])
    np.save(tmp_path / "x.npy", X[18])
    np.save(tmp_path / "other.npy", other[18])
    printed = cli("predict", file, "x.npy", "--view", "second=other.npy", "--json").stdout
    assert f'"prediction": "{answers[0].label}"' in printed


def test_a_view_of_flow_stands_beside_frames_that_their_dataset_preprocesses(run, tmp_path):
    dataset = TINY | {"preprocess": {"use": "resize", "height": 40, "width": 32}}
    exported = merbench.export(experiment(dataset, p=BI_WOOF), "flow", tmp_path / "flow", out=tmp_path / "out", jobs=1)
    stored = {"view": "stored", "features": BI_WOOF["features"], "classifier": "svm"}
    results = run(experiment(dataset | {"views": {"stored": exported.dataset}}, p=BI_WOOF, q=stored))
    assert_allclose(*results.predictions["score_negative"].to_numpy().reshape(2, -1))


def test_a_view_that_says_nothing_is_refused_and_not_taken_for_the_dataset_itself(run):
    with pytest.raises(merbench.InputError, match=r"views.second: say where its data is, with --data data.second=PATH"):
        run(experiment(TINY | {"views": {"second": {}}}, p=BI_WOOF | {"view": "second"}))
