import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from merbench import InputError, create
from merbench.core.data.clips import to_grey
from merbench.media import read_flow, read_image
from merbench.plugins.aligned import padded_zeros

from helpers import texture

ESTIMATORS = ["tvl1", "tvl1-opencv", "farneback", "rlof", "horn-schunck", "lucas-kanade"]
INSIDE = np.s_[15:-15, 15:-15]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_known_shift_is_recovered(name):
    estimator = create("flow", name)
    flow = estimator.estimate(texture(), texture(shift=(0.7, -0.4)))
    assert (flow.shape, flow.dtype) == ((170, 140, 2), np.float32)
    assert_allclose(np.median(flow[INSIDE], axis=(0, 1)), (0.7, -0.4), atol=0.15)
    assert_allclose(estimator.estimate(texture(), texture())[INSIDE], 0, atol=0.01)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("size", [(28, 28), (33, 48), (70, 70)])
def test_small_images_neither_hang_nor_go_wild(name, size):
    flow = create("flow", name).estimate(texture(*size), texture(*size, shift=(0.5, 0)))
    assert_allclose(np.median(flow, axis=(0, 1)), (0.5, 0), atol=0.2)


@pytest.mark.parametrize("name", ["horn-schunck", "lucas-kanade"])
def test_levels_extend_the_range(name):
    flow = create("flow", name, levels=3).estimate(texture(), texture(shift=(5, -3)))
    assert_allclose(np.median(flow[INSIDE], axis=(0, 1)), (5, -3), atol=0.15)


@pytest.mark.parametrize(("size", "iterations"), [((20, 16), 7), ((9, 53), 8), ((2, 3), 1)])
def test_horn_schunck_follows_its_iteration(size, iterations):
    first, second = (texture(60, 60, shift)[: size[0], : size[1]] for shift in ((0, 0), (0.5, 0.2)))
    iy, ix = np.gradient((first + second.astype(float)) / 2)
    p = q = np.zeros(first.shape)
    for _ in range(iterations):
        p, q = (ndimage.convolve(u, np.array([[1, 2, 1], [2, 0, 2], [1, 2, 1]]) / 12, mode="nearest") for u in (p, q))
        r = (ix * p + iy * q + second.astype(float) - first) / (100 + ix**2 + iy**2)
        p, q = p - ix * r, q - iy * r
    flow = create("flow", "horn-schunck", iterations=iterations, sigma=0).estimate(first, second)
    assert_allclose(flow, np.dstack([p, q]), atol=1e-5)


@pytest.mark.parametrize("size", [(64, 50), (17, 90), (5, 7)])
@pytest.mark.parametrize("settings", [{}, {"scale_step": 0.5, "scales": 4, "median": 1}, {"median": 3, "lambda": 0.05}])
def test_tvl1_gives_opencvs_field(size, settings):
    frames = texture(*size), texture(*size, shift=(1.3, -0.6))
    ours, theirs = (create("flow", name, **settings).estimate(*frames) for name in ("tvl1", "tvl1-opencv"))
    assert np.abs(ours - theirs).mean() < 0.005


@pytest.mark.parametrize(("pair", "opencv_error"), [("RubberWhale", 0.157), ("Dimetrodon", 0.181)])
def test_tvl1_has_opencvs_error_on_middlebury(real_data, pair, opencv_error):
    folder = real_data / "middlebury" / pair
    flow = create("flow", "tvl1").estimate(*(to_grey(read_image(folder / f"frame{t}.png")) for t in (10, 11)))
    error = np.nanmean(np.linalg.norm(flow - read_flow(folder / "flow10.flo").field, axis=2))
    assert error == pytest.approx(opencv_error, rel=0.05)


def test_a_missing_contrib_build_comes_with_its_repair(monkeypatch):
    monkeypatch.delattr(cv2, "optflow")
    with pytest.raises(InputError, match="force-reinstall"):
        create("flow", "rlof").estimate(texture(), texture())


@pytest.mark.parametrize("shape", [(1, 1), (2, 15), (3, 40), (6, 16), (7, 17), (300, 301)])
@pytest.mark.parametrize("levels", [2, 1000])
def test_the_median_kernel_is_exact(shape, levels):
    from merbench.plugins.flow.median_kernels import median_5

    image, out, width = padded_zeros(shape, np.float32), padded_zeros(shape, np.float32) + 1, shape[1]
    image[:, :width] = np.random.default_rng(0).integers(levels, size=shape)
    median_5(image, width, out)
    assert (out[:, :width] == ndimage.median_filter(image[:, :width], 5, mode="nearest")).all()
    assert not out[:, width:].any()


@pytest.mark.parametrize("size", [0.2, 2, 40])
def test_the_warp_is_bicubic_however_rough_the_flow(size):
    import torch

    from merbench.plugins.flow import warp_kernels

    rng = np.random.default_rng(0)
    image, flow = rng.random((21, 37), np.float32), rng.normal(0, size, (2, 21, 37)).astype(np.float32)
    data = np.empty((3, 21, 37), np.float32)
    warp_kernels.linearise(np.zeros_like(image), warp_kernels.with_gradient(image), flow, data)
    y, x = np.mgrid[:21, :37]
    grid = torch.tensor(np.dstack([(x + flow[0]) / 18 - 1, (y + flow[1]) / 10 - 1]))[None]
    expected = torch.nn.functional.grid_sample(
        torch.tensor(image).double()[None, None], grid, "bicubic", align_corners=True
    )
    assert np.abs(data[2] + (data[:2] * flow).sum(axis=0) - expected[0, 0].numpy()).max() < 1e-4
