"""DFME, and the three parts of it that the CCAC 2024 challenge used."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

from merbench import InputError
from merbench.plugins.dataset.databases.base import Database
from merbench.plugins.dataset.databases.events import Event, Scheme
from merbench.plugins.dataset.databases.tree import Tree
from merbench.plugins.dataset.unit_labels import ACTION_UNITS
from merbench.tables import Record, name_key

_EMOTIONS = ("anger", "contempt", "disgust", "fear", "happiness", "sadness", "surprise")
_CODES = {str(code): name for code, name in enumerate(_EMOTIONS)}
_COUNTS = {None: (7526, 656), "train": (1856, 176), "test-a": (474, 42), "test-b": (299, 41)}
# How the name of a file or a folder says which part it is of, as in dfme_testA or test_data_B.
_NAMES = {"train": r"train", **{f"test-{x}": rf"test[\W_]*((data|set)[\W_]*)?{x}(?![a-z])" for x in "ab"}}


@dataclass(frozen=True)
class DFME(Database):
    """DFME, at 200, 300 or 500 fps. Its scheme "seven-class" for `labels` is the same as none.

    For the published split, write one table for `part` = "train" and one for "test-a" or "test-b", and name the second
    under `test` in the protocol "holdout".

    Parameters
    ----------
    part : "train", "test-a" or "test-b", optional
        Takes the sheet that is named after that part, or lies in its folder. By default there must be only one sheet.
    """

    title = "DFME"
    participants = "dfme"
    emotions = _EMOTIONS
    schemes: ClassVar[Mapping[str, Scheme]] = {"seven-class": Scheme({name: name for name in _EMOTIONS}, {})}
    required = ("clip", "onset", "apex", "offset")
    optional = ("emotion", "fps")
    # The test parts were first released without their labels.
    usual_headings = ("emotion",)
    filename = r"sub\d+_\d+"
    subject_format = "sub{:04}"
    first_frame = 0

    part: Literal["train", "test-a", "test-b"] | None = None

    @property
    def source(self) -> str:
        """Each part is a set of clips of its own."""
        return f"dfme-{self.part}" if self.part else "dfme"

    def published(self) -> Mapping[str, int]:
        """The clips and subjects of the `part`."""
        clips, subjects = _COUNTS[self.part]
        return {} if isinstance(self.labels, dict) else {"clips": clips, "subjects": subjects}

    def tree(self) -> Tree:
        """What lies under `path`, without the tables of other parts."""
        tree = super().tree()
        if self.part and not self.sheet:
            tree.tables = [table for table in tree.tables if _part_of(table, self.path) == self.part]
            if not tree.tables:
                raise InputError(
                    f'no table under {self.path} is named after "{self.part}". Name it with sheet = "...".'
                )
        return tree

    def events(self, tree: Tree) -> list[Event]:
        """One for each row of the sheet in that `tree`."""
        records = self.records(tree)
        events = [self.event(record) for record in records]
        if self.labels == ACTION_UNITS or "emotion" in records[0].positions:
            return events
        problem = (
            f"{records[0].sheet.path} lists {len(records):,} clips, and no emotions. DFME's authors give out the "
            'labelled sheets of the test parts. Name one with sheet = "...".'
        )
        return [replace(event, problem=problem) for event in events]

    def event(self, record: Record) -> Event:
        """The expression in a `record`, whose emotion may be a number from 0 to 6."""
        event = super().event(record)
        own = set(map(name_key, self.labels)) if isinstance(self.labels, dict) else set()
        if event.emotion not in _CODES or event.emotion in own or self.labels == ACTION_UNITS:
            return event
        note = f"The classes 0 to 6 are taken to be {', '.join(_EMOTIONS)}"
        return replace(event, emotion=_CODES[event.emotion], note=note)

    def subject_in(self, record: Record) -> str:
        """The start of the clip's name in a `record`, as in sub0003_01."""
        return record.get("clip").partition("_")[0]

    def fps_of(self, event: Event) -> float | None:
        """The frame rate of an `event`, if the sheet has one."""
        if not event.record or not event.record.known("fps"):
            return None
        if not 0 < (fps := event.record.number("fps")) < 1e6:
            raise InputError(f"fps is {fps}. It must be above 0.")
        return fps


def _part_of(table: Path, root: Path) -> str | None:
    """The part that the file's name, or else the nearest folder, names alone."""
    for name in reversed((root.name, *table.relative_to(root).parts)):
        if len(parts := [part for part, pattern in _NAMES.items() if re.search(pattern, name_key(name))]) == 1:
            return parts[0]
    return None
