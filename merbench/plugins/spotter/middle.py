"""The baseline that looks at no frame."""

from dataclasses import dataclass
from typing import ClassVar

from merbench import Clip


@dataclass(frozen=True)
class Middle:
    baseline: ClassVar[bool] = True

    def spot(self, clip: Clip) -> int:
        return len(clip) // 2
