from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from merbench import InputError, create
from merbench.plugins.dataset.scripted_video import Blink, Expression, ScriptedVideo, Turn
from merbench.plugins.flow.tvl1 import TVL1


def quiet(*script):
    return ScriptedVideo(30, script, sway=0, noise=0, seed=100)


def test_the_events_of_synthetic_have_a_kind_a_class_and_their_apex():
    video = next(iter(create("dataset", "synthetic", subjects=1, jitter=0, noise=0, camera="VIS").videos()))
    frames = np.asarray(video.load().frames, float)
    change = np.abs(frames - frames[0]).sum(axis=(1, 2, 3))
    assert (video.fps, len(video.intervals)) == (25, 2)
    for event in video.intervals:
        assert event.kind == "micro"
        assert event.label in ("negative", "positive", "surprise")
        assert change[event.apex] == pytest.approx(change[event.onset : event.offset].max(), rel=1e-3)


def test_the_face_moves_between_the_onset_and_the_offset_and_most_at_the_apex():
    video = quiet(Expression(8, 20, "surprise"))
    frames = np.asarray(video.clip().frames, float)
    change = np.abs(frames - frames[0]).sum(axis=(1, 2, 3))
    assert np.flatnonzero(change).tolist() == list(range(9, 20))
    assert change.argmax() == video.intervals()[0].apex


def test_a_blink_hides_the_whites_of_the_eyes_and_is_no_event():
    blink = Blink(5, 12)
    clip = quiet(blink).clip()
    opened, closed = (clip.frames[t].astype(float) for t in (0, blink.apex))
    # Skin has a third less blue than red, and the white of an eye has as much.
    whites = [((frame[..., 2] > 0.9 * frame[..., 0]) & (frame[..., 2] > 150)).sum() for frame in (opened, closed)]
    assert whites[0] > 40
    assert whites[1] == 0
    rows = np.flatnonzero((opened != closed).any(axis=(1, 2)))
    assert clip.landmarks[19, 1] < rows.min() < rows.max() < clip.landmarks[29, 1]
    assert quiet(blink).intervals() == ()


def test_in_a_turn_the_nose_moves_further_than_the_cheek_and_the_landmarks_follow():
    turn = Turn(2, 22, right=4)
    before, after = (quiet(turn).clip(t).grey() for t in (0, turn.apex))
    flow = TVL1().estimate(before.frames[0], after.frames[0])
    x, y = np.rint(before.landmarks[[30, 4, 48]]).astype(int).T
    assert flow[y[0], x[0], 0] > 1.3 * flow[y[1], x[1], 0] > 3
    assert flow[y, x] == pytest.approx((after.landmarks - before.landmarks)[[30, 4, 48]], abs=0.4)


@given(st.integers(100, 999), st.sampled_from([10, 24, 25, 29.97, 200]), st.sampled_from(["micro", "macro", "all"]))
def test_events_fit_into_the_shortest_video_that_is_allowed(seed, fps, expressions):
    seconds = {"micro": 4.5, "macro": 14.5, "all": 9.5}[expressions]
    options = {"subjects": 2, "seconds": seconds, "fps": fps, "expressions": expressions, "seed": seed}
    videos = list(create("dataset", "synthetic-videos", **options).videos())
    assert [len(video.intervals) for video in videos] == [4, 4, 4, 0]
    for video in videos[:3]:
        assert {own.kind for own in video.intervals} == ({"micro", "macro"} if expressions == "all" else {expressions})
        assert all(own.onset < own.apex < own.offset < seconds * fps for own in video.intervals)
        assert all(first.offset < second.onset for first, second in pairwise(video.intervals))


def test_a_clip_is_a_part_of_its_video():
    dataset = create("dataset", "synthetic-videos", subjects=1, videos_each=1, height=51, width=42, seed=100)
    (video,) = dataset.videos()
    for sample, event in zip(dataset.samples(), video.intervals, strict=True):
        clip = sample.load()
        assert (sample.label, sample.apex, clip.times[0], clip.times[-1]) == (event.label, event.apex, *event)
        assert np.array_equal(clip.frames, video.load().frames[event.onset : event.offset + 1])


def test_what_does_not_fit_is_refused():
    with pytest.raises(InputError, match="Lower `events`"):
        create("dataset", "synthetic-videos", seconds=3)
    with pytest.raises(InputError, match="outside the video's frames, 0 to 29"):
        quiet(Blink(25, 30))
