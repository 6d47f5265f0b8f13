import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import merbench
from merbench import Clip, Context, Flow, InputError, NetworkClassifier, create
from merbench.landmarks import MEAN_SHAPE
from merbench.testing import assert_conforms

from helpers import TINY, experiment, feature_table, texture, write_image, write_plugin

NETWORK = {"use": "ststnet", "epochs": 2, "mirror": True}
FLOW = {"flow": "lucas-kanade", "features": {"use": "flow-image", "size": 12}}


@pytest.fixture
def halves(monkeypatch):
    """The real rows and their mirror images, as each fit gets them."""
    seen, fit = [], NetworkClassifier.fit_staged

    def spy(self, X, y, *arguments, **options):
        assert_array_equal(*np.split(y, 2))
        seen.append({name: np.split(rows, 2) for name, rows in X.items()} if isinstance(X, dict) else np.split(X, 2))
        return fit(self, X, y, *arguments, **options)

    monkeypatch.setattr(NetworkClassifier, "fit_staged", spy)
    return seen


def test_a_mirrored_flow_is_the_flow_of_the_mirrored_frames():
    clip, estimator = Clip([texture(64, 50), texture(64, 50, (0.8, 0.4))]), create("flow", "lucas-kanade")
    ours = Flow(estimator.estimate(*clip.frames)).mirrored()
    assert_allclose(ours.field, estimator.estimate(*clip.mirrored().frames), atol=0.05)
    assert np.median(ours.p) < -0.5 < 0.2 < np.median(ours.q)


def test_a_symmetric_face_keeps_its_landmarks_and_the_mask_is_turned():
    points, mask = MEAN_SHAPE * (49, 63), np.arange(50) < np.full((64, 1), 10)
    five = points[[36, 45, 30, 48, 54]]
    assert_allclose(Clip([texture(64, 50)], landmarks=points).mirrored().landmarks, points, atol=1e-9)
    image = Flow(np.zeros((64, 50, 2)), landmarks=five + 1, mask=mask).mirrored()
    assert_allclose(image.landmarks, five + np.array([-1, 1]))
    assert image.mask[:, -10:].all()


@pytest.mark.parametrize(
    ("normalise", "turned"), [("minmax", lambda p: 1 - p), ("standardise", np.negative), ("none", np.negative)]
)
def test_horizontal_flow_changes_sign_whatever_the_normalisation(run, halves, normalise, turned):
    features = {"use": "flow-image", "size": 10, "normalise": normalise, "components": ["p", "q", "strain", "exy"]}
    run(
        experiment(
            TINY, p=FLOW | {"features": features, "classifier": NETWORK, "sweep": {"augmenter": ["none", "shift"]}}
        )
    )
    assert sorted(len(real) for real, _ in halves) == [18] * 4 + [36] * 4
    for real, images in halves:
        flipped = real[..., ::-1]
        assert_allclose(images[:, [0, 3]], turned(flipped[:, [0, 3]]), atol=1e-4)
        assert_allclose(images[:, [1, 2]], flipped[:, [1, 2]], atol=1e-4)


def test_all_inputs_are_mirrored_and_a_saved_model_needs_no_mirror_image(run, tmp_path, halves):
    body = """
    import torch
    class Joined(torch.nn.Sequential):
        def forward(self, X): return super().forward(torch.cat([rows.flatten(1) for rows in X.values()], 1))
    class Net(NetworkClassifier):
        consumes = "inputs"
        def build(self, shape, classes): return Joined(torch.nn.LazyLinear(classes))
    """
    plugins = [write_plugin(tmp_path / "p.py", body, classifiers={"net": "Net"})]
    inputs = {
        "face": {"features": {"use": "frames", "at": ["apex"], "size": 10}},
        "steps": {"features": {"use": "flow-sequence", "steps": 2, "height": 10, "width": 10}},
        "scaled": {"features": {"use": "flow-image", "size": 10, "normalise": "none"}, "adapter": "standardise"},
    }
    plan = experiment(TINY, p={"flow": "lucas-kanade", "inputs": inputs, "classifier": NETWORK | {"use": "net"}})
    model = merbench.fit(plan, out=tmp_path / "out", plugins=plugins, jobs=1)
    (seen,) = halves
    signs = np.array([-1, 1, 1])
    assert_allclose(seen["face"][1], seen["face"][0][..., ::-1], atol=1e-5)
    assert_allclose(seen["steps"][1], seen["steps"][0][..., ::-1] * signs[:, None, None, None], atol=1e-4)
    assert_allclose(seen["scaled"][1], seen["scaled"][0][..., ::-1] * signs[:, None, None], atol=1e-3)
    clip = next(create("dataset", "synthetic", height=60, width=50).samples()).load()
    assert sum(model.predict(clip, cropped=True).scores.values()) == pytest.approx(1)


def test_each_epoch_shows_every_clip_once_and_about_half_as_mirror_images():
    shown = []

    class Spy(NetworkClassifier):
        consumes = "inputs"

        def build(self, shape, classes):
            network = nn.Linear(1, classes)
            network.register_forward_pre_hook(lambda _, given: given[0]["a"])
            return network

        def loss(self, network, X, y):
            assert X["a"].equal(X["b"])
            shown.append(X["a"].ravel().numpy())
            return super().loss(network, X, y)

    rows, y = np.r_[1:41, -1:-41:-1][:, None], np.arange(80) % 2
    Spy(epochs=20, mirror=True).fit({"a": rows, "b": rows}, y, context=Context(subjects=y, mirrored=True))
    assert_array_equal(np.sort(np.abs(shown)), np.tile(np.r_[1:41], (20, 1)))
    assert np.mean(np.array(shown) < 0) == pytest.approx(0.5, abs=0.06)
    assert len(np.unique(shown)) == 80


def test_planes_of_unknown_meaning_are_refused_before_any_training(run, tmp_path):
    with pytest.raises(InputError, match="mirror: the data holds features already"):
        run(experiment(feature_table(tmp_path / "t.npz"), p={"classifier": NETWORK}))
    with pytest.raises(InputError, match="it isn't known what these planes mean"):
        create("classifier", "ststnet", mirror=True).fit(np.zeros((4, 3, 8, 8)), np.arange(4) % 2)
    for i in range(4):
        write_image(tmp_path / "flow" / f"s{i // 2}_{i}.png", np.dstack([texture(8, 8, seed=i)] * 3))
    (tmp_path / "flow" / "list.csv").write_text("subject,clip,label\ns0,0,a\ns0,1,b\ns1,2,a\ns1,3,b\n")
    pipeline = {"postflow": "none", "features": "flow-image", "classifier": NETWORK}
    with pytest.raises(InputError, match='mirror: without "median-centre"'):
        run(experiment({"use": "flow-images", "path": str(tmp_path / "flow")}, p=pipeline))


def test_a_whole_recipe_passes_the_checks():
    recipe = {"mirror": True, "jitter": 0.1, "mixup": 0.2, "focal": 2.0, "validation": {"subjects": 1}, "epochs": 4}
    assert_conforms("classifier", "ststnet", recipe)
