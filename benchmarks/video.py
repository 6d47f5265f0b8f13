"""Reading video: its speed against OpenCV, and its memory on a long clip."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.measuring import Finding, in_turn, ratio, real_data
from merbench import Array
from merbench.media import MAX_CLIP_BYTES, video_index
from merbench.plugins.dataset.manifest import Manifest

# As a clip of CASME II is.
CLIP, SIZE = 100, (640, 480)
# Skipping ahead decodes every frame on the way, so beyond this a seek is quicker.
SEEK_FROM = 32
# A process of its own starts with a peak of its own. ru_maxrss would include that of its parent.
PEAK = """
import re, sys, merbench
from pathlib import Path
from merbench.core.results import tracking
tracking.mirror = lambda *_: None
pipeline = {"spotter": "divide-conquer", "flow": "farneback", "features": "bi-woof", "classifier": "majority"}
experiment = {"datasets": {"d": {"use": "manifest", "path": sys.argv[1]}}, "pipelines": {"p": pipeline}}
if sys.argv[2] == "run":
    assert not merbench.run(experiment, Path(sys.argv[1]).with_suffix(""), jobs=1, progress=False).failures
else:
    for sample in merbench.create("dataset", "manifest", path=sys.argv[1]).samples():
        assert all(frame.shape == (480, 640, 3) for frame in sample.load().frames)
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


def write(path: Path, count: int, codec: str = "libx264", **options: str) -> Path:
    """The stock video, played forwards and backwards at a steady rate, where OpenCV's seeking is right too."""
    with av.open(str(real_data() / "faces" / "WolfgangLanger_Pexels.mp4")) as source:
        frames = [frame.reformat(*SIZE, format="yuv420p") for frame in source.decode(video=0)]
    frames += frames[::-1]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=30, options=options)
        stream.width, stream.height = SIZE
        for t in range(count):
            frame = frames[t % len(frames)]
            frame.pts, frame.time_base, frame.pict_type = t, Fraction(1, 30), 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def repeated(source: Path, path: Path, times: int) -> Path:
    """The same video again and again, which is much quicker than encoding an hour."""
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        stream, duration = new.add_stream_from_template(old.streams.video[0]), old.streams.video[0].duration
        for turn in range(times):
            old.seek(0)
            for packet in (packet for packet in old.demux(video=0) if packet.size):
                packet.pts, packet.dts, packet.stream = (
                    packet.pts + turn * duration,
                    packet.dts + turn * duration,
                    stream,
                )
                new.mux(packet)
    return path


def manifest(table: Path, video: Path, spans: list[tuple[int, int]]) -> Path:
    rows = [f"s{i // 2},{'ab'[i % 2]},{video},{onset},{offset}" for i, (onset, offset) in enumerate(spans)]
    table.write_text("\n".join(["subject,label,path,onset,offset", *rows]), encoding="utf-8")
    return table


def ours(table: Path) -> list[Array]:
    """Lists the clips as a new run would, and holds the frames of each in turn, as a worker does."""
    video_index._probe.cache_clear()
    clips = (sample.load() for sample in Manifest(table).samples())
    return [list(clip.frames)[-1] for clip in clips]


def with_opencv(video: Path, spans: list[tuple[int, int]]) -> list[Array]:
    """The same with OpenCV: one look at the last frame to check the count, and then a capture for each clip."""
    capture, lasts = cv2.VideoCapture(str(video)), []
    capture.set(cv2.CAP_PROP_POS_FRAMES, capture.get(cv2.CAP_PROP_FRAME_COUNT) - 1)
    capture.grab()
    for onset, offset in spans:
        capture = cv2.VideoCapture(str(video))
        if onset >= SEEK_FROM:
            capture.set(cv2.CAP_PROP_POS_FRAMES, onset)
        for _ in range(onset if onset < SEEK_FROM else 0):
            capture.grab()
        lasts.append([cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2RGB) for _ in range(onset, offset + 1)][-1])
    return lasts


def video_speed() -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as name:
        folder, hour = Path(name), 30 * 3600
        stock = real_data() / "faces" / "WolfgangLanger_Pexels.mp4"
        spread = [(onset, onset + CLIP - 1) for onset in range(130, 2900, 290)]
        for title, video, spans in (
            ("the stock video, whole", stock, [(0, 471)]),
            ("10 clips of an MP4", write(folder / "a.mp4", 3000, preset="veryfast"), spread),
            ("10 clips of an AVI", write(folder / "a.avi", 3000, "mpeg4", bf="2"), spread),
            (
                "30 clips of an hour of MP4",
                repeated(folder / "a.mp4", folder / "hour.mp4", hour // 3000),
                [(onset, onset + CLIP - 1) for onset in range(3431, hour - CLIP, 3571)],
            ),
        ):
            table = manifest(folder / "m.csv", video.resolve(), spans)
            our_time, their_time, found, expected = in_turn(partial(ours, table), partial(with_opencv, video, spans))
            assert np.array_equal(found, expected)
            yield ratio(f"video: {title}", our_time, their_time, 1, "equal pixels")


def video_memory() -> Iterator[Finding]:
    """Four clips of 100 frames against four of 1,000, each of which is 879 MiB when it is held whole."""

    def peak(frames: int, work: str) -> float:
        table = manifest(folder / f"{frames}.csv", video, [(1010 * i, 1010 * i + frames - 1) for i in range(4)])
        done = subprocess.run([sys.executable, "-c", PEAK, table, work], capture_output=True, text=True, check=True)
        return int(done.stdout.split()[-1]) / 1024

    with tempfile.TemporaryDirectory() as name:
        folder, limit = Path(name), MAX_CLIP_BYTES / 2**20
        video = write(folder / "a.mp4", 4100, preset="veryfast")
        usual, long = peak(CLIP, "read"), peak(10 * CLIP, "read")
        yield Finding(
            "video: peak of reading 1,000 frames", long, "MiB", most=limit, details=f"{usual:.0f} MiB for 100"
        )
        usual, long = peak(CLIP, "run"), peak(10 * CLIP, "run")
        details = f"{long:.0f} MiB against {usual:.0f} MiB"
        yield Finding("video: a run's growth, 100 to 1,000 frames", max(long - usual, 0), "MiB", 0, limit, details)
