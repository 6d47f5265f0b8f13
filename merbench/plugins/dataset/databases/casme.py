"""CASME and CASME II."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from merbench import InputError
from merbench.plugins.dataset.databases.base import Database
from merbench.plugins.dataset.databases.events import Event, Scheme, objective_schemes, with_objective_class
from merbench.plugins.dataset.databases.tree import Tree, subject_number, subject_of
from merbench.tables import Table, loose, read_table

_OTHER_TWO = {"happiness": "positive", "surprise": "surprise"}
_DISGUST_AND_REPRESSION = {"disgust": "negative", "repression": "negative", **_OTHER_TWO}
# The 2019 sheet calls these surprise. The published schemes go by the 2014 sheet, whichever the user has.
_SAD_IN_2014 = {loose(f"sub24/{clip}") for clip in ("EP07_01", "EP07_04f", "EP10_03")}


@dataclass(frozen=True)
class CASME(Database):
    """The first CASME, at 60 fps. The apex is ApexF1."""

    title = "CASME"
    participants = "casme"
    emotions: ClassVar[tuple[str, ...]] = (
        "amusement", "comtempt", "contempt", "disgust", "fear", "happiness", "repression",
        "sadness", "surprise", "tense",
    )  # fmt: skip
    counts: ClassVar[Mapping[str, int]] = {"clips": 195}
    usual_headings: ClassVar[tuple[str, ...]] = ("subject", "filename", "onsetf")
    filename = r"EP\d+.*"
    subject_format = "sub{:02}"
    frame_rate = 60

    def fits(self, event: Event, parts: list[str]) -> bool:
        """A clip's name is unique only within its subject."""
        return subject_of(parts[-3:-1]) == subject_number(event.subject)


@dataclass(frozen=True)
class CASME2(CASME):
    """CASME II, at 200 fps, with the sheet of 2014 or 2019.

    Its schemes for `labels` are "megc2019", "zhang", "cdmer", "five-class", "objective" and "megc2018".

    Parameters
    ----------
    objective_sheet : Path, optional
        The sheet of objective classes, which the schemes "objective" and "megc2018" read. By default it is found in
        `path`.
    """

    title = "CASME II"
    participants = "casme2"
    emotions = ("disgust", "fear", "happiness", "others", "repression", "sadness", "surprise")
    counts: ClassVar[Mapping[str, int]] = {"clips": 255, "subjects": 26}
    schemes: ClassVar[Mapping[str, Scheme]] = {
        "megc2019": Scheme(
            _DISGUST_AND_REPRESSION,
            {"negative": 88, "positive": 32, "surprise": 25},
            subjects=24,
            without=("sub04/EP12_01f", "sub05/EP09_05f"),
        ),
        "zhang": Scheme(_DISGUST_AND_REPRESSION, {"negative": 91, "positive": 32, "surprise": 25}),
        "cdmer": Scheme(
            dict.fromkeys(("disgust", "sadness", "fear"), "negative") | _OTHER_TWO,
            {"negative": 73, "positive": 32, "surprise": 25},
        ),
        "five-class": Scheme(
            {name: name for name in ("disgust", "happiness", "others", "repression", "surprise")},
            {"disgust": 63, "happiness": 32, "others": 99, "repression": 27, "surprise": 25},
        ),
        **objective_schemes(),
    }
    usual_headings = ("subject", "filename", "onset frame", "estimated emotion")
    frame_rate = 200

    objective_sheet: Path | None = None

    def events(self, tree: Tree) -> list[Event]:
        events = super().events(tree)
        if not isinstance(self.labels, str) or self.labels not in self.schemes:
            return events
        if self.labels in objective_schemes():
            return self._objective(events, tree)
        return [replace(e, emotion="sadness") if loose(f"{e.subject}/{e.clip}") in _SAD_IN_2014 else e for e in events]

    def _objective(self, events: list[Event], tree: Tree) -> list[Event]:
        def read(path: Path) -> Table:
            table = read_table(path, ("subject", "clip", "objective class"), optional=["onset"], encoding=self.encoding)
            if table.has("onset") and path != self.objective_sheet:
                raise InputError(f"{path} has classes of its own, which differ from the published ones in many clips")
            return table

        what = "CASME II's sheet of objective classes"
        table = read(self.objective_sheet) if self.objective_sheet else tree.only_sheet(read, what, "objective_sheet")
        rows = {loose(f"{event.subject}/{event.clip}"): event.record for event in map(self.event, table.records)}
        return [with_objective_class(event, rows.get(loose(f"{event.subject}/{event.clip}"))) for event in events]
