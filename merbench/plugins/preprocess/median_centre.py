"""Removes the motion that the whole face shares."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from merbench import Flow


@dataclass(frozen=True)
class MedianCentre:
    """Subtracts the median vector from a flow field.

    Most of a face keeps still. So the median is the head's own shift, or the zero that a flow image has lost.
    """

    consumes: ClassVar[str] = "flow"

    def process(self, flow: Flow) -> Flow:
        flow = Flow.of(flow)
        return flow.replace(field=flow.field - np.median(flow.field, axis=(0, 1)))
