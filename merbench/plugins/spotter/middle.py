"""The baseline that looks at no frame."""

from dataclasses import dataclass

from merbench import Clip


@dataclass(frozen=True)
class Middle:
    def spot(self, clip: Clip) -> int:
        return len(clip) // 2
