"""A clip's results as the plain arrays that the cache holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from merbench.core.cache.store import Stored
from merbench.core.data.clips import Array, Flow
from merbench.core.engine.nodes.per_clip import ApexFrame

_FLOW_PARTS = ("field", "strain", "landmarks", "mask")


def pack(value: ApexFrame | Flow | Sequence[Flow] | Array, seconds: float) -> dict[str, Array]:
    """`seconds` is the time that the flow behind it took."""
    if isinstance(value, np.ndarray):
        arrays = {"features": value}
    elif isinstance(value, ApexFrame):
        arrays = {"apex": np.array(value.frame), "time": np.array(value.time)}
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

    def flow(prefix: str) -> Flow:
        return Flow(**{part: arrays[prefix + part] for part in _FLOW_PARTS if prefix + part in arrays})

    return [flow(f"{t} ") for t in range(int(arrays["length"]))] if "length" in arrays else flow("")


def _parts(flow: Flow, prefix: str) -> dict[str, Array]:
    return {prefix + part: np.asarray(array) for part in _FLOW_PARTS if (array := vars(flow)[part]) is not None}
