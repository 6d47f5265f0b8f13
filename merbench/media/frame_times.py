"""When each frame of a video is shown. A phone lowers its frame rate in poor light, so counting frames won't do."""

from pathlib import Path

import numpy as np

from merbench import Array
from merbench.media.video_index import open_video, packets_of, probe_video, video_errors

# A whole file's last frame may be shown for a while.
_SLACK_SECONDS = 1


def frame_seconds(path: Path) -> Array | None:
    """Give the seconds from the first frame to each frame, or None if the file doesn't have a time for each.

    Parameters
    ----------
    path : Path
        A video.
    """
    frames = probe_video(path).frames
    with video_errors(f"{path} is damaged"), open_video(path) as container:
        unit = container.streams.video[0].time_base
        times = [packet.pts for packet in packets_of(container) if not packet.is_discard]
    if not unit or None in times or len(set(times)) != frames:
        return None
    return (np.unique(times) - min(times)) * float(unit)


def is_cut_short(path: Path) -> bool:
    """Say whether a video ends before its own header says, as one does whose copying was interrupted.

    Parameters
    ----------
    path : Path
        The video file.
    """
    with video_errors(f"{path} is damaged"), open_video(path) as container:
        stream, end, packet = container.streams.video[0], 0, None
        for packet in packets_of(container):
            end = max(end, (packet.pts or 0) + (packet.duration or 0) - (stream.start_time or 0))
        missing = (stream.duration - end) * stream.time_base if stream.duration and end else 0
        return bool(packet and packet.is_corrupt) or missing > _SLACK_SECONDS
