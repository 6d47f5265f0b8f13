import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from merbench import Clip, Flow, create
from merbench.motion import component

SEEDS = st.integers(0, 1000)


def field(seed, shape=(17, 14)):
    return np.random.default_rng(seed).normal(size=(*shape, 2))


@given(SEEDS, st.integers(1, 6), st.integers(2, 9))
def test_bi_woof_equals_a_plain_loop(seed, blocks, bins):
    flow, expected = field(seed), []
    strain = component(flow, "strain")
    for row in range(blocks):
        for column in range(blocks):
            histogram, weight = np.zeros(bins), 0
            for y in range(row * 17 // blocks, (row + 1) * 17 // blocks):
                for x in range(column * 14 // blocks, (column + 1) * 14 // blocks):
                    p, q = flow[y, x]
                    histogram[math.floor((math.atan2(q, p) + math.pi) * bins / math.tau) % bins] += math.hypot(p, q)
                    weight += strain[y, x]
            expected += list(histogram / histogram.sum() * weight)
    assert_allclose(
        create("features", "bi-woof", blocks=blocks, bins=bins).extract(flow), expected / np.linalg.norm(expected)
    )


@given(SEEDS, st.floats(0.01, 100))
def test_bi_woof_ignores_scale_and_turns_with_the_flow(seed, scale):
    extract = create("features", "bi-woof").extract
    assert_allclose(extract(scale * field(seed)), extract(field(seed)), atol=1e-12)
    assert_allclose(extract(-field(seed)).reshape(25, 8), np.roll(extract(field(seed)).reshape(25, 8), 4, axis=1))


def test_bi_woof_of_a_translation_is_zero():
    assert not create("features", "bi-woof").extract(np.ones((20, 20, 2))).any()


def test_bi_woof_can_copy_the_quirks_of_its_authors_script():
    options = {"blocks": 3, "local": "none", "global": "none", "normalise": False, "compat": True}
    extract = create("features", "bi-woof", **options).extract
    # Sides of 11 in three blocks: [0, 4), [2, 7) and [5, 11).
    assert (
        extract(np.ones((11, 11, 2))).reshape(3, 3, 8).sum(axis=2).tolist() == np.outer([4, 5, 6], [4, 5, 6]).tolist()
    )
    assert not extract(np.full((11, 11, 2), (-1, 0.1))).any()


def test_bi_woof_refuses_more_blocks_than_pixels():
    with pytest.raises(ValueError, match="15 blocks don't fit into 14"):
        create("features", "bi-woof", blocks=15).extract(field(0))


@given(SEEDS)
def test_flow_image_normalises_each_plane(seed):
    def planes(normalise):
        return create("features", "flow-image", size=7, normalise=normalise).extract(field(seed, (14, 14)))

    assert_allclose(planes("none")[1], field(seed, (14, 14))[..., 1].reshape(7, 2, 7, 2).mean(axis=(1, 3)), atol=1e-6)
    assert_allclose([planes("minmax").min(axis=(1, 2)), planes("minmax").max(axis=(1, 2))], [[0] * 3, [1] * 3])
    assert_allclose(planes("standardise").std(axis=(1, 2)), 1, rtol=1e-5)


@pytest.mark.parametrize("normalise", ["minmax", "standardise"])
def test_a_constant_plane_becomes_zero(normalise):
    assert not create("features", "flow-image", normalise=normalise).extract(np.full((170, 140, 2), 0.3)).any()


def test_angles_are_not_averaged():
    leftwards = np.dstack([-np.ones((4, 4)), np.tile([0.1, -0.1], (4, 2))])
    theta = create("features", "flow-image", components=["theta"], size=2, normalise="none").extract(leftwards)
    assert_allclose(np.abs(theta), np.pi)


def test_resizing_keeps_vectors_and_landmarks_on_the_same_part_of_the_face():
    centre = np.array([[19.5, 9.5]])
    flow = create("preprocess", "resize-flow", height=10, width=10).process(
        Flow(np.ones((20, 40, 2)), landmarks=centre)
    )
    assert_allclose(flow.field, np.full((10, 10, 2), (0.25, 0.5)))
    clip = Clip(np.zeros((2, 20, 40), np.uint8), landmarks=centre, mask=np.ones((20, 40), bool))
    clip = create("preprocess", "resize", height=10, width=10).process(clip)
    assert clip.frames[1].shape == clip.mask.shape == (10, 10)
    assert_allclose([flow.landmarks, clip.landmarks], 4.5)


def test_median_centre_removes_the_shift_and_keeps_local_motion():
    local = np.zeros((9, 9, 2))
    local[:3, :3] = (1, -2)
    assert_allclose(create("preprocess", "median-centre").process(Flow(local + np.array([5, 7]))).field, local)


def test_a_mirrored_flow_is_the_flow_of_the_mirrored_frames():
    clip = next(create("dataset", "synthetic").samples()).load().grey()
    first, second, estimate = clip.frames[0], clip.frames[10], create("flow", "lucas-kanade").estimate
    X, y = create("augmenter", "mirror").augment(estimate(first, second)[None], np.array([2]), None)
    assert_allclose(X[0], estimate(np.fliplr(first), np.fliplr(second)), atol=1e-3)
    assert y.tolist() == [2]


def test_bi_woof_notices_a_flow_that_was_changed_in_place():
    extractor, flow = create("features", "bi-woof"), Flow(field(0))
    others = [Flow(flow.field[::-1].copy()), Flow(flow.field[::-1].copy(), strain=np.abs(field(1)[..., 0]))]
    expected = [extractor.extract(own) for own in reversed(others)][::-1]
    before = extractor.extract(flow)
    flow.field[:] = others[0].field
    assert_allclose([extractor.extract(flow), extractor.extract(others[1])], expected)
    assert len({own.tobytes() for own in (before, *expected)}) == 3
