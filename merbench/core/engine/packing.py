"""A clip's results as the plain arrays that the cache holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from merbench.core.cache.store import Stored
from merbench.core.data.clips import Array, Flow
from merbench.core.data.intervals import as_json, from_json
from merbench.core.engine.nodes.per_clip import ApexFrame
from merbench.core.engine.videos import Spotted, Stretch, Video

_FLOW_PARTS = ("field", "strain", "landmarks", "mask")


def pack(value: ApexFrame | Flow | Sequence[Flow] | Array | Video | Spotted, seconds: float) -> dict[str, Array]:
    """`seconds` is the time that the flow behind it took."""
    if isinstance(value, np.ndarray):
        arrays = {"features": value}
    elif isinstance(value, ApexFrame):
        arrays = {"apex": np.array(value.frame), "time": np.array(value.time)}
    elif isinstance(value, Spotted):
        arrays = {"intervals": np.array(as_json(value.intervals)), "fps": np.array(value.fps or 0)}
    elif isinstance(value, Video):
        arrays = _video_parts(value)
    elif isinstance(value, Flow):
        arrays = _parts(value, "")
    else:
        arrays = {name: array for t, flow in enumerate(value) for name, array in _parts(flow, f"{t} ").items()}
        arrays["length"] = np.array(len(value))
    return arrays | {"seconds": np.array(seconds)}


def unpack(stored: Stored) -> Any:
    """Undo `pack`."""
    arrays = stored.arrays
    if "features" in arrays:
        return arrays["features"]
    if "apex" in arrays:
        return ApexFrame(int(arrays["apex"]), float(arrays["time"]))
    if "intervals" in arrays:
        return Spotted(tuple(from_json(str(arrays["intervals"]))), float(arrays["fps"]) or None)
    if "stretches" in arrays:
        return Video(tuple(_stretch(arrays, i) for i in range(int(arrays["stretches"]))), float(arrays["fps"]) or None)

    def flow(prefix: str) -> Flow:
        return Flow(**{part: arrays[prefix + part] for part in _FLOW_PARTS if prefix + part in arrays})

    return [flow(f"{t} ") for t in range(int(arrays["length"]))] if "length" in arrays else flow("")


def _parts(flow: Flow, prefix: str) -> dict[str, Array]:
    return {prefix + part: np.asarray(array) for part in _FLOW_PARTS if (array := vars(flow)[part]) is not None}


def _video_parts(video: Video) -> dict[str, Array]:
    arrays = {"stretches": np.array(len(video.stretches)), "fps": np.array(video.fps or 0)}
    for i, stretch in enumerate(video.stretches):
        if isinstance(stretch.content, dict):
            arrays |= {f"{i} named {name}": array for name, array in stretch.content.items()}
        else:
            arrays[f"{i} content"] = np.asarray(stretch.content)
        if stretch.times is not None:
            arrays[f"{i} times"] = stretch.times
    return arrays


def _stretch(arrays: dict[str, Array], i: int) -> Stretch:
    named = {key.removeprefix(f"{i} named "): array for key, array in arrays.items() if key.startswith(f"{i} named ")}
    return Stretch(arrays.get(f"{i} content", named), arrays.get(f"{i} times"))
