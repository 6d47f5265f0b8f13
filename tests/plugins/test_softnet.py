import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from merbench import Clip, Context, InputError, Interval
from merbench.core.targets.matching import matches
from merbench.landmarks import mean_shape
from merbench.plugins.dataset.scripted_video import Expression, ScriptedVideo
from merbench.plugins.spotter.face_flow import square_face
from merbench.plugins.spotter.mean import MEAN
from merbench.plugins.spotter.motion_images import ZERO, MotionImage
from merbench.plugins.spotter.softnet import SOFTNet
from merbench.plugins.spotter.softnet_layers import planes_of, softnet
from merbench.plugins.spotter.training_frames import frame_labels, training_frames


def test_softnet_has_the_published_number_of_parameters():
    assert sum(tensor.numel() for tensor in softnet().parameters()) == 314_817


def test_the_quick_layers_give_what_the_published_order_does():
    network, x = softnet(), torch.tensor(np.random.default_rng(0).random((2, 3, 42, 42), np.float32))
    streams = [functional.max_pool2d(own(x[:, [i]]).relu(), 3) for i, own in enumerate(network[0])]
    expected = network[4:](functional.max_pool2d(torch.cat(streams, dim=1), 2).flatten(1))
    assert network(x).detach().numpy() == pytest.approx(expected.detach().numpy(), abs=1e-5)


@given(st.integers(1, 9), st.integers(0, 39), st.integers(0, 12))
def test_a_row_is_positive_if_its_k_frames_overlap_the_event(k, onset, length):
    expected = [bool(set(range(i, i + k)) & set(range(onset, onset + length + 1))) for i in range(30)]
    assert frame_labels(30, k, [Interval(onset, onset + length)]).tolist() == expected


def test_the_picture_ignores_the_head_and_the_eyes_and_has_the_mouth_below():
    points = mean_shape(128, 128)
    picture, flow = MotionImage(points, 128), np.full((128, 128, 2), [3, -2], np.float32)
    x, y = np.rint([points[36:42].mean(axis=0), points[62]]).astype(int).T
    flow[y[0] - 4 : y[0] + 4, x[0] - 8 : x[0] + 8, 1] += 5
    assert (picture.of(flow) == ZERO).all()
    flow[y[1] - 4 : y[1] + 4, x[1] - 8 : x[1] + 8, 0] -= 1
    image = picture.of(flow)
    assert (image[:21] == ZERO).all()
    assert [image[..., 0].min(), image[..., 1].min(), image[..., 2].max()] == [1, ZERO, 255]
    assert planes_of(image[None], "cpu", signed=False)[0, 0].numpy() == pytest.approx((ZERO - image[..., 0]) / 127)


def test_the_face_is_cut_out_of_a_larger_picture():
    face = np.random.default_rng(0).integers(0, 256, (1, 64, 64), np.uint8)
    clip = Clip(np.pad(face, [(0, 0), (10, 50), (30, 5)]), landmarks=mean_shape(64, 64) + np.array([30, 10]))
    assert np.array_equal(square_face(clip, 64).frames, face)
    assert square_face(clip, 64).landmarks == pytest.approx(mean_shape(64, 64))
    with pytest.raises(InputError, match="outside the frame"):
        square_face(clip.replace(landmarks=clip.landmarks + 500), 64)


def test_the_training_rows_are_all_positives_of_the_kind_and_some_negatives():
    numbered = np.broadcast_to(np.arange(100, dtype=np.uint8)[:, None, None, None], (100, 42, 42, 3))
    videos = [{"micro": rows, "micro_k": 3} for rows in (numbered[:40], numbered[:0], numbered[40:])]
    intervals = [[Interval(5, 8), Interval(20, 30, kind="macro")], [], [Interval(10, 15, label="a", apex=13)]]
    frames = training_frames(videos, intervals, "micro", lambda _, negative: negative // 2, np.random.default_rng(0))
    rows = frames.images[:, 0, 0, 0]
    assert rows[frames.positive].tolist() == [*range(3, 9), *range(48, 56)]
    assert len(set(rows.tolist())) == len(rows) == 14 + 43
    assert [(rows[row], name) for row, name in frames.examples] == [(49, "a"), (50, "a"), (51, "a")]


@pytest.fixture(scope="module")
def people():
    """Five people, each with two events, as (prepared video, its intervals)."""
    script = (Expression(12, 24, "positive", 3), Expression(50, 62, "surprise", 3))
    videos = [ScriptedVideo(85, script, height=68, width=56, seed=130, subject=i) for i in range(5)]
    return [(SOFTNet(size=48).prepare_video(video.clip()), list(video.intervals())) for video in videos]


def found_in_each_half(spotter, video):
    """The threshold follows a video's highest score, so whether the weaker of two events passes it is up to chance."""
    return [
        own.replace(onset=own.onset + start, apex=own.apex + start, offset=own.offset + start)
        for start, end in ((0, 37), (37, None))
        for own in spotter.intervals(spotter.score_video(video | {"micro": video["micro"][start:end]}))
    ]


@pytest.mark.parametrize(
    "make",
    [
        lambda: SOFTNet(optimiser="adam", epochs=3, batch_size=32),
        lambda: MEAN(learning_rate=0.002, epochs=20, batch_size=12, recognition_epochs=40, ratio=2, p=0.7),
    ],
    ids=["softnet", "mean"],
)
def test_a_network_finds_the_events_of_a_new_person_also_after_saving(people, make):
    (video, events), *others = people
    spotter, loaded, context = make(), make(), Context(classes=("negative", "positive", "surprise"))
    spotter.fit(*zip(*others, strict=True), context)
    found = found_in_each_half(spotter, video)
    named = [found[position].label for _, position in matches(events, found, 0.5)]
    assert named == (["positive", "surprise"] if spotter.recognises else ["", ""])
    # Peaks need only be k apart, so the published rule may report one event twice.
    assert all(any(first <= own.apex <= last for first, last in events) for own in found)
    losses = [value for name, value, _ in context.records.metrics if name == "micro_loss"]
    assert len(losses) == spotter.epochs
    assert losses[-1] < losses[0]
    loaded.load_state(spotter.state())
    assert repr(found_in_each_half(loaded, video)) == repr(found)


@pytest.mark.parametrize("network", [SOFTNet, MEAN])
def test_both_kinds_have_their_own_k_and_a_short_video_has_no_interval(network):
    spotter = network(expressions="all", epochs=1, size=32, p=0)
    video = ScriptedVideo(200, (Expression(5, 15), Expression(40, 70)), height=34, width=28, seed=131)
    prepared = spotter.prepare_video(video.clip())
    spotter.fit([prepared], [video.intervals()])
    found = spotter.intervals(spotter.score_video(prepared))
    assert {(own.kind, own.offset - own.onset, own.label) for own in found} == {("micro", 12, ""), ("macro", 36, "")}
    assert spotter.intervals(spotter.score_video(spotter.prepare_video(video.clip(0, 1)))) == []


def test_a_training_side_without_an_event_is_refused(people):
    with pytest.raises(InputError, match="no micro-expression to learn from"):
        SOFTNet().fit([people[0][0]], [[Interval(10, 50, kind="macro")]])
    with pytest.raises(InputError, match="has a class"):
        MEAN().fit([people[0][0]], [[Interval(10, 20)]], Context(classes=("a", "b")))
