"""The target of a protocol that ranks flow estimators."""

import numpy as np

from merbench.core.data.clips import Flow
from merbench.core.targets.base import MeasuredTarget


class FlowField(MeasuredTarget):
    """The flow from the onset to the annotated apex, with the time that it took."""

    name = "flow"
    ranks_by = "endpoint_error"
    stage = "flow"
    unused = ("spotter",)
    scored = "the flow to the annotated apex"

    def details(self, seconds: float) -> dict[str, float]:
        return {"seconds": seconds}

    def example(self) -> Flow:
        return Flow(np.zeros((32, 28, 2), np.float32))
