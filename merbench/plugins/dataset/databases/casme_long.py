"""CAS(ME)² and CAS(ME)³, whose expressions lie within long recordings."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

from merbench import InputError, Sample
from merbench.action_units import NO_UNITS
from merbench.plugins.dataset.databases.base import Database
from merbench.plugins.dataset.databases.events import (
    Event,
    Scheme,
    keeping,
    objective_schemes,
    with_objective_class,
    with_unique_names,
)
from merbench.plugins.dataset.databases.places import Place, by_their_frames
from merbench.plugins.dataset.databases.tree import Tree, subject_number
from merbench.plugins.dataset.recordings import Recordings
from merbench.plugins.dataset.unit_labels import ACTION_UNITS, UNITS_COLUMN
from merbench.tables import Record, Table, column_key, loose, name_key, read_sheets

# CAS(ME)²'s sheet counts subjects from 1 and names its videos. Its folders number both in another way.
_SUBJECTS = (15, 16, *range(19, 28), *range(29, 39), 40)
_VIDEOS = {
    "disgust1": "0101", "disgust2": "0102", "anger1": "0401", "anger2": "0402",
    "happy1": "0502", "happy2": "0503", "happy3": "0505", "happy4": "0507", "happy5": "0508",
}  # fmt: skip
_UNHEADED = ("subject", "clip", "onset", "apex", "offset", column_key(UNITS_COLUMN), "emotion", "type")
_EMOTIONS_OF_A = {"anger": 64, "disgust": 250, "fear": 86, "happy": 55, "others": 161, "sad": 57, "surprise": 187}
_THREE_CLASSES = {
    **dict.fromkeys(("anger", "disgust", "fear", "sad"), "negative"),
    "happy": "positive",
    "surprise": "surprise",
}
_THREE_COUNTS = {"negative": 457, "positive": 55, "surprise": 187}


@dataclass(frozen=True)
class CASMESquared(Database):
    """CAS(ME)², at 30 fps: its "micro" or "macro" `expressions`, or "all". It also serves interval-spotting.

    Parameters
    ----------
    expressions : "micro", "macro" or "all"
    """

    title = "CAS(ME)²"
    participants = "casme-sq"
    emotions = ("negative", "others", "positive", "surprise")
    filename = r"([a-z]+\d)_\d+"
    subject_format = "{}"
    required = ("subject", "clip", "onset", "apex", "offset", "emotion", "type")
    frame_rate = 30

    expressions: Literal["micro", "macro", "all"] = "micro"

    def published(self) -> Mapping[str, int]:
        return {} if self.labels else {"clips": {"micro": 57, "macro": 300, "all": 357}[self.expressions]}

    def videos(self) -> Iterator[Sample]:
        tree = self.tree()
        return self._videos(self.events(tree), _recordings(tree), tree)

    def read_sheet(self, path: Path, sheet_name: str = "") -> Table:
        if self.columns:
            return super().read_sheet(path)
        for sheet in read_sheets(path, encoding=self.encoding):
            for start, (_, cells) in enumerate(sheet.lines):
                at = next((i for i, cell in enumerate(cells) if re.fullmatch(self.filename, name_key(cell))), 0) - 1
                if at >= 0 and "cro-expression" in name_key("".join(cells[at + 7 : at + 8])):
                    positions = {name: at + i for i, name in enumerate(_UNHEADED)}
                    return Table([], [Record(sheet, line, cells, positions) for line, cells in sheet.lines[start:]])
        raise InputError(f"{path} has no rows such as: 1, anger1_1, 557, 572, 608, … Is that {self.title}'s sheet?")

    def events(self, tree: Tree) -> list[Event]:
        events = []
        for record in self.records(tree):
            kind, event = name_key(record.get("type"))[:5], self.event(record)
            video = _VIDEOS.get(name_key(event.clip).partition("_")[0])
            number = dict(enumerate(_SUBJECTS, 1)).get(subject_number(event.subject) or 0)
            if kind not in ("micro", "macro") or not video or not number:
                problem = f"{record.place}: its subject, video or type is none of {self.title}'s"
                events.append(replace(event, subject=f"s{number}" if number else "?", problem=problem))
            elif self.expressions in (kind, "all"):
                events.append(replace(event, subject=f"s{number}", folder=f"{number}_{video}"))
        return with_unique_names(events)

    def event(self, record: Record) -> Event:
        """The expression in a `record`. This sheet writes NULL where the coders saw no action unit."""
        event = super().event(record)
        if self.labels == ACTION_UNITS and name_key(event.units) == "null":
            return replace(event, units=NO_UNITS, note='Their action units are "NULL", and count as none')
        return event

    def recording_names(self, tree: Tree) -> dict[Path, str]:
        return super().recording_names(tree) | {path: loose(name) for path, (_, name) in _recordings(tree).items()}

    def fits(self, event: Event, parts: list[str]) -> bool:
        return _holder(parts) == subject_number(event.subject)


def _holder(parts: list[str]) -> int | None:
    """The subject whose folder holds a recording. Only outside such a folder does the start of its name count."""
    numbers = map(subject_number, (*reversed(parts[-3:-1]), parts[-1].partition("_")[0]))
    return next((number for number in numbers if number in _SUBJECTS), None)


def _recordings(tree: Tree) -> dict[Path, tuple[str, str]]:
    """The subject of each long recording, and its name without the title of the film that was shown.

    One in the folder s19 starts with 23. It is named as s19's recording of that film, unless s19 has one already.
    """
    found = {
        path: (holder, match)
        for path in tree.recordings
        if (match := re.match(r"(\d\d)_(\d{4})", tree.name(path))) and (holder := _holder(tree.parts(path)))
    }
    rightly_named = {match[0] for holder, match in found.values() if int(match[1]) == holder}
    return {
        path: (f"s{holder}", match[0] if (name := f"{holder}_{match[2]}") in rightly_named else name)
        for path, (holder, match) in found.items()
    }


@dataclass(frozen=True)
class CASME3(Database):
    """The micro-expressions of CAS(ME)³ part A, at 30 fps, from whole recordings or from a folder for each clip.

    Its schemes for `labels` are "three-class", "four-class", "seven-class", "objective" and "megc2018".
    """

    title = "CAS(ME)³"
    participants = "casme3"
    emotions = tuple(_EMOTIONS_OF_A)
    counts: ClassVar[Mapping[str, int]] = {"clips": 860, "subjects": 94}
    schemes: ClassVar[Mapping[str, Scheme]] = {
        "three-class": Scheme(_THREE_CLASSES, _THREE_COUNTS),
        "four-class": Scheme(_THREE_CLASSES | {"others": "others"}, _THREE_COUNTS | {"others": 161}),
        "seven-class": keeping(_EMOTIONS_OF_A, *_EMOTIONS_OF_A),
        **objective_schemes(),
    }
    filename = r"[a-z]"
    subject_format = "spNO.{}"
    frame_rate = 30
    first_frame = 0
    usual_headings = ("subject", "filename", "emotion")

    def event(self, record: Record) -> Event:
        event = super().event(record)
        video = f"{event.subject}_{name_key(event.clip)}"
        event = replace(
            event, clip=f"{video}_{event.span.onset if not event.problem else record.get('onset')}", folder=video
        )
        return with_objective_class(event, record) if self.labels in tuple(objective_schemes()) else event

    def recording_names(self, tree: Tree) -> dict[Path, str]:
        """The folders a, a2, a3 and so on all bear the name of their video, such as spNO.1_a."""
        return {path: _video_and_count(tree.parts(path))[0] for path in tree.recordings}

    def locate(self, events: list[Event], tree: Tree, recordings: Recordings) -> tuple[list[Place], str]:
        """In a release with folders such as a2, each folder holds one clip, and its frames say which."""
        places, note = super().locate(events, tree, recordings)
        counts = {path: _video_and_count(tree.parts(path))[1] for place in places for path in place.paths}
        if max(counts.values(), default=1) == 1:
            return places, note
        by_video = defaultdict(list)
        for i, event in enumerate(events):
            if not places[i].is_own:
                by_video[event.folder].append(i)
        for rows in by_video.values():
            folders = {path: counts[path] for path in places[rows[0]].paths}
            for i, place in zip(
                rows, by_their_frames([events[i].span for i in rows], folders, recordings), strict=True
            ):
                places[i] = place
        return places, note


def _video_and_count(parts: list[str]) -> tuple[str, int]:
    """The loose name of the video at a path, and which of that video's clips the folder's name says it is."""
    names = parts[:-1] if parts[-1] == "color" and len(parts) > 1 else parts
    if re.fullmatch(r"[a-z]\d*", names[-1]) and len(names) > 1:
        # A video file may lie in a folder of its own name.
        names = [f"{names[-3] if names[-2:-1] == names[-1:] and len(names) > 2 else names[-2]}_{names[-1]}"]
    match = re.fullmatch(r"(.+_[a-z])(\d+)", names[-1])
    return (match[1], int(match[2])) if match else (names[-1], 1)
