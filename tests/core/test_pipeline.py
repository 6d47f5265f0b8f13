"""What reaches each stage, and what becomes of its output."""

import gc
import json
import weakref

import numpy as np
import pytest

from merbench.core.engine import clip_jobs
from merbench.media import images

from helpers import BI_WOOF, TINY, experiment, feature_table, texture, write_image, write_plugin


def frame_folders(tmp_path, apex="13"):
    lines = ["subject,label,path,apex"]
    for i in range(6):
        for t in range(10, 17):
            write_image(tmp_path / f"c{i}" / f"img{t}.png", texture(30, 24, (0.1 * (t - 10), 0), seed=i))
        lines.append(f"s{i // 2},{i % 2},c{i},{apex}")
    (tmp_path / "m.csv").write_text("\n".join(lines))
    return {"use": "manifest", "path": str(tmp_path / "m.csv")}


def test_an_annotated_apex_costs_three_decoded_frames_a_clip(run, tmp_path, monkeypatch):
    decoded, read = [], images.read_as_stored
    monkeypatch.setattr(images, "read_as_stored", lambda path: decoded.append(path.name) or read(path))
    sweep = {"flow": ["lucas-kanade", "farneback"]}
    spec = experiment(frame_folders(tmp_path), p=BI_WOOF | {"preprocess": "resize", "sweep": sweep})
    run(spec, "out")
    # The search for copies looks at each first frame.
    assert decoded == ["img10.png"] * 6 + ["img10.png", "img13.png"] * 6
    run(spec, "out")
    assert len(decoded) == 18


@pytest.mark.parametrize("apex", ["", "/", "10", "99"])
def test_a_missing_or_impossible_apex_is_spotted_and_the_run_says_so(run, tmp_path, apex):
    results = run(experiment(frame_folders(tmp_path, apex), p=BI_WOOF))
    assert "divide-conquer finds the apex of 6 clips" in results.run["notes"][0]
    assert "data/s2/c5" in results.run["notes"][0]


def test_the_annotated_apex_follows_a_change_of_the_time_axis(run, tmp_path):
    body = """
    class SkipOne:
        def process(self, clip): return clip.replace(frames=clip.frames[1:], times=clip.times[1:])
    class Apex:
        consumes = "clip"
        def extract(self, clip):
            assert (clip.apex, clip.times[clip.apex]) == (2, 13)
            return np.asarray(clip.frames).mean(axis=(1, 2))
    """
    plugin = write_plugin(tmp_path / "p.py", body, preprocessors={"skip": "SkipOne"}, feature_extractors={"a": "Apex"})
    pipeline = {"preprocess": "skip", "features": "a", "classifier": "knn"}
    assert len(run(experiment(frame_folders(tmp_path), p=pipeline), plugins=[plugin]).predictions) == 6


def test_a_sequence_extractor_gets_the_flow_of_each_consecutive_pair(run, tmp_path):
    body = """
    class Speeds:
        consumes = "flow-sequence"
        def extract(self, flows):
            speeds = [np.median(flow.p) for flow in flows]
            np.testing.assert_allclose(speeds, [0.1] * 6, atol=0.03)
            return np.array(speeds)
    """
    plugin = write_plugin(tmp_path / "p.py", body, feature_extractors={"speeds": "Speeds"})
    results = run(experiment(frame_folders(tmp_path, ""), p=BI_WOOF | {"features": "speeds"}), plugins=[plugin])
    assert results.run["notes"] == []


def test_an_extractor_learns_from_the_training_side_and_its_fakes_only(run, tmp_path):
    body = """
    class Learner:
        def extract(self, flow): return np.array([flow.p.mean(), flow.q.mean()])
        def fit(self, X, y, context):
            context.note(f"{len(X)} rows, mean p {abs(X[:, 0].mean()):.4f}, {context.classes}")
        def transform(self, X): return X[:, 1:]
    """
    plugin = write_plugin(tmp_path / "p.py", body, feature_extractors={"learner": "Learner"})
    results = run(experiment(TINY, p=BI_WOOF | {"features": "learner", "augmenter": "mirror"}), plugins=[plugin])
    note = "learner: 36 rows, mean p 0.0000, ('negative', 'positive', 'surprise') (4 times)"
    assert results.run["rows"][0]["notes"] == [note]


def test_stored_strain_gives_way_to_derived_strain_when_there_are_fakes(run, tmp_path):
    body = """
    class Strain:
        def extract(self, flow, context):
            context.note("derived" if flow.strain is None else "stored")
            return flow.p.ravel()
    """
    plugin = write_plugin(tmp_path / "p.py", body, feature_extractors={"strain": "Strain"})
    for i in range(4):
        write_image(tmp_path / f"s{i // 2}_c{i}.png", np.dstack([texture(9, 9, seed=i)] * 3))
    (tmp_path / "t.csv").write_text("".join(f"db,s{i // 2},c{i},{i % 2}\n" for i in range(4)))
    pipeline = {"features": "strain", "classifier": "knn", "sweep": {"augmenter": ["none", "mirror"]}}
    rows = run(experiment({"use": "flow-images", "path": str(tmp_path)}, p=pipeline), plugins=[plugin]).run["rows"]
    assert [row["notes"] for row in rows] == [["strain: stored (4 times)"], ["strain: derived (4 times)"]]


