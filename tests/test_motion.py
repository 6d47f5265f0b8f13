import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from merbench import Flow
from merbench.motion import component

Y, X = np.mgrid[:12, :9].astype(float)
SLOPES = st.floats(-2, 2)


@given(SLOPES, SLOPES, SLOPES, SLOPES)
def test_the_components_of_an_affine_flow_have_their_closed_forms(a, b, c, d):
    p, q = a * X + b * Y + 1, c * X + d * Y - 2
    expected = {"p": p, "q": q, "rho": np.hypot(p, q), "exx": a, "e_ux": a, "e_uy": b, "e_vx": c, "eyy": d}
    expected |= {"exy": (b + c) / 2, "eyx": (b + c) / 2, "strain": np.sqrt(a**2 + d**2 + (b + c) ** 2 / 2)}
    for name, value in expected.items():
        assert_allclose(component(np.dstack([p, q]), name), value, atol=1e-9)


def test_a_small_rotation_has_no_strain():
    assert_allclose(component(0.01 * np.dstack([-Y, X]), "strain"), 0, atol=1e-12)


@pytest.mark.parametrize(("vector", "angle"), [((1, 1), np.pi / 4), ((-1, -1), -0.75 * np.pi), ((-0.0, 0.0), 0)])
def test_theta_tells_opposite_directions_apart(vector, angle):
    assert_allclose(component(np.full((2, 2, 2), vector), "theta"), angle)


def test_backward_differences_start_at_zero():
    assert_allclose(component(np.dstack([X**2, Y]), "exx", differences="backward")[0], [0, 1, 3, 5, 7, 9, 11, 13, 15])


def test_stored_strain_is_preferred():
    assert_allclose(component(Flow(np.dstack([X, Y]), strain=X), "strain"), X)
