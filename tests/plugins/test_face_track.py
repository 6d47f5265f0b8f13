from itertools import chain

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from merbench import Clip, Context, InputError, LazyFrames, create, media
from merbench.media.video import clip_from_video
from merbench.plugins.dataset.drawn_faces import draw_face, expression_field
from merbench.plugins.preprocess.anchor import Anchor
from merbench.plugins.preprocess.rigid_motion import STILL, Pose

from videos import filmed, hand_held

FACE, OTHER = (draw_face(np.random.default_rng(seed), 170, 140) for seed in (0, 1))
# Eyes, cheeks and chin in the crop, as (x, y).
PLACES = [(45, 45), (95, 45), (45, 95), (95, 95), (70, 135)]


def track(frames, fps=30, **parameters):
    return create("preprocess", "face-track", **parameters).process(Clip(list(frames), fps))


def swaying(count, face=FACE.image, **options):
    return list(filmed([face] * count, hand_held(count, **options)))


def motion(first, second, places=PLACES):
    """By Farnebäck's method, which the tracker doesn't use."""
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (first, second)]
    flow = cv2.calcOpticalFlowFarneback(*greys, None, 0.5, 2, 15, 3, 5, 1.1, 0)
    return np.array([flow[y - 3 : y + 4, x - 3 : x + 4].mean(axis=(0, 1)) for x, y in places])


def assert_stretches(clip, *expected, slack=3):
    """Each stretch lies inside the expected one, and misses at most `slack` frames at either end."""
    assert len(clip.stretches) == len(expected), clip.stretches
    for (first, last), (begin, end) in zip(clip.stretches, expected, strict=True):
        assert begin <= first <= begin + slack, clip.stretches
        assert end - slack <= last <= end, clip.stretches


@pytest.mark.parametrize("parameters", [{}, {"height": 64, "width": 64, "margin": 0.2}])
def test_the_first_frame_is_framed_as_by_face_crop(parameters):
    mask = np.zeros((240, 320), bool)
    mask[80:150, 130:200] = True
    clip = Clip(swaying(8), 25, landmarks=FACE.landmarks + np.array([90, 35]), mask=mask, times=np.arange(8) + 100)
    ours, theirs = (create("preprocess", name, **parameters).process(clip) for name in ("face-track", "face-crop"))
    assert np.abs(ours.frames[0].astype(int) - theirs.frames[0]).mean() < 1
    assert_allclose(ours.landmarks, theirs.landmarks, atol=1e-9)
    assert (ours.mask != theirs.mask).mean() < 0.01
    assert_array_equal(ours.times, clip.times)
    assert (ours.fps, ours.stretches) == (25, ((100, 107),))


@pytest.mark.parametrize("source", ["drawn", "portrait"])
def test_the_crop_stands_still_under_a_moving_camera_and_changing_light(source, request):
    face = FACE.image
    if source == "portrait":
        face = media.read_image(request.getfixturevalue("real_data") / "faces" / "astronaut.png")[:260, 100:360]
    frames = swaying(70, face, shake=12)
    light = 0.8 + 0.2 * np.cos(np.arange(70) * np.pi / 5)
    crops = track(cv2.convertScaleAbs(frame, alpha=gain) for frame, gain in zip(frames, light, strict=True))
    assert crops.stretches == ((0, 69),)
    # Farnebäck's method needs equal light, which every tenth frame has.
    assert max(np.abs(motion(crops.frames[0], crops.frames[t])).max() for t in range(10, 70, 10)) < 0.2


def test_a_large_upright_frame_is_tracked_as_well():
    frames = [cv2.resize(frame[:, 70:250], None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC) for frame in swaying(8)]
    frames = [np.pad(frame, ((0, 481), (0, 0), (0, 0)), mode="edge") for frame in frames]
    crops, reference = track(frames), create("preprocess", "face-crop").process(Clip(frames))
    assert np.abs(motion(crops.frames[0], crops.frames[7])).max() < 0.2
    assert np.abs(motion(crops.frames[0], reference.frames[0])).max() < 3


def test_raised_brows_stay_in_the_crop_and_move_nothing_else():
    field = expression_field(FACE, {1: (1.5, 1.5), 2: (1.5, 1.5)})
    y, x = np.indices((170, 140), np.float32)
    faces = [
        cv2.remap(FACE.image, x - s * field[..., 0], y - s * field[..., 1], cv2.INTER_CUBIC)
        for s in np.arange(7, dtype=np.float32) / 6
    ]
    still = Clip(list(filmed(faces, hand_held(7, shake=0))), landmarks=FACE.landmarks + np.array([90, 35]))
    held = create("preprocess", "face-crop").process(still)
    places = [*held.landmarks[[20, 23]].round().astype(int), *PLACES]
    tracked = track(filmed(faces, hand_held(7)))
    truth = motion(held.frames[0], held.frames[6], places)
    assert truth[:2, 1].max() < -0.7
    assert_allclose(motion(tracked.frames[0], tracked.frames[6], places), truth, atol=0.2)


def test_the_anchor_ignores_jitter_and_removes_drift_slowly():
    rng, anchor, pose, steps = np.random.default_rng(0), Anchor(30), STILL, []
    for t in range(3000):
        if t % 15 == 0:
            face = 0 if t < 600 else 0.15
            anchor.measure(Pose(1, face - pose.centre + rng.normal(0, 0.015)), 0)
        steps.append(anchor.drift())
        pose = pose.moved(steps[-1])
    assert set(steps[:600]) == {STILL}
    assert abs(pose.centre - 0.15) < 0.05
    # In pixels of the usual crop, over the fifth of a second in which a micro-expression rises.
    assert max(abs(step.centre) for step in steps) * 152 * 6 < 0.1


