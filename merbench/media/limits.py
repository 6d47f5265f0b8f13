"""How large a frame, a clip and a video may be."""

from pathlib import Path

import numpy as np

from merbench import Array, Clip, InputError

MAX_PIXELS = 40_000_000
"""The most pixels that one frame may have."""
MAX_CLIP_FRAMES = 10_000
"""The most frames that a clip may have."""
MAX_VIDEO_FRAMES = 1_000_000
"""The most frames that a long video may have."""
MAX_CLIP_BYTES = 2**29
"""The most bytes of a clip's frames that a stage may hold at once."""


def check_pixels(path: Path, width: int, height: int) -> None:
    """Refuse the file at `path` if its frames, of `width` × `height` pixels, are too large."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{path} is {width}×{height}, past the limit of {MAX_PIXELS:,} pixels a frame. Resize it.")


def whole(clip: Clip) -> Array:
    """All frames as one array, for a stage that can't take them one by one.

    Parameters
    ----------
    clip : Clip
        A clip that is too large to hold in memory is refused.

    Returns
    -------
    (T, H, W) or (T, H, W, 3) array
        The frames.
    """
    check_volume(clip, len(clip))
    if isinstance(clip.frames, np.ndarray):
        return np.ascontiguousarray(clip.frames)
    frames = np.empty((len(clip), *clip.frames[0].shape), clip.frames[0].dtype)
    for t, frame in enumerate(clip.frames):
        frames[t] = frame
    return frames


def check_volume(clip: Clip, frames: int, bytes_per_value: int = 1) -> None:
    """Refuse to hold many frames at once, if they are too large.

    Parameters
    ----------
    clip : Clip
        Gives the size of a frame.
    frames : int
        How many would be held.
    bytes_per_value : int
        For example 4, if they would be held as float32.
    """
    first = clip.frames[0]
    if frames * first.size * bytes_per_value > MAX_CLIP_BYTES:
        raise InputError(
            f"{frames} frames of {first.shape[1]}×{first.shape[0]} would take more than the limit of "
            f'{MAX_CLIP_BYTES >> 20} MiB. Put "face-crop" or "resize" before this step.'
        )
