"""4DME's micro-expressions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import ClassVar

from merbench.plugins.dataset.databases.base import Database
from merbench.plugins.dataset.databases.events import Event, Scheme, keeping
from merbench.plugins.dataset.databases.tree import Tree
from merbench.plugins.dataset.unit_labels import UNITS_COLUMN

# In the order in which the sheet writes a pair of them.
_SINGLE = {"surprise": 29, "positive": 34, "negative": 127, "repression": 6, "others": 31}
_PAIRS = {frozenset(pair): "+".join(pair) for pair in combinations(_SINGLE, 2)}
_SWAPPED = ("S49_001_01_1", "S49_001_01_2")


@dataclass(frozen=True)
class FourDME(Database):
    """4DME's micro-expressions, from the grey camera, at 60 fps.

    40 clips have two emotions, and their label is a class such as "surprise+positive". The schemes "three-class",
    "four-class" and "five-class" for `labels` leave those out.
    """

    title = "4DME"
    participants = "4dme"
    emotions = (*_SINGLE, *_PAIRS.values())
    counts: ClassVar[Mapping[str, int]] = {"clips": 267, "subjects": 42}
    schemes: ClassVar[Mapping[str, Scheme]] = {
        "three-class": keeping(_SINGLE, "negative", "positive", "surprise"),
        "four-class": keeping(_SINGLE, "negative", "others", "positive", "surprise"),
        "five-class": keeping(_SINGLE, *sorted(_SINGLE)),
    }
    aliases: ClassVar[Mapping[str, tuple[str, ...]]] = {"clip": ("fold name",)}
    optional = (UNITS_COLUMN,)
    usual_headings = ("sub id", "fold name")
    # The sheet's column of flags has AU7 too, and CD6ME goes by that.
    corrections: ClassVar[Mapping[tuple[str, str], str]] = {("S57_002_01_1", "AU5+12"): "5+7+12"}
    filename = r"S\d+_\d+_\d+_\d+"
    subject_format = "S{:02}"
    frame_rate = 60

    def events(self, tree: Tree) -> list[Event]:
        """One for each row of the sheet in that `tree`, with the labels of two clips swapped as in CD6ME."""
        events = [replace(e, emotion=_in_order(e.emotion)) for e in super().events(tree)]
        first, second = (next((e for e in events if e.clip == clip), None) for clip in _SWAPPED)
        # A sheet that was mended already has AU12 in the second clip.
        if not first or not second or "12" not in first.units or "12" in second.units:
            return events
        note = "The sheet has the labels of two clips swapped, and they are put back as in CD6ME"
        others = {first.clip: second, second.clip: first}
        return [
            replace(e, emotion=other.emotion, units=other.units, note=note) if (other := others.get(e.clip)) else e
            for e in events
        ]

    def fits(self, event: Event, parts: list[str]) -> bool:
        """Whether a recording is no macro-expression's, given the `parts` of its path. That holds for any `event`."""
        return not any("macro" in part and "micro" not in part for part in parts[1:])


def _in_order(emotion: str) -> str:
    return _PAIRS.get(frozenset(part.strip() for part in emotion.split("+")), emotion)