@pytest.mark.parametrize(
    ("face", "shift", "scene"),
    [(FACE, 3, 0), (FACE, 40, 0), (OTHER, 0, 0), (OTHER, -30, 1)],
    ids=["small jump", "large jump", "another person", "another scene"],
)
def test_a_cut_ends_a_stretch(face, shift, scene):
    places = hand_held(40)
    after = filmed([face.image] * 20, places[20:] + np.array([shift, 0, 0, 0]), scene=scene)
    assert_stretches(track(chain(filmed([FACE.image] * 20, places[:20]), after)), (0, 19), (20, 39))


def test_a_blink_and_dropped_or_repeated_frames_are_no_cuts():
    shut = FACE.image.copy()
    for eye in (FACE.landmarks[36:42], FACE.landmarks[42:48]):
        cv2.ellipse(shut, eye.mean(axis=0).astype(int).tolist(), (14, 7), 0, 0, 360, shut[85, 40].tolist(), -1)
    frames = list(filmed([FACE.image] * 14 + [shut] * 4 + [FACE.image] * 18, hand_held(36, shake=10)))
    assert track(frames[:24] + frames[25:]).stretches == ((0, 34),)
    assert track(frames[t // 3 * 3] for t in range(36)).stretches == ((0, 35),)


def test_frames_without_a_face_are_skipped_and_counted():
    frames = list(filmed([None] * 9 + [FACE.image] * 20 + [None] * 23 + [FACE.image] * 38, hand_held(90)))
    frames[70:73] = [np.zeros_like(frames[0])] * 3
    context = Context()
    crops = create("preprocess", "face-track").process(Clip(frames, 30), context)
    assert_stretches(crops, (9, 28), (52, 69), (73, 89))
    assert {frame.shape for frame in crops.frames} == {(170, 140, 3)}
    missing = 90 - sum(last - first + 1 for first, last in crops.stretches)
    assert context.records.notes[0].startswith(f"{missing:.0f} of 90 frames have no face")


def test_a_face_that_is_covered_is_lost_and_found_again():
    frames = swaying(90, OTHER.image)
    for t, frame in enumerate(frames):
        frame[:, max(8 * t - 330, 0) : max(8 * t - 170, 0)] = 120
    # The board covers an eye from frame 38 to frame 65.
    assert_stretches(track(frames), (0, 40), (62, 89), slack=5)


def test_a_larger_face_that_comes_later_is_ignored():
    ours = swaying(40)
    theirs = filmed([None] * 5 + [OTHER.image] * 35, hand_held(40) * (1, 1, 1.2, 1))
    both = [np.hstack(pair) for pair in zip(ours, theirs, strict=True)]
    crops = track(both)
    assert crops.stretches == ((0, 39),)
    assert np.abs(motion(crops.frames[0], crops.frames[39])).max() < 0.2
    with pytest.raises(InputError, match="several faces"):
        track(both[5:], several="refuse")


def test_a_small_picture_on_the_wall_does_not_keep_the_search_from_the_person():
    person = filmed([FACE.image] * 20 + [None] * 30 + [FACE.image] * 30, hand_held(80))
    picture = filmed([OTHER.image] * 80, hand_held(80, shake=0) * (1, 1, 0.45, 1))
    both = [np.hstack([left, right[:, 100:220]]) for left, right in zip(person, picture, strict=True)]
    assert track(both[20:50]).stretches
    assert_stretches(track(both), (0, 19), (50, 79))


@pytest.mark.parametrize("cropped", [False, True])
def test_cropped_frames_are_only_resized_but_still_cut(cropped):
    faces = [frame[35:205, 90:230] for frame in swaying(30, shake=0.5) + swaying(12, OTHER.image, shake=0.5)]
    faces[:2] = faces[14:16] = [np.zeros_like(faces[0])] * 2
    crops = track(faces, cropped=cropped)
    assert crops.stretches == ((2, 13), (16, 29), (30, 41))
    assert_array_equal(crops.frames, faces)


@pytest.mark.parametrize("gain", [0, 1])
def test_a_video_without_a_face_is_refused(gain):
    with pytest.raises(InputError, match=r"no face in any of the 20 frames.*cropped = true"):
        track(gain * frame for frame in swaying(20, None))


def test_frames_are_read_once_and_in_order_also_by_a_spotter_that_looks_ahead():
    frames, reads = swaying(30), []
    clip = Clip(LazyFrames(30, lambda t: reads.append(t) or frames[t]), 30)
    crops = create("preprocess", "face-track").process(clip)
    assert reads == list(range(30))
    pairs = [(crops.frames[t], crops.frames[t + 6]) for t in range(24)]
    assert reads == 2 * list(range(30))
    assert_array_equal([later for _, later in pairs], track(frames).frames[6:])


def test_a_real_face_is_followed_through_laughter_and_turns_but_not_through_a_jump_cut(real_data):
    video = clip_from_video(real_data / "faces" / "WolfgangLanger_Pexels.mp4", 230, 471, 24)
    assert create("preprocess", "face-track").process(video).stretches == ((230, 471),)
    assert_stretches(track(chain(video.frames[:20], video.frames[32:52]), 24), (0, 19), (20, 39))
