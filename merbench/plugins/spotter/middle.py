"""The baseline that looks at no frame."""

from dataclasses import dataclass
from typing import ClassVar

from merbench import Clip


@dataclass(frozen=True)
class Middle:
    """Takes the middle frame as the apex, without looking at any frame. It is the baseline for apex spotters."""

    baseline: ClassVar[bool] = True

    def spot(self, clip: Clip) -> int:
        return len(clip) // 2
