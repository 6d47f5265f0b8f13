import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from merbench import Clip, InputError, create
from merbench.landmarks import MEAN_SHAPE

RGB = np.random.default_rng(0).integers(256, size=(7, 8, 8, 3), dtype=np.uint8)
CLIP = Clip(RGB, apex=2)


def frames(clip=CLIP, **options):
    return create("features", "frames", **{"size": 8} | options).extract(clip)


def points(landmarks, **options):
    return create("features", "points", **options).extract(Clip(RGB, landmarks=landmarks))


@given(st.lists(st.sampled_from(["onset", "apex", "offset"]), min_size=1, unique=True))
def test_at_gives_the_pictures_themselves_plane_by_plane(at):
    chosen = [{"onset": 0, "apex": 2, "offset": 6}[name] for name in at]
    assert_allclose(255 * frames(at=at, colour=True), [RGB[t, ..., c] for t in chosen for c in range(3)], atol=1e-4)
    assert_allclose(255 * frames(at=at), RGB[chosen] @ (0.299, 0.587, 0.114), atol=0.51)
    assert create("features", "frames", at=at).needs_apex == ("apex" in at)


@pytest.mark.parametrize("options", [{}, {"at": ["offset", "apex"]}, {"spacing": "even", "subtract_onset": False}])
def test_grey_frames_are_repeated_in_each_colour_plane(options):
    grey = Clip(RGB[..., 0], apex=2, mask=np.tri(8, dtype=bool))
    expected = frames(grey, size=4, **options).repeat(3, axis=0)
    assert_allclose(frames(grey, size=4, colour=True, **options), expected, atol=1e-6)


def test_the_onset_is_subtracted_on_request_even_if_it_is_not_taken():
    change = (RGB[2] - RGB[0].astype(float)).transpose(2, 0, 1)
    assert_allclose(
        frames(at=["apex"], colour=True, subtract_onset=True), change / np.mean(change**2) ** 0.5, atol=1e-5
    )


def test_by_default_nine_differences_have_the_apex_in_the_middle():
    ramp = Clip(np.arange(13, dtype=np.uint8)[:, None, None].repeat(8, 1).repeat(8, 2) + 50, apex=4)
    steps = np.array([0, 1, 2, 3, 4, 6, 8, 10, 12])
    assert_allclose(frames(ramp)[:, 0, 0], steps / np.mean(steps**2) ** 0.5, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": ["apex"], "frames": 9}, "`at` and `frames` both"),
        ({"at": ["apex"], "spacing": "apex"}, "`at` and `spacing` both"),
        ({"at": ["onset", "apex", "apex"]}, '"apex" is there more than once'),
        ({"at": ["onset"], "subtract_onset": True}, "only zeros"),
        ({"at": []}, "at least 1"),
        ({"at": ["peak"]}, "'onset', 'apex' or 'offset'"),
        ({"at": ["apex"]}, "the clip has no apex"),
    ],
)
def test_frames_that_cant_be_taken_get_a_message(options, message):
    with pytest.raises(InputError, match=message):
        frames(Clip(RGB), **options)


def test_the_points_of_a_rectangle_keep_its_proportions():
    corners = np.array([[10, 20], [16, 20], [16, 28], [10, 28]])
    assert_allclose(points(corners), [[-0.6, -0.8], [0.6, -0.8], [0.6, 0.8], [-0.6, 0.8]], atol=1e-7)
    assert_array_equal(points(corners, normalise=False), corners)


@given(st.floats(10, 1000), st.floats(-500, 500), st.floats(-500, 500))
def test_the_faces_position_and_size_change_no_point(size, x, y):
    assert_allclose(points(size * MEAN_SHAPE + (x, y)), points(MEAN_SHAPE), atol=1e-6)


def test_equal_points_give_zeros_and_no_points_a_message():
    assert_array_equal(points(np.full((68, 2), 0.1)), np.zeros((68, 2)))
    with pytest.raises(InputError, match="it needs landmarks"):
        points(None)
