import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.svm import SVC

from merbench import Clip, Context, InputError, create
from merbench.core.targets.matching import overlaps
from merbench.plugins.spotter.feature_difference import peaks

from helpers import BI_WOOF, TINY, blobs, experiment, feature_table, texture, write_plugin, write_video


@pytest.mark.parametrize("classes", [2, 4])
def test_the_saved_forms_of_the_classifiers_agree_with_scikit_learn(classes):
    rng = np.random.default_rng(0)
    X, y, test = rng.random((60, 7)), np.arange(60) % classes, rng.random((200, 7))
    chi2 = lambda A, B: np.exp(additive_chi2_kernel(A, B) * 60 * 59 / -additive_chi2_kernel(X).sum())  # noqa: E731
    for options, kernel in (
        ({"kernel": "poly", "coef0": 1.0}, {"kernel": "poly", "coef0": 1}),
        ({"kernel": "chi2"}, {"kernel": chi2}),
    ):
        assert_array_equal(
            create("classifier", "svm", **options).fit(X, y).predict(test), SVC(**kernel).fit(X, y).predict(test)
        )
    forest = RandomForestClassifier(30, random_state=Context().rng.integers(2**31)).fit(X, y)
    assert_allclose(
        create("classifier", "random-forest", trees=30).fit(X, y).predict_scores(test), forest.predict_proba(test)
    )
    assert_allclose(
        create("classifier", "softmax", C=1).fit(X, y).predict_scores(test),
        LogisticRegression().fit(X, y).predict_proba(test),
    )


def test_negative_features_are_refused_for_chi_squared(tmp_path, run):
    pipeline = {"classifier": {"use": "svm", "kernel": "chi2"}}
    with pytest.raises(InputError, match="without negative values"):
        run(experiment(feature_table(tmp_path / "f.npz"), p=pipeline))
    X, y, subjects = blobs()
    results = run(
        experiment(feature_table(tmp_path / "g.npz", abs(X), y, subjects), p=pipeline | {"adapter": "standardise"}),
        failing=True,
    )
    assert "without negative values" in results.failures[0]["error"]


def test_src_gives_a_training_vector_its_own_label():
    X, y, _ = blobs(features=20, spread=3)
    assert_array_equal(create("classifier", "src").fit(X, y).predict(X), y)


@pytest.mark.parametrize("name", ["src", "relaxed-ksvd"])
def test_orthogonal_subspaces_are_told_apart(name):
    y = np.arange(120) % 3
    X = np.random.default_rng(0).random((120, 12)) * (np.arange(12) // 4 == y[:, None])
    assert_array_equal(create("classifier", name).fit(X[:90], y[:90]).predict(X[90:]), y[90:])


def test_the_deep_networks_have_the_specified_shapes():
    dssn = create("classifier", "dssn").build((2, 28, 28), 3)
    assert dssn.stream(torch.zeros(1, 2, 28, 28)).shape == (1, 256 * 13 * 13)
    with torch.device("meta"):
        dtscnn = create("classifier", "dtscnn").build((3, 128, 112, 96), 4)
        assert [s.body(torch.zeros(1, 3, 128, 112, 96)).shape for s in (dtscnn.slow, dtscnn.fast)] == [(1, 1152)] * 2


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [("dssn", (3, 8, 8), {"size": 35}), ("dtscnn", (1, 32, 32, 32), {}), ("cnn-lstm", (5, 8, 8), {"frame_epochs": 25})],
)
def test_the_deep_networks_fit_a_few_samples_and_survive_saving(name, shape, options):
    y = np.arange(6) % 3
    X = np.random.default_rng(0).normal(size=(3, *shape))[y].astype(np.float32)
    model, loaded = (create("classifier", name, epochs=15, learning_rate=0.001, **options) for _ in range(2))
    assert_array_equal(model.fit(X, y).predict(X), y)
    loaded.load_state(model.state())
    assert_array_equal(loaded.predict_scores(X), model.predict_scores(X))


def test_cnn_lstm_freezes_its_frame_network():
    model = create("classifier", "cnn-lstm", frame_epochs=1)
    states = [
        model.state() for _ in model.fit_staged(np.random.default_rng(0).random((6, 5, 8, 8)), np.arange(6) % 3, [1, 2])
    ]
    assert {key.split(".")[1] for key in states[0] if not np.array_equal(states[0][key], states[1][key])} == {
        "sequence"
    }


def test_dmdsp_without_a_penalty_reproduces_the_frames():
    frames = np.array([texture(20, 16, (t / 3, 0)) for t in range(8)])
    assert_array_equal(create("preprocess", "dmdsp", keep=1).process(Clip(frames)).frames, frames[:-1])


