import gc
import os
import struct

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from merbench import InputError, create, media
from merbench.media import video, video_index

import videos
from helpers import texture
from videos import CLOSED_GROUPS, OPEN_GROUPS, number_of, with_gaps, write_numbered

COUNT = 150
B_FRAMES = {"bf": "2", "g": "12", "b": "2M"}
KINDS = {
    "closed.mp4": ("libx264", CLOSED_GROUPS),
    "open.mp4": ("libx264", OPEN_GROUPS),
    "long-groups.mp4": ("libx264", {"x264-params": "keyint=60:scenecut=0:bframes=3:b-adapt=0"}),
    "long-groups.avi": ("libx264", {"x264-params": "keyint=60:scenecut=0:bframes=3:b-adapt=0"}),
    "open.mkv": ("libx264", OPEN_GROUPS),
    "hevc.mov": ("libx265", {"x265-params": "keyint=12:min-keyint=12:bframes=3:b-adapt=0:log-level=none"}),
    "closed.avi": ("libx264", CLOSED_GROUPS),
    "open.avi": ("libx264", OPEN_GROUPS),
    "mpeg4.avi": ("mpeg4", B_FRAMES),
    "mpeg2.mpg": ("mpeg2video", B_FRAMES),
    "open.ts": ("libx264", OPEN_GROUPS),
    "untimed.h264": ("libx264", OPEN_GROUPS),
    "refreshed.mkv": ("libx264", {"x264-params": "keyint=12:scenecut=0:bframes=2:b-adapt=0:intra-refresh=1"}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos") / "录像 é"
    for name, (codec, options) in KINDS.items():
        write_numbered(folder / name, range(COUNT), times=with_gaps(COUNT), codec=codec, options=options)
    return folder


def shown(clip):
    return list(map(number_of, clip.frames))


def everything(path):
    return media.read_any(path, "clip")


def played(path):
    """What a plain decoder gives, from start to end."""
    with av.open(str(path)) as container:
        return [number_of(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


@pytest.mark.parametrize("name", KINDS)
def test_every_clip_of_a_video_with_gaps_and_b_frames_is_exact(folder, tmp_path, name):
    with av.open(str(folder / name)) as container:
        assert av.video.frame.PictureType.B in {frame.pict_type for frame in container.decode(video=0)}
    rows = [f"s,x,{folder / name},{onset},{onset + 4}" for onset in reversed(range(COUNT - 4))]
    (tmp_path / "m.csv").write_text("\n".join(["subject,label,path,onset,offset", *rows]), encoding="utf-8")
    dataset = create("dataset", "manifest", path=tmp_path / "m.csv")
    assert [shown(s.load()) for s in dataset.samples()] == [list(range(n, n + 5)) for n in reversed(range(COUNT - 4))]
    (long,) = dataset.videos()
    assert shown(long.load()) == long.load().times.tolist() == list(range(COUNT))
    assert shown(media.read_any(folder / name, "clip", 101, 109)) == list(range(101, 110))


@given(st.sampled_from(list(KINDS)), st.lists(st.integers(0, COUNT - 1), min_size=1, max_size=12))
def test_frames_are_exact_in_any_order(folder, name, order):
    frames = everything(folder / name).frames
    assert [number_of(frames[t]) for t in order] == order


@pytest.mark.parametrize("name", ["open.mp4", "open.mkv", "open.avi", "mpeg2.mpg"])
def test_a_late_clip_decodes_only_what_lies_near_it(tmp_path, monkeypatch, name):
    write_numbered(tmp_path / name, range(3000), codec=KINDS[name][0], options=KINDS[name][1])
    decoded, decode = [], video_index.decode
    for module in (video, video_index):
        monkeypatch.setattr(module, "decode", lambda *a, **k: (decoded.append(f.pts) or f for f in decode(*a, **k)))
    (tmp_path / "m.csv").write_text(f"subject,label,path,onset,offset\ns,x,{name},2900,2909\ns,x,{name},2000,2009")
    late, earlier = create("dataset", "manifest", path=tmp_path / "m.csv").samples()
    # A worker gets the clip's arguments, and nothing that this process remembers.
    monkeypatch.setattr(video_index, "_probe", None)
    assert (shown(late.load()), shown(earlier.load())) == (list(range(2900, 2910)), list(range(2000, 2010)))
    assert 20 <= len(decoded) < 100


def remux(source, target, skip=0, shift=0):
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in [packet for packet in old.demux(video=0) if packet.size][skip:]:
            ticks = int(shift / 30 / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - ticks, packet.dts - ticks, stream
            new.mux(packet)
    return target


def test_a_trimmed_or_broken_off_video_counts_what_a_player_shows(folder, tmp_path):
    trimmed = remux(folder / "closed.mp4", tmp_path / "trimmed.mp4", shift=17)
    assert shown(everything(trimmed)) == list(range(17, COUNT))
    headless = remux(folder / "open.ts", tmp_path / "headless.ts", skip=5)
    (tmp_path / "short.mkv").write_bytes((whole := (folder / "open.mkv").read_bytes())[: len(whole) * 2 // 3])
    for path in (trimmed, headless, tmp_path / "short.mkv"):
        assert 20 < len(played(path)) < COUNT
        assert shown(everything(path).replace(frames=everything(path).frames[::-1])) == played(path)[::-1]


@pytest.mark.parametrize(
    ("matrix", "turn"),
    [
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
    ],
)
def test_a_phones_orientation_is_applied(tmp_path, matrix, turn):
    data = videos.write(tmp_path / "a.mp4", [np.dstack([texture(32, 48)] * 3)] * 3).read_bytes()
    at, (a, b, c, d) = data.index(b"tkhd") + 44, (value << 16 for value in matrix)
    (tmp_path / "b.mp4").write_bytes(data[:at] + struct.pack(">5i", a, b, 0, c, d) + data[at + 20 :])
    frame = everything(tmp_path / "b.mp4").frames[2]
    assert_array_equal(frame, turn(everything(tmp_path / "a.mp4").frames[2]))
    if a * d > b * c:  # OpenCV knows turns, but no mirrors.
        assert_array_equal(
            everything(tmp_path / "b.mp4").frames[0], cv2.VideoCapture(str(tmp_path / "b.mp4")).read()[1][..., ::-1]
        )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"colorspace": 1}),
        ("ten-bit.mp4", {"pixels": "yuv420p10le"}),
        ("hdr.mp4", {"pixels": "yuv420p10le", "colorspace": 9, "color_primaries": 9, "color_trc": 18}),
        ("a.avi", {"codec": "mjpeg", "pixels": "yuvj422p", "options": {}}),
    ],
)
def test_the_pixels_are_those_of_opencv(tmp_path, name, options):
    videos.write(tmp_path / name, [np.dstack([texture(48, 64, seed=i) for i in range(3)])] * 2, **options)
    capture, clip = cv2.VideoCapture(str(tmp_path / name)), everything(tmp_path / name)
    assert clip.fps == capture.get(cv2.CAP_PROP_FPS)
    assert_array_equal(clip.frames[0], capture.read()[1][..., ::-1])


def test_ten_bits_in_a_sixteen_bit_video_keep_their_contrast(tmp_path):
    ramp = np.tile(np.arange(0, 1024, 4, dtype=np.uint16), (16, 1))
    videos.write(tmp_path / "v.mkv", [ramp // 4, ramp], codec="ffv1", options={}, pixels="gray16le", given="gray16le")
    assert_array_equal(np.asarray(everything(tmp_path / "v.mkv").grey().frames), [ramp // 16, ramp // 4])


def test_a_video_that_was_replaced_is_counted_again(tmp_path):
    for numbers in (range(30), range(100, 140)):
        assert shown(everything(write_numbered(tmp_path / "v.mp4", numbers))) == list(numbers)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="open files can't be counted here")  # noqa: PTH112
def test_a_clip_that_is_dropped_closes_its_file(folder):
    gc.disable()
    try:
        before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
        for _ in range(20):
            everything(folder / "open.mp4").frames[70]
        assert len(os.listdir("/proc/self/fd")) <= before  # noqa: PTH208
    finally:
        gc.enable()


@pytest.mark.parametrize(("name", "content"), [("a.mp4", b""), ("a.avi", b"RIFF" * 99), ("a.txt", b"notes\n" * 999)])
def test_what_is_no_video_is_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is damaged, or is not a video"):
        everything(tmp_path / name)


def test_a_video_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(video_index, "MAX_VIDEO_FRAMES", 20)
    with pytest.raises(InputError, match="past the limit of 20 frames"):
        everything(write_numbered(tmp_path / "v.mp4", range(21)))
