"""Reads images, frame folders, videos and flow files. Frames are grey or RGB, and are decoded one at a time."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from merbench import Array, Clip, Flow, InputError, LazyFrames

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})
FLOW_SUFFIXES = frozenset({".flo", ".npy"})
MAX_PIXELS = 40_000_000
MAX_CLIP_FRAMES = 10_000
MAX_VIDEO_FRAMES = 1_000_000
MAX_CLIP_BYTES = 2**29
_FLO_MAGIC = b"PIEH"
# Skipping ahead decodes every frame on the way, so beyond this a seek to the last key frame is quicker.
_SEEK_FROM_FRAMES = 32


def visible(folder: Path) -> list[Path]:
    """A folder's content, without ``.DS_Store``, ``._*`` and the like."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith(".") and path.name != "__MACOSX")


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def read_image(path: Path) -> Array:
    """uint8 (H, W) or (H, W, 3) RGB."""
    import cv2

    # imread would accept a truncated JPEG, and fails on non-ASCII paths on Windows.
    data = np.fromfile(path, np.uint8)
    _check_header(path)
    image = cv2.imdecode(data, cv2.IMREAD_ANYCOLOR) if data.size else None
    if image is None:
        raise InputError(f"{path} is damaged, or is not an image. Copy it again from its source.")
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def _check_header(path: Path) -> None:
    """A small file can unpack to gigabytes. One whose header is damaged is reported when it fails to decode."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            width, height = image.size
    except Image.DecompressionBombError:
        raise InputError(f"{path} is past the limit of {MAX_PIXELS:,} pixels a frame. Resize it.") from None
    except (OSError, ValueError, SyntaxError):
        return
    _check_pixels(path, width, height)


def _check_pixels(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{path} is {width}×{height}, past the limit of {MAX_PIXELS:,} pixels a frame. Resize it.")


def whole(clip: Clip) -> Array:
    """All frames as one array, for a stage that can't take them one by one."""
    check_volume(clip, len(clip))
    if isinstance(clip.frames, np.ndarray):
        return np.ascontiguousarray(clip.frames)
    frames = np.empty((len(clip), *clip.frames[0].shape), clip.frames[0].dtype)
    for t, frame in enumerate(clip.frames):
        frames[t] = frame
    return frames


def check_volume(clip: Clip, frames: int, bytes_per_value: int = 1) -> None:
    """Refuse to hold that many frames of the clip's size at once, if they are too large."""
    first = clip.frames[0]
    if frames * first.size * bytes_per_value > MAX_CLIP_BYTES:
        raise InputError(
            f"{frames} frames of {first.shape[1]}×{first.shape[0]} would take more than the limit of "
            f'{MAX_CLIP_BYTES >> 20} MiB. Put "face-crop" or "resize" before this step.'
        )


def numbered_frames(folder: Path) -> dict[int, Path]:
    """A folder's images in order, by the number in their names."""
    images = [path for path in visible(folder) if is_image(path)]
    if not images:
        raise InputError(f"there are no images in {folder}")
    runs = [[int(digits) for digits in re.findall(r"\d+", path.stem)] for path in images]
    if not all(runs):
        raise InputError(f"{images[runs.index([])]} has no frame number in its name. Move it out of the folder.")
    # The frame number is the last one that varies: 006_05562.jpg, but also img12_640x480.jpg.
    place = next((i for i in range(-1, -min(map(len, runs)) - 1, -1) if len({run[i] for run in runs}) > 1), -1)
    frames: dict[int, Path] = {}
    for run, path in zip(runs, images, strict=True):
        if frames.setdefault(run[place], path) != path:
            raise InputError(
                f"{frames[run[place]].name} and {path.name} in {folder} are both frame {run[place]}. Remove one."
            )
    return dict(sorted(frames.items()))


def clip_from_images(files: Sequence[Path], numbers: Sequence[int], fps: float | None) -> Clip:
    return Clip(LazyFrames(len(files), lambda t: read_image(files[t])), fps, times=np.array(numbers))


@dataclass(frozen=True)
class VideoInfo:
    frames: int
    fps: float | None


