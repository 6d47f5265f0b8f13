import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps
from PIL import Image
from scipy import ndimage

from merbench import Flow
from merbench.report.components_picture import components_picture


def pixels(field):
    return np.array(Image.open(io.BytesIO(components_picture(Flow(field.astype(np.float32)), "a title"))))


def panels(field):
    """The insides of the black frames, in reading order, without the bars of the scales."""
    picture = pixels(field)
    boxes = ndimage.find_objects(ndimage.label(picture.max(axis=2) == 0)[0])
    return [picture[box][1:-1, 1:-1] for box in boxes if picture[box].shape[1] > 50]


def test_each_panel_of_an_affine_flow_has_the_colour_of_its_closed_form():
    y, x = np.mgrid[-85:85, -70:70] + 0.5
    p, q, rho, theta, strain, exx, eyy, exy, eyx = panels(np.dstack([0.02 * x + 0.01 * y, -0.03 * y]))
    blue, red = colormaps["RdBu_r"]([0.0, 1.0], bytes=True)[:, :3]
    assert p.shape == (170, 140, 3)
    assert np.array_equal([p[0, 0], p[-1, -1], q[0, 70], q[-1, 70]], [blue, red, red, blue])
    for panel, colour in [(exx, red), (eyy, blue), (exy, red), (eyx, red)]:
        assert (panel[5:-5, 5:-5] == colour).all()
    assert (strain[5:-5, 5:-5] == colormaps["magma"](1.0, bytes=True)[:3]).all()
    assert rho[85, 70].max() < 15 < 240 < rho[0, 0].max()
    # At the right edge the motion is to the right, an angle of 0.
    assert theta[85, -1] / 255 == pytest.approx(colormaps["twilight"](0.5)[:3], abs=0.015)


@given(st.integers(2, 600), st.integers(2, 600))
def test_a_still_flow_of_any_shape_is_drawn_whole(height, width):
    picture = pixels(np.zeros((height, width, 2)))
    assert max(picture.shape) < 800
    assert (picture[[0, -1]] == 255).all()
    assert (picture[:, [0, -1]] == 255).all()
