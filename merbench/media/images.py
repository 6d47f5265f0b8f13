"""Reads images, and folders of numbered frames."""

import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from merbench import Array, Clip, InputError
from merbench.media.depth import in_eight_bits
from merbench.media.files import visible
from merbench.media.limits import MAX_PIXELS, check_pixels

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})
"""The endings of the files that count as images."""


def is_image(path: Path) -> bool:
    """Say whether a file has the name of an image, and is not hidden.

    Parameters
    ----------
    path : Path
        The file. It is not opened.
    """
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def read_image(path: Path) -> Array:
    """One image as uint8, (H, W) grey or (H, W, 3) RGB.

    Parameters
    ----------
    path : Path
        An image of more than 8 bits is scaled by its own values. For the frames of a clip, use `clip_from_images`.
    """
    image = read_as_stored(path)
    return in_eight_bits(1, lambda _: image, path)[0]


def read_as_stored(path: Path) -> Array:
    """The image at `path`, grey or RGB, with the type of number that the file has."""
    import cv2

    # imread would accept a truncated JPEG, and fails on non-ASCII paths on Windows.
    data = np.fromfile(path, np.uint8)
    _check_header(path)
    image = cv2.imdecode(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if data.size else None
    if image is None:
        raise InputError(f"{path} is damaged, or is not an image. Copy it again from its source.")
    if image.ndim == 2:
        return image
    # cvtColor is many times quicker than NumPy, but doesn't take every type of number.
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.dtype == np.uint8 else image[..., 2::-1].copy()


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
    check_pixels(path, width, height)


def numbered_frames(folder: Path) -> dict[int, Path]:
    """A folder's images in order, by the number in their names.

    Parameters
    ----------
    folder : Path
        A folder with an image for each frame.

    Returns
    -------
    dict
        The file of each frame number, in rising order.
    """
    images = [path for path in visible(folder) if is_image(path)]
    if not images:
        raise InputError(f"there are no images in {folder}")
    return by_frame_number(images)


def by_frame_number(paths: Iterable[Path]) -> dict[int, Path]:
    """The `paths`, which are one file for each frame, in the order of the frame number in their names."""
    files = list(paths)
    runs = [[int(digits) for digits in re.findall(r"\d+", path.stem)] for path in files]
    if not all(runs):
        raise InputError(f"{files[runs.index([])]} has no frame number in its name. Move it out of the folder.")
    # The frame number is the last one that varies: 006_05562.jpg, but also img12_640x480.jpg.
    place = next((i for i in range(-1, -min(map(len, runs)) - 1, -1) if len({run[i] for run in runs}) > 1), -1)
    frames: dict[int, Path] = {}
    for run, path in zip(runs, files, strict=True):
        if frames.setdefault(run[place], path) != path:
            raise InputError(
                f"{frames[run[place]].name} and {path.name} in {path.parent} are both frame {run[place]}. Remove one."
            )
    return dict(sorted(frames.items()))


def clip_from_images(files: Sequence[Path], numbers: Sequence[int], fps: float | None) -> Clip:
    """A clip whose frames are read when they are asked for. Frames of more than 8 bits share one scale.

    Parameters
    ----------
    files : list of Path
        The image of each frame, in order.
    numbers : list of int
        The frame number of each file. They become the clip's `times`.
    fps : float or None
        The frames in one second, if that is known.
    """
    frames = in_eight_bits(len(files), lambda t: read_as_stored(files[t]), files[0])
    return Clip(frames, fps, times=np.array(numbers))