def probe_video(path: Path) -> VideoInfo:
    """The container's figures, less any frames at the end that it counts but doesn't hold."""
    import cv2

    reader = _VideoReader(path)
    frames, fps = int(reader.capture.get(cv2.CAP_PROP_FRAME_COUNT)), reader.capture.get(cv2.CAP_PROP_FPS)
    reader.capture.set(cv2.CAP_PROP_POS_FRAMES, max(frames - 1, 0))
    if frames < 1 or not reader.capture.grab():
        reader, frames = _VideoReader(path), 0
        while frames <= MAX_VIDEO_FRAMES and reader.capture.grab():
            frames += 1
    return VideoInfo(frames, fps if fps > 0 else None)


def clip_from_video(path: Path, first: int, last: int, fps: float | None) -> Clip:
    """Frames `first` to `last`, both included, counted from 0."""
    reader = _VideoReader(path)
    return Clip(LazyFrames(last - first + 1, lambda t: reader.read(first + t)), fps, times=np.arange(first, last + 1))


def read_flow(path: Path) -> Flow:
    """A Middlebury ``.flo`` file or an (H, W, 2) ``.npy`` file. What a ``.flo`` file marks as unknown becomes NaN."""
    try:
        if path.suffix.lower() == ".npy":
            return Flow(np.load(path, allow_pickle=False).astype(np.float32))
        data = path.read_bytes()
        if not data.startswith(_FLO_MAGIC):
            raise ValueError("it doesn't start as a .flo file does")
        width, height = np.frombuffer(data, "<i4", 2, offset=4)
        field = np.frombuffer(data, "<f4", offset=12).reshape(height, width, 2)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a flow field: {error}") from None
    return Flow(np.where(np.abs(field) > 1e8, np.float32(np.nan), field))


def read_any(path: Path, form: str, onset: int | None = None, offset: int | None = None) -> Clip | Flow | Array:
    """A video or a folder of frames; or else a flow file, or an ``.npy`` file of features, if `form` says so."""
    if not path.exists():
        raise InputError("there is no such file or folder")
    if form == "features" and path.suffix.lower() == ".npy":
        try:
            return np.load(path, allow_pickle=False)
        except (ValueError, EOFError):
            raise InputError("it is not a plain array") from None
    if form == "flow" and (is_image(path) or path.suffix.lower() in FLOW_SUFFIXES):
        return read_flow_image(path) if is_image(path) else read_flow(path)
    files, video = (numbered_frames(path), None) if path.is_dir() else ({}, probe_video(path))
    numbers = range(video.frames) if video else list(files)
    kept = [n for n in numbers if (onset is None or n >= onset) and (offset is None or n <= offset)]
    if not 2 <= len(kept) <= MAX_CLIP_FRAMES:
        raise InputError(
            f"a clip needs from 2 to {MAX_CLIP_FRAMES:,} frames, not {len(kept):,}. See --onset and --offset."
        )
    return (
        clip_from_video(path, kept[0], kept[-1], video.fps)
        if video
        else clip_from_images([files[n] for n in kept], kept, None)
    )


def read_flow_image(path: Path) -> Flow:
    image = read_image(path).astype(np.float32)
    if image.ndim != 3:
        raise InputError(f"{path} is grey. A flow image has p in red, q in green and strain in blue.")
    return Flow(image[..., :2], strain=image[..., 2])


class _VideoReader:
    def __init__(self, path: Path) -> None:
        import cv2

        self.capture: Any = cv2.VideoCapture(str(path))
        if not self.capture.isOpened():
            raise InputError(f"{path} is damaged, or is not a video that OpenCV can read")
        _check_pixels(path, *(int(self.capture.get(p)) for p in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)))
        self._path = path
        self._next = 0

    def read(self, index: int) -> Array:
        import cv2

        if not 0 <= index - self._next < _SEEK_FROM_FRAMES:
            self.capture.set(cv2.CAP_PROP_POS_FRAMES, index)
            self._next = index
        for _ in range(index - self._next):
            self.capture.grab()
        self._next = index + 1
        found, frame = self.capture.read()
        if not found:
            raise InputError(f"frame {index} of {self._path} can't be decoded. The file may be cut short.")
        return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
