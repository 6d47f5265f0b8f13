"""CAS(ME)² and CAS(ME)³, whose expressions lie within long recordings."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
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
    with_emotions_of,
    with_objective_class,
    with_unique_names,
)
from merbench.plugins.dataset.databases.long_videos import only_clips
from merbench.plugins.dataset.databases.places import Place, by_their_frames
from merbench.plugins.dataset.databases.tree import Tree, subject_number
from merbench.plugins.dataset.recordings import Recordings
from merbench.plugins.dataset.unit_labels import ACTION_UNITS, UNITS_COLUMN
from merbench.tables import Record, Table, column_key, kind_named, loose, name_key, read_sheets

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
_TYPED = ("subject", "clip", "onset", "apex", "offset", "type")
# Three rows of the sheet of micro-expressions are impossible. The sheet of all expressions has these frames for them.
_MENDED = {"spNO.216_d_3647": (2647, 2694), "spNO.40_e_1812": (1812, 1845), "spNO.40_e_2327": (2327, 2403)}


@dataclass(frozen=True)
class CASMESquared(Database):
    """CAS(ME)², at 30 fps, as clips or as long videos.

    Its scheme for `labels` is "three-class", which leaves out "others".

    Parameters
    ----------
    expressions : "micro", "macro" or "all"
        The kind of expression to take from the sheet.
    """

    title = "CAS(ME)²"
    participants = "casme-sq"
    emotions = ("negative", "others", "positive", "surprise")
    schemes: ClassVar[Mapping[str, Scheme]] = {
        "three-class": Scheme({name: name for name in ("negative", "positive", "surprise")}, {})
    }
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
                events.append(replace(event, subject=f"s{number}", kind=kind, folder=f"{number}_{video}"))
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

    Its schemes for `labels` are "three-class", "four-class", "seven-class", "objective" and "megc2018". Spotting
    needs the whole recordings, and can take the macro-expressions too. Those have no emotions.

    Parameters
    ----------
    expressions : "micro", "macro" or "all"
        The events of the long videos. For "macro" and "all", `sheet` is the one with the column "Expression type".
    emotion_sheet : Path, optional
        In that case, the sheet of the micro-expressions' emotions. By default it is used if it lies in `path`.
    skip_events : bool
        Keep a long video without its impossible events, such as one that ends past the last frame.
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
    optional = ("objective class", "type")

    _: KW_ONLY
    expressions: Literal["micro", "macro", "all"] = "micro"
    emotion_sheet: Path | None = None
    skip_events: bool = False

    def samples(self) -> list[Sample]:
        """A clip for each micro-expression."""
        if self.expressions != "micro":
            raise InputError(
                f"expressions: the macro-expressions of {self.title} have no emotions, and serve only for spotting. "
                'Remove this option, or set protocol = "interval-spotting".'
            )
        return super().samples()

    def videos(self) -> Iterator[Sample]:
        """Each whole recording of part A, also one without any event."""
        tree = self.tree()
        found = self._whole_recordings(tree)
        events = self._micro_events(tree) if self.expressions == "micro" else self._typed_events(tree)
        # A row without a kind is kept, so that its problem is named.
        return self._videos([e for e in events if self.expressions in (e.kind, "all") or not e.kind], found, tree)

    @property
    def _skips_events(self) -> bool:
        return self.skip_events

    def _whole_recordings(self, tree: Tree) -> dict[Path, tuple[str, str]]:
        found = {}
        for path in tree.recordings:
            name, count = _video_and_count(parts := tree.parts(path))
            # Part B has no annotations, so its videos would seem to have no events.
            in_part_b = any(re.fullmatch(r"part[\W_]*b", part) for part in parts)
            if (match := re.fullmatch(r"spno\.(\d+)_([a-z])", name)) and not in_part_b:
                if count > 1:
                    raise InputError(only_clips(self.title, path, "spNO.1/a/color"))
                found[path] = (subject := self.subject_format.format(match[1]), f"{subject}_{match[2]}")
        if not found:
            raise InputError(only_clips(self.title, self.path, "spNO.1/a/color"))
        return found

    def _micro_events(self, tree: Tree) -> list[Event]:
        """Read the sheet of micro-expressions or, if there is none, that of all expressions."""
        try:
            return [_mended(self._typed(record)) for record in self.records(tree)]
        except InputError:
            with suppress(InputError):
                return self._typed_events(tree)
            raise

    def _typed_events(self, tree: Tree) -> list[Event]:
        """Read the sheet of all expressions, and add the emotions from the other one."""
        read = partial(self.read_columns, required=_TYPED)
        try:
            table = read(self.sheet) if self.sheet else tree.only_sheet(read, "the sheet of all expressions", "sheet")
        except InputError as error:
            raise InputError(
                f'expressions = "{self.expressions}" needs the sheet with the column "Expression type", such as '
                f"CAS(ME)3_part_A_v2.xls: {error}"
            ) from None
        events = list(map(self._typed, table.records))
        if self.expressions == "macro" or self.labels == ACTION_UNITS or any(event.emotion for event in events):
            return events
        return self._with_emotions(events, tree)

    def _with_emotions(self, events: list[Event], tree: Tree) -> list[Event]:
        read = replace(self, columns=None).read_sheet
        if self.emotion_sheet:
            table = read(self.emotion_sheet)
        else:
            try:
                table = tree.only_sheet(read, "the sheet of emotions", "emotion_sheet", self.usual_headings)
            except InputError:
                if self.labels:
                    raise
                return events
        return with_emotions_of(events, (_mended(self.event(record)) for record in table.records))

    def _typed(self, record: Record) -> Event:
        event = self.event(record)
        if "type" not in record.positions:
            return event
        problem = f'{record.place}: its type is "{record.get("type")}", which is neither micro nor macro'
        kind = kind_named(record.get("type"))
        return replace(event, kind=kind, problem=event.problem if kind else problem)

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


def _mended(event: Event) -> Event:
    if event.clip not in _MENDED or (event.span.offset or 0) > (event.span.onset or 0):
        return event
    onset, offset = _MENDED[event.clip]
    note = "An impossible event has the onset and offset that the sheet of all expressions gives it"
    return replace(
        event, clip=f"{event.folder}_{onset}", span=replace(event.span, onset=onset, offset=offset), note=note
    )


def _video_and_count(parts: list[str]) -> tuple[str, int]:
    """The loose name of the video at a path, and which of that video's clips the folder's name says it is."""
    names = parts[:-1] if parts[-1] == "color" and len(parts) > 1 else parts
    if re.fullmatch(r"[a-z]\d*", names[-1]) and len(names) > 1:
        # A video file may lie in a folder of its own name.
        names = [f"{names[-3] if names[-2:-1] == names[-1:] and len(names) > 2 else names[-2]}_{names[-1]}"]
    match = re.fullmatch(r"(.+_[a-z])(\d+)", names[-1])
    return (match[1], int(match[2])) if match else (names[-1], 1)
