"""CAS(ME)² and CAS(ME)³, whose expressions lie within long recordings."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

from merbench import InputError, Sample
from merbench.plugins.dataset.databases.base import (
    Database,
    Event,
    Scheme,
    objective_schemes,
    with_objective_class,
    with_unique_names,
)
from merbench.plugins.dataset.databases.tree import Tree
from merbench.tables import Record, read_sheets

# CAS(ME)²'s sheet counts subjects from 1 and names its videos. Its folders number both in another way.
_SUBJECTS = (15, 16, *range(19, 28), *range(29, 39), 40)
_VIDEOS = {
    "disgust1": "0101", "disgust2": "0102", "anger1": "0401", "anger2": "0402",
    "happy1": "0502", "happy2": "0503", "happy3": "0505", "happy4": "0507", "happy5": "0508",
}  # fmt: skip
_UNHEADED = ("subject", "filename", "onset", "apex", "offset", "units", "emotion", "type")


@dataclass(frozen=True)
class CASMESquared(Database):
    """CAS(ME)², at 30 fps: its "micro" or "macro" `expressions`, or "all". It also serves interval-spotting.

    `path` is the unpacked folder, in which the `sheet` is found unless you name it. Where raw and cropped frames are
    both there, `cropped` chooses. `landmarks` is a folder of files named SUBJECT/CLIP. `labels` is a mapping of your
    own.
    """

    title = "CAS(ME)²"
    people = "casme-sq"
    emotions = ("negative", "others", "positive", "surprise")
    filename = r"([a-z]+\d)_\d+"
    subject_format = "{}"
    frame_rate = 30

    expressions: Literal["micro", "macro", "all"] = "micro"

    def published(self) -> Mapping[str, int]:
        return {} if self.labels else {"clips": {"micro": 57, "macro": 300, "all": 357}[self.expressions]}

    def videos(self) -> Iterator[Sample]:
        tree = Tree(self.path)
        found = (re.match(r"(\d\d)_\d{4}", folder.name) for folder in tree.folders)
        return self._videos(self.events(tree), [(f"s{match[1]}", match[0]) for match in found if match], tree)

    def read_sheet(self, path: Path, sheet_name: str = "") -> list[Record]:
        for sheet in read_sheets(path):
            for start, (_, cells) in enumerate(sheet.lines):
                at = next((i for i, cell in enumerate(cells) if re.fullmatch(self.filename, cell.lower())), 0) - 1
                if at >= 0 and "cro-expression" in "".join(cells[at + 7 : at + 8]).lower():
                    positions = {name: at + i for i, name in enumerate(_UNHEADED)}
                    return [Record(sheet, line, cells, positions) for line, cells in sheet.lines[start:]]
        raise InputError(f"{path} has no rows such as: 1, anger1_1, 557, 572, 608, … Is that {self.title}'s sheet?")

    def events(self, tree: Tree) -> list[Event]:
        events = []
        for record in self.records(tree):
            kind, event = record.get("type").lower()[:5], self.event(record)
            video = _VIDEOS.get(event.clip.lower().partition("_")[0])
            if kind not in ("micro", "macro") or not video or not 1 <= int(event.subject) <= len(_SUBJECTS):
                raise record.error(f"its subject, video or type is none of {self.title}'s")
            number = _SUBJECTS[int(event.subject) - 1]
            if self.expressions in (kind, "all"):
                events.append(replace(event, subject=f"s{number}", folder=f"{number}_{video}"))
        return with_unique_names(events)

    def folder_name(self, parts: list[str]) -> str:
        """A recording's folder goes on with the title of the film that was shown."""
        return match[0] if (match := re.match(r"\d\d_\d{3}", parts[-1])) else parts[-1]

    def fits(self, event: Event, parts: list[str]) -> bool:
        return any(part.removeprefix("s").partition("_")[0] == event.subject[1:] for part in parts[-2:])


@dataclass(frozen=True)
class CASME3(Database):
    """The micro-expressions of CAS(ME)³ part A, at 30 fps, from whole recordings or from a folder for each clip.

    `path` is the unpacked folder, in which the `sheet` is found unless you name it. Where raw and cropped frames are
    both there, `cropped` chooses. `landmarks` is a folder of files named SUBJECT/CLIP. `labels` is a mapping of your
    own, or "objective" or "megc2018".
    """

    title = "CAS(ME)³"
    people = "casme3"
    emotions = ("anger", "disgust", "fear", "happy", "others", "sad", "surprise")
    counts: ClassVar[Mapping[str, int]] = {"clips": 860, "subjects": 94}
    schemes: ClassVar[Mapping[str, Scheme]] = objective_schemes()
    filename = r"[a-z]"
    subject_format = "spNO.{}"
    frame_rate = 30

    def event(self, record: Record) -> Event:
        event = super().event(record)
        video = f"{event.subject}_{event.clip.lower()}"
        event = replace(
            event, clip=f"{video}_{event.span.onset if not event.problem else record.get('onset')}", folder=video
        )
        return with_objective_class(event, record) if isinstance(self.labels, str) else event

    def folder_name(self, parts: list[str]) -> str:
        names = parts[:-1] if parts[-1] == "color" else parts
        return "_".join(names[-2:]) if len(names[-1]) == 1 else names[-1]
