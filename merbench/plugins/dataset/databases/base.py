"""What the readers share: from a sheet's rows to samples, with every problem kept beside its clip."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from merbench import InputError, Sample
from merbench.media import MAX_CLIP_FRAMES, MAX_VIDEO_FRAMES
from merbench.plugins.dataset.columns import known
from merbench.plugins.dataset.databases.tree import LandmarkFolder, Tree
from merbench.plugins.dataset.labels import LabelMap, relabelled
from merbench.plugins.dataset.recordings import Recordings, Span, unusable, with_note
from merbench.tables import Record, loose, read_table

ROMAN = ("I", "II", "III", "IV", "V", "VI", "VII")
COLUMNS = {
    "onset": ("onset frame", "onsetf"),
    "apex": ("apex frame", "apexf", "apexf1"),
    "offset": ("offset frame", "offsetf"),
    "emotion": ("estimated emotion",),
    "objective class": ("objective classes",),
}


@dataclass(frozen=True)
class Event:
    """One expression. `folder` names the recording that holds it, if that isn't a folder of its own."""

    subject: str
    clip: str
    emotion: str
    span: Span
    record: Record | None = None
    folder: str = ""
    note: str = ""
    problem: str = ""


@dataclass(frozen=True)
class Scheme:
    """Emotions that `classes` lacks are left out, and so are the clips, SUBJECT/CLIP, that it is `without`."""

    classes: Mapping[str, str]
    published: Mapping[str, int]
    subjects: int | None = None
    without: tuple[str, ...] = ()


def objective_schemes() -> dict[str, Scheme]:
    """Classes I to VII follow from the action units. MEGC 2018 kept the first five."""
    return {"objective": Scheme({c: c for c in ROMAN}, {}), "megc2018": Scheme({c: c for c in ROMAN[:5]}, {})}


def frame_number(record: Record, column: str) -> int:
    """SAMM's long videos have fractions, from averaging over coders."""
    text = record.get(column)
    return round(record.number(column)) if re.fullmatch(r"\d+[.,](\d|\d{4,})", text) else record.whole_number(column)