def test_dmdsp_keeps_the_strong_modes_and_drops_the_noise():
    rng, t = np.random.default_rng(0), np.arange(21)[:, None, None]
    clean = (
        128
        + 30 * rng.normal(size=(30, 30)).clip(-2, 2) * np.cos(0.4 * t)
        + 20 * rng.uniform(-1, 1, (30, 30)) * np.sin(0.4 * t)
    )
    sparse = create("preprocess", "dmdsp", keep=0.15).process(
        Clip((clean + rng.normal(0, 3, clean.shape)).round().astype(np.uint8))
    )
    assert sparse.times.tolist() == [0, 10, 19]
    assert (sparse.frames - clean[[0, 10, 19]]).std() < 2


def test_glmm_makes_a_small_shift_alpha_times_as_large():
    magnified = create("preprocess", "glmm").process(Clip([texture(64, 64, (p, 0)) for p in (0, 0.1, 0.2)])).frames
    assert_allclose(
        np.median(create("flow", "tvl1").estimate(magnified[0], magnified[2]), axis=(0, 1)), (1, 0), atol=0.15
    )


def test_shift_moves_a_field_without_changing_its_vectors():
    X = np.zeros((30, 20, 40, 2), np.float32)
    X[:, 10, 20] = (1, -2)
    fakes, labels = create("augmenter", "shift", copies=2).augment(X, np.arange(30), np.random.default_rng(0))
    moves = np.argwhere(fakes[..., 0])[:, 1:] - (10, 20)
    assert (np.abs(moves).max(axis=0).tolist(), moves.any(axis=1).all(), labels.tolist()) == (
        [1, 2],
        True,
        [*range(30)] * 2,
    )
    assert_array_equal(fakes.sum(axis=(1, 2)), np.tile((1, -2), (60, 1)))


def test_oversample_repeats_each_row_about_equally():
    y = np.repeat([0, 1, 2], [9, 4, 1])
    fakes, labels = create("augmenter", "oversample").augment(np.arange(14.0), y, np.random.default_rng(0))
    assert np.bincount(np.r_[y, labels]).tolist() == [9, 9, 9]
    assert sorted(np.bincount(fakes.astype(int))[9:13]) == [1, 1, 1, 2]


def test_near_apex_adds_the_flows_to_the_frames_beside_each_training_apex(tmp_path, run):
    body = """
    class Data:
        def samples(self):
            for number, apex in enumerate((1, 4, 6, 3)):
                frames = np.arange(7, dtype=np.uint8).repeat(4).reshape(7, 2, 2) + 10 * number
                yield Sample(f"s{number // 3}", str(number), "ab"[number % 2], Clip(frames), apex=apex)
    class Second:
        def estimate(self, first, second): return np.dstack([second, second]).astype(np.float32)
    class Corner:
        def extract(self, flow): return flow.p[0, :1]
    class Teller:
        def fit(self, X, y, context): context.note(str(sorted(X[:, 0].astype(int).tolist())))
        def predict(self, X): return np.zeros(len(X), int)
    """
    hooks = {"datasets": "Data", "flow_estimators": "Second", "feature_extractors": "Corner", "classifiers": "Teller"}
    plugin = write_plugin(tmp_path / "p.py", body, **{hook: {"mine": name} for hook, name in hooks.items()})
    pipeline = {"flow": "mine", "augmenter": "near-apex", "features": "mine", "classifier": "mine"}
    results = run(experiment("mine", {"use": "holdout", "test": ["s1"]}, p=pipeline), plugins=[plugin])
    assert results.run["rows"][0]["notes"] == ["mine: [1, 2, 3, 12, 13, 14, 15, 16, 24, 25, 26]"]


def test_fakes_are_masked_as_the_real_clips_are(run, tmp_path):
    body = """
    class Teller:
        def fit(self, X, y, context): context.note(str((X.reshape(len(X), 3, 3, 8)[:, 0] == 0).all()))
        def predict(self, X): return np.zeros(len(X), int)
    """
    mask = {"use": "mask", "regions": [[[0, 0.4], [1, 0.4], [1, 1], [0, 1]]]}
    pipeline = BI_WOOF | {"preprocess": mask, "augmenter": "mirror", "classifier": "mine"}
    results = run(
        experiment(TINY, p=pipeline), plugins=[write_plugin(tmp_path / "p.py", body, classifiers={"mine": "Teller"})]
    )
    assert [note for note in results.run["rows"][0]["notes"] if "mine" in note] == ["mine: True (4 times)"]


