"""Reads whatever is given to a saved model."""

from pathlib import Path

import numpy as np

from merbench import Array, Clip, Flow, InputError, Lazy
from merbench.media.arrays import ARRAY_SUFFIXES, ArrayFile
from merbench.media.flow_files import FLOW_SUFFIXES, read_flow, read_flow_image
from merbench.media.images import clip_from_images, is_image, numbered_frames
from merbench.media.limits import MAX_CLIP_FRAMES, MAX_VIDEO_FRAMES
from merbench.media.video import clip_from_video
from merbench.media.video_index import probe_video


def read_any(
    path: Path,
    form: str,
    onset: int | None = None,
    offset: int | None = None,
    *,
    long: bool = False,
    landmarks: Path | None = None,
) -> Clip | Flow | Array:
    """Read the content of one clip from any kind of file that a saved model can be given.

    Parameters
    ----------
    path : Path
        A video or a folder of frames. Or else a flow file, or a file with one array of features, if `form` says so.
    form : "clip", "flow" or "features"
        What the model was trained on. With "flow" or "features", a file of that kind is read as one.
    onset, offset : int, optional
        The first and the last frame to use.
    long : bool
        It may be a whole recording.
    landmarks : Path, optional
        A file with the points of the first frame that is used, or of each frame of the clip or of the whole video.
    """
    from merbench.landmark_files import with_landmarks
    from merbench.landmark_frames import FrameSource

    if not path.exists():
        raise InputError("there is no such file or folder")
    if form == "features" and path.suffix.lower() in ARRAY_SUFFIXES:
        return _features(ArrayFile(path))
    if form == "flow" and (is_image(path) or path.suffix.lower() in FLOW_SUFFIXES):
        return read_flow_image(path) if is_image(path) else read_flow(path)
    files, video = (numbered_frames(path), None) if path.is_dir() else ({}, probe_video(path))
    numbers = range(video.frames) if video else list(files)
    kept = [n for n in numbers if (onset is None or n >= onset) and (offset is None or n <= offset)]
    if not 2 <= len(kept) <= (limit := MAX_VIDEO_FRAMES if long else MAX_CLIP_FRAMES):
        recording = ", or add --spot for a whole recording" * (len(kept) > limit and not long)
        raise InputError(
            f"a clip needs from 2 to {limit:,} frames, not {len(kept):,}. See --onset and --offset{recording}."
        )
    clip = (
        clip_from_video(path, kept[0], kept[-1], video.fps, video)
        if video
        else clip_from_images([files[n] for n in kept], kept, None)
    )
    if landmarks is None:
        return clip
    return with_landmarks(Lazy("clip", lambda: clip), landmarks, FrameSource.of(numbers, kept, files))


def _features(file: ArrayFile) -> Array:
    if len(file.keys) != 1:
        raise InputError(f"it must hold one array, and it has: {', '.join(file.keys)}")
    features = np.array(file.get(file.keys[0]))
    # MATLAB has no vectors, only matrices of one row or one column.
    return features.ravel() if file.path.suffix.lower() == ".mat" and features.size in features.shape else features