@dataclass(frozen=True)
class Database:
    title: ClassVar[str]
    people: ClassVar[str]
    emotions: ClassVar[tuple[str, ...]]
    counts: ClassVar[Mapping[str, int]]
    schemes: ClassVar[Mapping[str, Scheme]] = {}
    columns: ClassVar[tuple[str, ...]] = ("subject", "filename", "onset", "apex", "offset", "emotion")
    # What a Filename looks like, which tells this database's sheet from another's.
    filename: ClassVar[str]
    subject_format: ClassVar[str]
    frame_rate: ClassVar[float]

    path: Path
    sheet: Path | None = None
    labels: str | LabelMap | None = None
    cropped: bool | None = None
    landmarks: Path | None = None

    def __post_init__(self) -> None:
        if isinstance(self.labels, str) and self.labels not in self.schemes:
            choices = f"It has: {', '.join(self.schemes)}. Or write" if self.schemes else "Write"
            raise ValueError(f'labels: {self.title} has no scheme "{self.labels}". {choices} a table of your own.')

    def samples(self) -> list[Sample]:
        tree = Tree(self.path)
        events = self.events(tree)
        return relabelled(self._samples(events, tree), None if isinstance(self.labels, str) else self.labels)

    def published(self) -> Mapping[str, int]:
        if not isinstance(self.labels, str):
            return {} if self.labels else self.counts
        scheme = self.schemes[self.labels]
        totals = {"clips": sum(scheme.published.values()), "subjects": scheme.subjects}
        return {k: n for k, n in totals.items() if n} | {f"class {k}": n for k, n in scheme.published.items()}

    @property
    def source(self) -> str:
        return self.people

    @property
    def fps(self) -> float:
        return self.frame_rate

    def events(self, tree: Tree) -> list[Event]:
        """By default, one for each row of the sheet."""
        return [self.event(record) for record in self.records(tree)]

    def records(self, tree: Tree) -> list[Record]:
        return (
            self.read_sheet(self.sheet)
            if self.sheet
            else tree.only_sheet(self.read_sheet, f"{self.title}'s sheet", "sheet")
        )

    def read_sheet(self, path: Path, sheet_name: str = "") -> list[Record]:
        try:
            records = read_table(path, self.columns, aliases=COLUMNS, sheet_name=sheet_name).records
        except InputError as error:
            raise InputError(f"{error}. Is that {self.title}'s sheet?") from None
        fitting = [bool(re.fullmatch(self.filename, record.get("filename"), re.IGNORECASE)) for record in records]
        if 2 * sum(fitting) < len(records):
            odd = records[fitting.index(False)]
            raise odd.error(
                f'"{odd.get("filename")}" is no clip of {self.title}. Is that the sheet of another database?'
            )
        return records

    def event(self, record: Record) -> Event:
        if not (number := re.fullmatch(r"\D*(\d+)", record.text("subject"))):
            raise record.error(f'"{record.get("subject")}" is no subject of {self.title}')
        event = Event(self.subject_format.format(int(number[1])), record.text("filename"), "", Span(), record)
        emotion = record.get("emotion").casefold()
        try:
            apex = frame_number(record, "apex") if known(record, "apex") else None
            span = Span(frame_number(record, "onset"), apex, frame_number(record, "offset"))
        except InputError as error:
            return replace(event, emotion=emotion, problem=str(error))
        return replace(event, emotion=emotion, span=span)

    def fits(self, event: Event, parts: list[str]) -> bool:
        """Whether a folder that bears the clip's name, or the recording's, is this subject's."""
        return True

    def folder_name(self, parts: list[str]) -> str:
        """What a folder is looked up by, given the loose names of its path."""
        return parts[-1]

    def locate(self, events: list[Event], tree: Tree) -> tuple[list[list[Path]], str]:
        """The folders that could hold each event: its own, or else its recording's. Also returns a note."""
        by_name = defaultdict(list)
        for folder in tree.folders:
            by_name[self.folder_name(tree.parts(folder))].append(folder)
        found = [
            [[f for f in by_name[loose(name)] if name and self.fits(e, tree.parts(f))] for name in (e.clip, e.folder)]
            for e in events
        ]
        usable, note = tree.of_one_release((f for pair in found for folders in pair for f in folders), self.cropped)
        if not usable:
            raise InputError(
                f"there are no frames of {self.title} under {self.path}, such as those of {events[0].clip}"
            )
        return [[f for f in own if f in usable] or [f for f in long if f in usable] for own, long in found], note

    def _samples(self, events: list[Event], tree: Tree, *, videos: bool = False) -> Iterator[Sample]:
        recordings = Recordings(MAX_VIDEO_FRAMES if videos else MAX_CLIP_FRAMES)
        points = LandmarkFolder(self.landmarks) if self.landmarks else None
        places, note = self.locate(events, tree)
        for event, folders in zip(events, places, strict=True):
            sample = unusable(
                event.subject,
                event.clip,
                event.emotion or "?",
                "unread",
                people=self.people,
                source=self.source,
                note=event.note,
            )
            try:
                sample = sample if videos else self._labelled(sample, event)
                if event.problem or len(folders) != 1:
                    missing = f"there is no folder {event.folder or event.clip} of {event.subject} under {self.path}"
                    both = f"{' and '.join(map(str, folders))} could each hold it. Narrow `path`."
                    raise InputError(event.problem or (both if folders else missing))
                landmarks = points.find(event.subject, event.clip, folders[0]) if points else None
                own = self.folder_name(tree.parts(folders[0])) == loose(event.clip)
                sample, span = _mended(sample, event.span, recordings.frames_in(folders[0]) if own else None)
                sample = recordings.cut(sample, folders[0], span, self.fps, landmarks, strict=False)
            except InputError as error:
                sample = replace(sample, problem=str(error))
            if sample.problem and event.record and not event.problem:
                sample = replace(sample, problem=str(event.record.error(sample.problem)))
            yield with_note(sample, note)

    def _labelled(self, sample: Sample, event: Event) -> Sample:
        own = map(str.casefold, self.labels) if isinstance(self.labels, dict) else ()
        if event.emotion not in (*self.emotions, *own, *ROMAN):
            raise InputError(f'"{event.emotion}" is no label of {self.title}, which has {", ".join(self.emotions)}')
        if not isinstance(self.labels, str):
            return sample
        scheme = self.schemes[self.labels]
        if event.emotion not in scheme.classes or loose(f"{event.subject}/{event.clip}") in map(loose, scheme.without):
            return replace(sample, left_out=f'They are no part of the scheme "{self.labels}"')
        return replace(sample, label=scheme.classes[event.emotion])

    def _videos(self, events: list[Event], eventless: Iterable[tuple[str, str]], tree: Tree) -> Iterator[Sample]:
        """The recordings of those events, and the (subject, folder) of each that may have none."""
        inside: dict[tuple[str, str], list[Event]] = {(subject, loose(folder)): [] for subject, folder in eventless}
        names = {(subject, loose(folder)): folder for subject, folder in eventless}
        for event in events:
            names[key := (event.subject, loose(event.folder))] = event.folder
            inside.setdefault(key, []).append(event)
        videos = [Event(subject, names[subject, folder], "video", Span()) for subject, folder in inside]
        for sample, own in zip(self._samples(videos, tree, videos=True), inside.values(), strict=True):
            spans = [_mended(sample, event.span, None)[1] for event in own]
            problem = next((event.problem for event in own if event.problem), sample.problem)
            yield replace(sample, intervals=tuple((s.onset or 0, s.offset or 0) for s in spans), problem=problem)


def _mended(sample: Sample, span: Span, own_frames: Mapping[int, Path] | None) -> tuple[Sample, Span]:
    """Makes the best of an annotation that doesn't fit. `own_frames` are those of a folder for this clip alone."""
    if span.onset is None or span.offset is None:
        return sample, span
    if own_frames and span.offset <= span.onset:
        return with_note(sample, "Onset and offset are impossible, so the whole folder is the clip"), Span(
            apex=span.apex
        )
    if span.offset == 0 and span.apex is not None and span.apex > span.onset:
        return with_note(sample, "No offset is annotated, so the clip ends at its apex"), replace(
            span, offset=span.apex
        )
    if own_frames and len(own_frames) == span.offset - span.onset + 1 and (first := min(own_frames)) <= 1:
        # The frames were numbered afresh when the clip was cut out.
        return sample, Span(apex=None if span.apex is None else span.apex - span.onset + first)
    return sample, span


def with_unique_names(events: list[Event]) -> list[Event]:
    """A name that a sheet uses twice gets its onset."""
    times = Counter((event.subject, event.clip) for event in events)
    return [replace(e, clip=f"{e.clip}_{e.span.onset}") if times[e.subject, e.clip] > 1 else e for e in events]


def with_objective_class(event: Event, record: Record | None) -> Event:
    text = record.get("objective class").upper() if record else ""
    name = dict(zip("1234567", ROMAN, strict=True)).get(text, text)
    return replace(event, emotion=name, problem=event.problem or ("" if name in ROMAN else "it has no objective class"))
