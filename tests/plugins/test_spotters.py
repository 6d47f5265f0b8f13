import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import distance

from merbench import Clip, create
from merbench.plugins.spotter.apex import divide_and_conquer, lbp_codes
from merbench.regions import three_rois


def test_the_search_prefers_the_half_with_more_peaks_to_the_highest_peak():
    assert divide_and_conquer(np.array([0, 9, 0, 0, 0, 0, 0, 0, 0, 4, 1, 6, 1, 5, 1, 0])) == 11


@given(st.integers(2, 60), st.data())
def test_a_single_bump_gives_its_top(length, data):
    top = data.draw(st.integers(1, length - 1))
    assert divide_and_conquer(length - np.abs(np.arange(length) - top)) == top


def test_a_tie_keeps_the_earlier_half():
    assert divide_and_conquer(np.array([0, 3, 0, 0, 0, 0, 3, 0])) == 1


def test_lbp_bits_go_anticlockwise_from_the_right():
    assert lbp_codes(np.array([[0, 9, 0], [0, 5, 5], [9, 0, 0]], np.uint8))[1, 1] == 0b00100101


def mean_error(spotter, **dataset):
    samples = create("dataset", "synthetic", subjects=5, clips=4, **dataset).samples()
    return np.mean([abs(spotter.spot(sample.load()) - sample.apex) for sample in samples])


@pytest.mark.parametrize("name", ["divide-conquer", "argmax"])
def test_the_default_signal_halves_the_error_of_the_middle_frame(name):
    assert mean_error(create("spotter", name)) <= mean_error(create("spotter", "middle")) / 2


def test_the_lbp_signal_is_one_minus_the_cosine_of_the_histograms():
    frames = np.random.default_rng(0).integers(0, 256, (4, 40, 30), np.uint8)
    boxes = three_rois((40, 30))
    histograms = [[np.histogram(lbp_codes(frame)[box], 256, (0, 256))[0] for box in boxes] for frame in frames]
    expected = [max(map(distance.cosine, histograms[0], own)) for own in histograms]
    assert create("spotter", "argmax", signal="lbp", combine="max").curve(Clip(frames)) == pytest.approx(expected)
