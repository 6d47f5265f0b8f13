"""MMEW's micro-expressions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from merbench.plugins.dataset.databases.base import Database
from merbench.plugins.dataset.databases.events import Event


@dataclass(frozen=True)
class MMEW(Database):
    """MMEW's micro-expressions, at 90 fps."""

    title = "MMEW"
    participants = "mmew"
    emotions = ("anger", "disgust", "fear", "happiness", "others", "repression", "sadness", "surprise")
    counts: ClassVar[Mapping[str, int]] = {"clips": 300}
    filename = r"S\d+-\d+-\d+"
    subject_format = "S{:02}"
    frame_rate = 90

    def fits(self, event: Event, parts: list[str]) -> bool:
        """Its macro-expressions have folders of the same names."""
        return not any(part.startswith("macro") for part in parts[1:])
