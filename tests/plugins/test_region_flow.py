import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from merbench import Clip, InputError
from merbench.core.targets.matching import matches
from merbench.plugins.dataset.scripted_video import Blink, Expression, ScriptedVideo, Turn
from merbench.plugins.spotter.region_flow import RegionFlow, excursions
from merbench.plugins.spotter.region_tracks import head_basis


def spotted(clip, **parameters):
    return RegionFlow(**parameters).intervals(clip)


def test_the_basis_holds_every_small_rotation_of_a_rigid_head():
    rng = np.random.default_rng(0)
    head = rng.uniform(-0.5, 0.5, (20, 3))
    motion = (Rotation.from_rotvec([1e-4, -2e-4, 3e-4]).apply(head) - head)[:, :2]
    basis = head_basis(head[:, :2], head[:, 2]).reshape(-1, 8)
    assert np.linalg.lstsq(basis, motion.ravel())[0] == pytest.approx([0, 0, 0, 3e-4, -2e-4, -1e-4, 0, 0], abs=1e-7)


def test_a_triangle_is_an_excursion_and_a_step_or_the_rest_between_two_is_none():
    t = np.arange(100)
    twice = np.interp(t, [10, 15, 25, 35, 40, 50], [0, 0.02, 0, 0, 0.01, 0])
    assert list(excursions(twice, 0 * t, 30)) == [(10, 15, 25, 0.02), (35, 40, 50, 0.01)]
    assert list(excursions(-twice, 0 * t, 30)) == []
    assert list(excursions(np.interp(t, [40, 50], [0, 0.05]), 0 * t, 30)) == []


@pytest.mark.parametrize("fps", [24, 60, 200])
def test_it_finds_both_kinds_and_neither_a_blink_nor_a_turn(fps):
    def frames(first, last):
        return round(first * fps), round(last * fps)

    script = (
        Expression(*frames(0.4, 0.8), "surprise"),
        Blink(*frames(1.1, 1.35)),
        Turn(*frames(1.5, 2.1), right=8),
        Expression(*frames(2.5, 3.7), "positive", 4, hold=0.2),
        Turn(*frames(4.1, 4.6), right=0, down=7),
    )
    video = ScriptedVideo(5 * fps, script, fps=fps, seed=110)
    found = spotted(video.clip())
    assert [own.kind for own in found] == ["micro", "macro"]
    assert len(matches(video.intervals(), found, 0.7)) == 2
    assert abs(found[0].apex - script[0].apex) <= 0.05 * fps


def test_it_needs_no_landmarks_and_takes_a_face_within_a_larger_picture_if_it_has_them():
    video = ScriptedVideo(45, (Expression(15, 27, "positive"),), seed=111)
    clip = video.clip().grey()
    large = clip.map(lambda frame: np.pad(frame.repeat(2, 0).repeat(2, 1), [(90, 10), (200, 0)]))
    (bare,) = spotted(clip.replace(landmarks=None))
    (placed,) = spotted(large.replace(landmarks=2 * clip.landmarks + (200.5, 90.5)))
    assert len(matches(video.intervals() * 2, [bare, placed], 0.7)) == 2
    # The corner of the mouth moves by 0.6 to 1 times 2 pixels of 134.
    assert 0.005 < placed.strength < 0.015
    assert spotted(clip, threshold=0.015) == spotted(clip, expressions="macro") == []


def test_a_flash_of_light_and_another_face_are_no_expressions():
    first, second = (np.asarray(ScriptedVideo(60, seed=seed).clip().grey().frames) for seed in (112, 113))
    first[10:20] = 0.7 * first[10:20]
    first[35:45] = second[35:45]
    assert spotted(Clip(first, 30)) == []


@pytest.mark.parametrize(("length", "fps"), [(2, 30), (2, 200), (9, 30), (40, 1)])
def test_a_short_or_blank_video_has_no_interval(length, fps):
    assert spotted(Clip(np.zeros((length, 17, 14), np.uint8), fps)) == []


def test_it_asks_for_the_frame_rate():
    with pytest.raises(InputError, match="`fps`"):
        spotted(Clip(np.zeros((9, 17, 14), np.uint8)))
