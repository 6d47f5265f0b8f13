import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skimage.feature import local_binary_pattern

from benchmarks.baselines import numpy_higo_top
from merbench import Clip, InputError, create
from merbench.landmarks import mean_shape
from merbench.regions import region_masks

from helpers import texture


def noise(shape=(7, 15, 13), levels=256, seed=0):
    return np.random.default_rng(seed).integers(0, levels, shape, np.uint8)


def extract(name, frames, **parameters):
    return create("features", name, **parameters).extract(frames if isinstance(frames, Clip) else Clip(frames))


def slow_lbp_top(V, blocks, P, R, Rt, time_blocks):
    T, H, W = V.shape
    uniform = [c for c in range(2**P) if sum((c >> k & 1) != (c >> (k + 1) % P & 1) for k in range(P)) <= 2]
    counts = np.zeros((time_blocks, blocks, blocks, 3, len(uniform) + 1))

    def block(i, length, n):
        return max(b for b in range(n) if b * length // n <= i)

    for t, y, x, plane in product(range(Rt, T - Rt), range(R, H - R), range(R, W - R), range(3)):
        code = 0
        for k in range(P):
            c, s = round(math.cos(2 * math.pi * k / P), 12), round(math.sin(2 * math.pi * k / P), 12)
            at = [(t, y - R * s, x + R * c), (t + Rt * s, y, x + R * c), (t + Rt * c, y - R * s, x)][plane]
            code += 2**k * int(V[tuple(math.floor(v + 0.5) for v in at)] >= V[t, y, x])
        place = block(t - Rt, T - 2 * Rt, time_blocks), block(y - R, H - 2 * R, blocks), block(x - R, W - 2 * R, blocks)
        counts[*place, plane, uniform.index(code) if code in uniform else -1] += 1
    return (counts / counts.sum(axis=-1, keepdims=True)).ravel()


@given(
    st.integers(1, 3),
    st.sampled_from([4, 6, 8, 10]),
    st.integers(1, 3),
    st.integers(1, 2),
    st.integers(1, 2),
    st.sampled_from([3, 256]),
)
def test_lbp_top_equals_a_slow_loop(blocks, P, R, Rt, time_blocks, levels):
    V = noise((6, 11, 10), levels)
    ours = extract("lbp-top", V, blocks=blocks, points=P, radius=R, time_radius=Rt, time_blocks=time_blocks)
    assert_array_equal(ours, slow_lbp_top(V, blocks, P, R, Rt, time_blocks))


@pytest.mark.parametrize(("points", "radius", "sampling"), [(4, 1, "nearest"), (8, 1, "bilinear"), (8, 3, "bilinear")])
def test_the_xy_plane_agrees_with_scikit_image(points, radius, sampling):
    image = np.random.default_rng(0).random((40, 33))  # Without ties, which the two round differently.
    codes = local_binary_pattern((image * 2**30).astype(int), points, radius)[radius:-radius, radius:-radius].astype(
        int
    )
    expected = np.bincount(codes.ravel(), minlength=2**points) / codes.size
    options = {"blocks": 1, "points": points, "radius": radius, "sampling": sampling, "mapping": "full"}
    assert_allclose(extract("lbp-top", np.array([image] * 7), planes=("XY",), **options), expected)
    assert_allclose(extract("lbp", Clip(np.array([0 * image, 0 * image, image]), apex=2), **options), expected)


@pytest.mark.parametrize("sampling", ["nearest", "bilinear"])
def test_a_constant_clip_has_only_the_code_255(sampling):
    assert (
        extract("lbp-top", np.full((4, 9, 9), 77, np.uint8), blocks=1, sampling=sampling).reshape(3, 59)[:, 57].tolist()
        == [1] * 3
    )


@pytest.mark.parametrize(("name", "length"), [("lbp-top", 15045), ("higo-top", 2040), ("hog-top", 2040)])
def test_the_pyramid_is_its_four_grids_with_a_region_for_each_block(name, length):
    V = noise((5, 45, 37))
    assert_allclose(
        extract(name, V, blocks="pyramid"), np.concatenate([extract(name, V, blocks=n) for n in (1, 2, 4, 8)])
    )
    assert_array_equal(create("features", name, blocks="pyramid").groups(length), np.arange(85).repeat(length // 85))


def test_regions_and_the_mask_choose_the_voxels():
    V, landmarks = noise((3, 85, 70)), mean_shape(85, 70)
    mouth = region_masks("three-rois", (85, 70), landmarks)[2]
    by_region = extract("lbp-top", Clip(V, landmarks=landmarks), regions="three-rois").reshape(3, -1)[2]
    assert_allclose(by_region, extract("lbp-top", Clip(V, mask=mouth), blocks=1))
    rows, columns = (np.flatnonzero(mouth.any(axis=axis)) for axis in (1, 0))
    assert_allclose(
        by_region, extract("lbp-top", V[:, rows[0] - 1 : rows[-1] + 2, columns[0] - 1 : columns[-1] + 2], blocks=1)
    )


def test_a_clip_too_short_for_its_radius_suggests_tim():
    with pytest.raises(InputError, match=r'6 frames.* need 7.*"tim"'):
        extract("lbp-top", noise((6, 20, 20)), radius=3)


@pytest.mark.parametrize("levels", [3, 256])
def test_higo_top_equals_numpy(levels):
    assert_array_equal(extract("higo-top", noise(levels=levels), blocks=3), numpy_higo_top(noise(levels=levels), 3))


def test_hog_votes_the_size_of_the_gradient():
    V = noise()
    gt, gy, gx = (g[1:-1, 1:-1, 1:-1].ravel() for g in np.gradient(V.astype(float)))
    edges = (np.arange(9) - 0.5) * np.pi / 4
    votes = np.array(
        [
            np.histogram((np.arctan2(b, a) + np.pi / 8) % (2 * np.pi) - np.pi / 8, edges, weights=np.hypot(a, b))[0]
            for a, b in ((gx, gy), (gx, gt), (gy, gt))
        ]
    )
    assert_allclose(extract("hog-top", V, blocks=1), (votes / votes.sum(axis=1, keepdims=True)).ravel())
    assert_allclose(extract("hog", Clip(V, apex=2)), extract("hog-top", V[1:4], planes=("XY",)))


@pytest.mark.parametrize("name", ["higo-top", "hog-top"])
def test_the_gradient_histograms_invariants(name):
    V = noise(levels=100)
    forward = extract(name, V, blocks=1).reshape(3, 8)
    assert_allclose(extract(name, 0.5 * V + 3.25, blocks=1).reshape(3, 8), forward)
    assert_allclose(extract(name, V[::-1], blocks=1).reshape(3, 8)[1:], forward[1:, -np.arange(8)])
    still = extract(name, np.array([texture(20, 20)] * 4), blocks=1).reshape(3, 8)
    assert_allclose(still[1:, [0, 4]].sum(axis=1), 1)


def test_the_integer_rule_for_diagonals_decides_every_case_as_interpolation_does():
    """Every rise to the corner, with every sum of the two sides that is near a tie."""
    from merbench.plugins.features.texture_kernels import compare_diagonals

    centre, corner, slack = (own.ravel() for own in np.mgrid[:256, :256, -2:3])
    sides = np.clip(np.round(2 * centre - (1 + 2**0.5) * (corner - centre)) + slack, 0, 510)
    voxels, n = np.concatenate([centre, sides // 2, corner, sides - sides // 2]).astype(np.uint8), len(centre)
    compare_diagonals(voxels, 0, n * np.array([1, 2, 3, 0, 0, 0, 0, 0]), codes := np.empty(n, np.uint8))
    t = 0.5**0.5
    interpolated = t * t * corner + t * (1 - t) * sides + (1 - t) ** 2 * centre
    assert_array_equal(codes >> 1 & 1, interpolated >= centre - 1e-6)
