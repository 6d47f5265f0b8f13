"""Reads images, frame folders, videos and flow files. Frames are grey or RGB, and are decoded one at a time."""

from merbench.media.any_file import read_any
from merbench.media.arrays import ARRAY_SUFFIXES, ArrayFile
from merbench.media.files import visible
from merbench.media.flow_files import FLOW_SUFFIXES, count_flows, read_flow, read_flow_image
from merbench.media.frame_times import frame_seconds, is_cut_short
from merbench.media.images import IMAGE_SUFFIXES, clip_from_images, is_image, numbered_frames, read_image
from merbench.media.limits import MAX_CLIP_BYTES, MAX_CLIP_FRAMES, MAX_PIXELS, MAX_VIDEO_FRAMES, check_volume, whole
from merbench.media.video import VIDEO_SUFFIXES, clip_from_video
from merbench.media.video_index import VideoInfo, probe_video

__all__ = [
    "ARRAY_SUFFIXES",
    "FLOW_SUFFIXES",
    "IMAGE_SUFFIXES",
    "MAX_CLIP_BYTES",
    "MAX_CLIP_FRAMES",
    "MAX_PIXELS",
    "MAX_VIDEO_FRAMES",
    "VIDEO_SUFFIXES",
    "ArrayFile",
    "VideoInfo",
    "check_volume",
    "clip_from_images",
    "clip_from_video",
    "count_flows",
    "frame_seconds",
    "is_cut_short",
    "is_image",
    "numbered_frames",
    "probe_video",
    "read_any",
    "read_flow",
    "read_flow_image",
    "read_image",
    "visible",
    "whole",
]