def onnx_model(path, inputs, channels):
    """x is the mean of the first frame's first channel, and y that of the second's last, at a quarter of the size."""
    names = ", ".join(f"float[1,{channels},{inputs[name]}] {name}" for name in inputs)
    text = f"""<ir_version: 8, opset_import: ["" : 17]> flow ({names}) => (float[1,2,h,w] flow) {{
        both = Concat<axis = 1>({", ".join(inputs)})
        ends = Constant<value = int64[2] {{0, 5}}>()
        chosen = Gather<axis = 1>(both, ends)
        flow = AveragePool<kernel_shape = [4, 4], strides = [4, 4]>(chosen)
    }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


@pytest.mark.parametrize(
    ("inputs", "channels", "size"),
    [({"a": "H,W", "b": "H,W"}, 3, (64, 128)), ({"a": "H,W"}, 6, (64, 128)), ({"a": "32,16"}, 6, (32, 16))],
)
def test_onnx_feeds_and_rescales_a_network_whose_answer_is_known(tmp_path, inputs, channels, size):
    first, second = (np.full((50, 70, 3), colour, np.uint8) for colour in ((51, 0, 102), (153, 0, 204)))
    model, ratio = onnx_model(tmp_path / "m.onnx", inputs, channels), np.array([70 / size[1], 50 / size[0]])
    assert_allclose(
        create("flow", "onnx", model=model).estimate(first, second), np.full((50, 70, 2), (0.2, 0.8) * ratio), rtol=1e-5
    )
    other = create("flow", "onnx", model=model, channels="bgr", input_range=255, scale=20)
    assert_allclose(other.estimate(first, second)[9, 9], 20 * ratio * (102, 153), rtol=1e-5)


def test_onnx_needs_its_model_before_the_run(run, tmp_path):
    (tmp_path / "m.onnx").write_text("no model")
    for flow, message in (
        ("onnx", "model must be given"),
        ({"use": "onnx", "model": str(tmp_path / "m.onnx")}, "not an ONNX model"),
    ):
        with pytest.raises(InputError, match=message):
            run(experiment(TINY, p=BI_WOOF | {"flow": flow}))


def test_peaks_are_those_of_the_contrast_that_reach_the_threshold():
    F = np.full(100, 3.0)
    F[[20, 22, 50, 80]] += (10, 9, 6, 2)
    assert (peaks(F, 5, 0.5), peaks(F, 5, 1), peaks(F, 5, 0.1)) == ([20, 50], [20], [20, 50, 80])


@pytest.mark.parametrize("feature", ["lbp", "hoof"])
def test_a_still_video_has_no_interval_and_a_twitch_has_one(feature):
    spotter, frames = create("spotter", "feature-difference", feature=feature), np.array([texture(60, 60)] * 50)
    assert spotter.intervals(Clip(frames, fps=25)) == []
    frames[24:27, :20, :20], frames[25, :20, :20] = (texture(60, 60, (p, 0))[:20, :20] for p in (0.5, 1))
    (found,) = spotter.intervals(Clip(frames, fps=25))
    assert overlaps([found], [(21, 29)]) >= 0.5


def test_videos_without_events_count_against_a_spotter(tmp_path, run):
    for name in ("a", "b"):
        write_video(tmp_path / f"{name}.mp4", [texture(32, 32, seed=ord(name))] * 40)
    (tmp_path / "m.csv").write_text(
        "subject,label,path,onset,offset\ns,micro,a.mp4,10,19\ns,micro,a.mp4,30,35\nt,none,b.mp4,,\n"
    )
    body = "class Fixed:\n    def spot(self, clip): return 1\n    def intervals(self, clip): return [(11, 20)]"
    plan = experiment({"use": "manifest", "path": str(tmp_path / "m.csv")}, "interval-spotting", p={"spotter": "fixed"})
    board = run(plan, plugins=[write_plugin(tmp_path / "p.py", body, spotters={"fixed": "Fixed"})]).leaderboard
    assert board[["clips", "f1", "precision", "recall"]].iloc[0].tolist() == [2, 0.5, 0.5, 0.5]


def test_three_dimensional_convolutions_stay_in_float32():
    X, y = np.random.default_rng(0).normal(size=(4, 1, 32, 32, 32)), np.arange(4) % 2
    halved, plain = (
        create("classifier", "dtscnn", epochs=2).fit(X, y, context=Context(0, "cpu", p))
        for p in ("bfloat16", "float32")
    )
    assert_array_equal(halved.outputs(X), plain.outputs(X))