def test_an_adapters_weights_and_predictions_are_used(run, tmp_path):
    body = """
    class Opinion:
        def adapt(self, Xs, ys, Xt): return Adapted(Xs, Xt, 1.0 + (ys == 1), np.full(len(Xt), 2))
    """
    plugin = write_plugin(tmp_path / "p.py", body, domain_adapters={"opinion": "Opinion"})
    pipelines = {"alone": {"adapter": "opinion"}, "weighted": {"adapter": ["opinion", "l1"], "classifier": "majority"}}
    pipelines |= {"silent": {"adapter": "l1"}, "deaf": {"adapter": "opinion", "classifier": "knn"}}
    results = run(experiment(feature_table(tmp_path / "f.npz"), **pipelines), plugins=[plugin], failing=True)
    assert results.predictions.groupby("pipeline")["prediction"].agg(set).to_dict() == {
        "alone": {"c"},
        "weighted": {"b"},
    }
    assert results.leaderboard["transductive"].all()
    assert "makes no predictions. Add a classifier" in results.failures[0]["error"]
    assert "takes no `sample_weight`" in results.failures[1]["error"]


def test_a_scikit_learn_class_is_a_plugin_as_it_stands(run, tmp_path):
    target = repr("sklearn.tree:ExtraTreeClassifier")
    plugin = write_plugin(tmp_path / "p.py", "", classifiers={"tree": target})
    spec = experiment(feature_table(tmp_path / "f.npz"), p={"classifier": {"use": "tree", "max_depth": 3}})
    results = run(spec | {"seeds": [0, 1]}, plugins=[plugin])
    assert results.scores.query("scope == 'all' and metric == 'uf1'")["value"].nunique() == 2
    assert json.loads((results.folder / "run.json").read_text())["methods"]["classifier/tree"]["provider"] == "p.py"


def test_a_stage_that_changes_its_input_spoils_no_other_row(run, tmp_path):
    body = """
    class Vandal:
        def estimate(self, first, second):
            first[:] = 0
            return np.zeros((*first.shape, 2), np.float32)
        def extract(self, flow):
            flow.field[:] = 0
            return np.ones(3)
        def fit(self, X, y): X[:], y[:] = 0, 0
        def predict(self, X): return np.zeros(len(X), int)
    """
    hooks = {hook: {"vandal": "Vandal"} for hook in ("flow_estimators", "feature_extractors", "classifiers")}
    plugin = write_plugin(tmp_path / "p.py", body, **hooks)
    vandals = {slot: BI_WOOF | {slot: "vandal"} for slot in ("flow", "features", "classifier")}
    together = run(experiment(TINY, **vandals, p=BI_WOOF), plugins=[plugin]).predictions.query("pipeline == 'p'")
    assert together["prediction"].tolist() == run(experiment(TINY, p=BI_WOOF)).predictions["prediction"].tolist()


def test_a_clips_frames_are_freed_without_waiting_for_the_garbage_collector(run, tmp_path, monkeypatch):
    made, alive = weakref.WeakSet(), []

    class Memory(clip_jobs.LRUCache):
        __hash__, __eq__ = object.__hash__, object.__eq__

        def __init__(self, *args):
            super().__init__(*args)
            made.add(self)
            alive.append(len(made))

    monkeypatch.setattr(clip_jobs, "LRUCache", Memory)
    gc.disable()
    try:
        run(experiment(frame_folders(tmp_path), p=BI_WOOF | {"preprocess": ["resize", "dft"]}))
    finally:
        gc.enable()
    assert len(alive) >= 6
    assert max(alive) <= 2


def test_a_sequence_past_the_limit_fails_its_row_before_any_flow_is_estimated(run, tmp_path):
    body = """
    class Large:
        def process(self, clip): return Clip(LazyFrames(70, lambda t: np.zeros((1000, 1000), np.uint8)))
    class Never:
        def estimate(self, first, second): raise AssertionError
    """
    plugin = write_plugin(tmp_path / "p.py", body, preprocessors={"large": "Large"}, flow_estimators={"never": "Never"})
    large = {"preprocess": "large", "flow": "never", "features": "osf", "classifier": "svm"}
    results = run(experiment(TINY, large=large, small=BI_WOOF), plugins=[plugin], failing=True)
    assert "69 flows of 1000×1000 would take 526 MiB, and the limit is 512 MiB" in results.failures[0]["error"]
    assert results.leaderboard["pipeline"].tolist() == ["small"]


def test_an_extractor_that_spoils_its_sequence_spoils_no_others(run, tmp_path):
    body = """
    class Spoiling:
        consumes = "flow-sequence"
        def extract(self, flows):
            for flow in flows: flow.field[:] = 0
            return np.ones(2)
    """
    plugin = write_plugin(tmp_path / "p.py", body, feature_extractors={"spoiling": "Spoiling"})
    plain = BI_WOOF | {"features": "fhoof", "postflow": "median-centre"}
    after = run(experiment(TINY, first=plain | {"features": "spoiling"}, p=plain), plugins=[plugin]).predictions
    assert (
        after.query("pipeline == 'p'")["prediction"].tolist()
        == run(experiment(TINY, p=plain)).predictions["prediction"].tolist()
    )
