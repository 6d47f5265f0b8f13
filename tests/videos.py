"""Writes videos whose frames show their own number, as stripes for its bits, and composes recordings of a face."""

from fractions import Fraction

import av
import cv2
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


def hand_held(count, start=(160, 120), shake=4.0):
    """A place for each frame of `filmed`: around `start`, swaying by `shake` pixels, with a little zoom and tilt."""
    t = np.arange(count)
    x, y = start[0] + shake * np.sin(t / 7), start[1] + shake * (np.sin(t / 11) + np.sin(t / 2.3) / 6)
    return np.column_stack([x, y, 1 + shake * np.sin(t / 29) / 100, shake * np.sin(t / 17) / 200])


def filmed(faces, places, size=(240, 320), scene=0, noise=1.0):
    """Yields RGB frames of that `size`: each of the `faces` on a wall that moves with it. None gives the wall alone.

    A place is (x, y, zoom, tilt in radians) of the face's middle, and each `scene` has another wall. For a cut, chain
    two calls with other places or scenes. The cascade finds most drawn faces of 170 × 140 pixels.
    """
    rng = np.random.default_rng(scene)
    wall = cv2.resize(rng.uniform(50, 130, (24, 24, 3)).astype(np.float32), (512, 512), interpolation=cv2.INTER_CUBIC)
    grain = noise * rng.standard_normal((size[0] + 64, size[1] + 64, 1), np.float32)
    for face, (x, y, zoom, tilt) in zip(faces, places, strict=True):
        world = wall.copy()
        if face is not None:
            top, left = 256 - face.shape[0] // 2, 256 - face.shape[1] // 2
            world[top : top + face.shape[0], left : left + face.shape[1]] = np.atleast_3d(face)
        matrix = cv2.getRotationMatrix2D((255.5, 255.5), -np.degrees(tilt), zoom)
        matrix[:, 2] += x - 255.5, y - 255.5
        frame = cv2.warpAffine(world, matrix, size[::-1], borderMode=cv2.BORDER_REFLECT)
        row, column = rng.integers(64, size=2)
        yield cv2.convertScaleAbs(np.maximum(frame + grain[row : row + size[0], column : column + size[1]], 0))
