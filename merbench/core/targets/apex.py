"""The target of a protocol that ranks apex spotters."""

from typing import Any

from merbench.core.targets.base import MeasuredTarget


class Apex(MeasuredTarget):
    """The apex, on the scale of the clip's `times`."""

    name = "spotter"
    ranks_by = "apex_error"
    stage = "spotter"
    scored = "the spotter's output"

    def output(self, value: Any) -> float:
        return float(value.time)

    def example(self) -> float:
        return 2.0
