"""Writes videos whose frames show their own number, as stripes for its bits."""

from fractions import Fraction

import av
import numpy as np

BITS, STRIPE = 12, 8
OPEN_GROUPS = {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}
CLOSED_GROUPS = {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0"}


def numbered(number):
    stripes = np.repeat([255 * (number >> bit & 1) for bit in range(BITS)], STRIPE)
    return np.broadcast_to(stripes[None, :, None], (32, BITS * STRIPE, 3)).astype(np.uint8)


def number_of(frame):
    return sum(int(frame[8:24, bit * STRIPE + 2 : bit * STRIPE + 6].mean() > 127) << bit for bit in range(BITS))


def with_gaps(count):
    """Times in thirtieths of a second: some frames are dropped, and later the rate halves."""
    steps = np.where(np.arange(count) < count * 2 // 3, 1, 2)
    steps[[count // 6, count // 2]] = 10, 23
    return np.cumsum(steps) - 1


def write(path, frames, times=None, codec="libx264", options=CLOSED_GROUPS, pixels="yuv420p", given="rgb24", **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=30, options=options)
        stream.pix_fmt, stream.codec_context.time_base = pixels, Fraction(1, 30)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for t, image in enumerate(frames):
            if t == 0:
                stream.height, stream.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), given)
            frame.pts = t if times is None else int(times[t])
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_numbered(path, numbers, **options):
    return write(path, map(numbered, numbers), **options)
