"""What the readers share: from a sheet's rows to samples, with every problem kept beside its clip."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

from merbench import InputError, Sample
from merbench.media import MAX_CLIP_FRAMES, MAX_VIDEO_FRAMES
from merbench.plugins.dataset.columns import Columns
from merbench.plugins.dataset.databases.apexes import with_apexes
from merbench.plugins.dataset.databases.cd6me import cd6me_counts
from merbench.plugins.dataset.databases.events import ROMAN, Event, Scheme, frame_number
from merbench.plugins.dataset.databases.landmark_folder import LandmarkFolder
from merbench.plugins.dataset.databases.long_videos import with_events
from merbench.plugins.dataset.databases.places import Place, check_not_anothers, mended
from merbench.plugins.dataset.databases.tree import Tree
from merbench.plugins.dataset.labels import LabelMap, relabelled
from merbench.plugins.dataset.recordings import Recordings, Span, unusable, with_note, with_problem, without_sharing
from merbench.plugins.dataset.unit_labels import ACTION_UNITS, UNITS_COLUMN, Units, units_to_predict, with_units
from merbench.tables import Record, Table, column_key, loose, name_key, read_table


@dataclass(frozen=True)
class Database:
    """A licensed database. A subclass says how its sheet and its folders name things.

    Parameters
    ----------
    path : Path
        The folder that you unpacked the database into. It holds folders of frames, or video files.
    sheet : Path, optional
        The annotation sheet, which lists the clips. By default it is found in `path`.
    labels : str or table, optional
        The classes to use. Give the name of one of the database's schemes, a table that renames labels such as {
        happiness = "positive", others = false }, or "action-units" if the sheet has those. A label that maps to false
        is left out. By default the classes are the database's own emotions.
    cropped : bool, optional
        Which frames to read if `path` holds two releases: true for the cropped faces, and false for the raw frames. By
        default the cropped ones are read, with a note.
    landmarks : Path, optional
        A folder with the facial landmarks of each clip, in files named SUBJECT/CLIP.
    apexes : Path, optional
        A table of your own apex frames, with the columns subject, clip and apex.
    apexes_from : 0 or 1, optional
        The number that `apexes` gives to each clip's first frame, if it counts within the clips. By default it has the
        database's own frame numbers.
    people : str
        A name for the group of people. Equal subject ids in two datasets mean one person if both give the same name
        here. By default each database has a name of its own.
    columns : table, optional
        The sheet's heading for some columns, such as { label = "Mood" }. You need it only if a heading is not
        recognised.
    encoding : str, optional
        The encoding of text tables, such as "shift_jis". By default it is detected.
    units : list of int, optional
        The action units to predict, with labels = "action-units". By default, the twelve of CD6ME.
    """

    title: ClassVar[str]
    # The group of people that it shows.
    participants: ClassVar[str]
    emotions: ClassVar[tuple[str, ...]]
    counts: ClassVar[Mapping[str, int]]
    schemes: ClassVar[Mapping[str, Scheme]] = {}
    required: ClassVar[tuple[str, ...]] = ("subject", "clip", "onset", "apex", "offset", "emotion")
    optional: ClassVar[tuple[str, ...]] = ("objective class",)
    # Headings that only this database's sheet has for a column.
    aliases: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    has_action_units: ClassVar[bool] = True
    # The action units that CD6ME gives a clip, by its name and what the sheet says.
    corrections: ClassVar[Mapping[tuple[str, str], str]] = {}
    # Headings that tell the official sheet from other lists of its clips.
    usual_headings: ClassVar[tuple[str, ...]] = ("subject", "filename", "estimated emotion")
    # What a Filename looks like, which tells this database's sheet from another's.
    filename: ClassVar[str]
    subject_format: ClassVar[str]
    frame_rate: ClassVar[float]
    # The number that the sheet gives to the first frame of a recording.
    first_frame: ClassVar[int] = 1

    path: Path
    sheet: Path | None = None
    labels: str | LabelMap | None = None
    cropped: bool | None = None
    landmarks: Path | None = None
    _: KW_ONLY
    apexes: Path | None = None
    apexes_from: Literal[0, 1] | None = None
    people: str = ""
    columns: Columns | None = None
    encoding: str | None = None
    units: Units | None = None

    def __post_init__(self) -> None:
        if units_to_predict(self.labels, self.units) and not self.has_action_units:
            raise InputError(
                f"labels: {self.title} has no action units, only emotions. Use another database or, if you have coded "
                'them yourself, list the clips in a "manifest".'
            )
        names = [*self.schemes, *[ACTION_UNITS] * self.has_action_units]
        if isinstance(self.labels, str) and self.labels not in names:
            choices = f"It has: {', '.join(names)}. Or write" if names else "Write"
            raise ValueError(f'labels: {self.title} has no scheme "{self.labels}". {choices} a table of your own.')
        if self.apexes_from is not None and self.apexes is None:
            raise ValueError("apexes_from says how the table `apexes` counts, so give that too")

    def samples(self) -> list[Sample]:
        """A clip for each expression."""
        tree = self.tree()
        events = self.events(tree)
        if self.apexes:
            events = with_apexes(events, self.apexes, self.apexes_from, (self.title, self.source), self.encoding)
        return relabelled(self._samples(events, tree), self.labels)

    def published(self) -> Mapping[str, int]:
        """The counts that the database's authors, or the scheme's, give."""
        if units := units_to_predict(self.labels, self.units):
            return cd6me_counts(self.title, units) or self.counts
        if not isinstance(self.labels, str):
            return {} if self.labels else self.counts
        scheme = self.schemes[self.labels]
        totals = {"clips": sum(scheme.published.values()), "subjects": scheme.subjects}
        return {k: n for k, n in totals.items() if n} | {f"class {k}": n for k, n in scheme.published.items()}

    @property
    def source(self) -> str:
        return self.participants

    @property
    def fps(self) -> float:
        return self.frame_rate

    def fps_of(self, event: Event) -> float | None:
        """The frame rate of an `event`. With None, a video's own counts."""
        return self.fps

    def tree(self) -> Tree:
        """What lies under `path`."""
        return Tree(self.path, [other for other in (self.landmarks, self.apexes) if other])

    def events(self, tree: Tree) -> list[Event]:
        """By default, one for each row of the sheet in that `tree`."""
        return [self.event(record) for record in self.records(tree)]

    def records(self, tree: Tree) -> list[Record]:
        """The rows of the `sheet`, or else of the one that the `tree` holds."""
        if self.sheet:
            return self.read_sheet(self.sheet).records
        return tree.only_sheet(self.read_sheet, f"{self.title}'s sheet", "sheet", self.usual_headings).records

    def read_sheet(self, path: Path, sheet_name: str = "") -> Table:
        """The table at `path`, in the sheet `sheet_name` if there are several. Another database's is refused."""
        required = self.required
        if self.labels == ACTION_UNITS:
            required = (*(column for column in required if column != "emotion"), UNITS_COLUMN)
        return self.read_columns(path, required, sheet_name)

    def read_columns(self, path: Path, required: Sequence[str], sheet_name: str = "") -> Table:
        """As `read_sheet`, for a table at `path` that has the `required` columns, in the sheet `sheet_name`."""
        try:
            table = read_table(
                path,
                required,
                optional=(*self.required, *self.optional),
                aliases=self.aliases,
                columns=self.columns,
                encoding=self.encoding,
                sheet_name=sheet_name,
            )
        except InputError as error:
            raise InputError(f"{str(error).rstrip('.')}. Is that {self.title}'s sheet?") from None
        odd = [r for r in table.records if not re.fullmatch(self.filename, name_key(r.get("clip")), re.IGNORECASE)]
        if 2 * len(odd) > len(table.records):
            raise odd[0].error(
                f'"{odd[0].get("clip")}" is no clip of {self.title}. Is that the sheet of another database?'
            )
        return table

    def event(self, record: Record) -> Event:
        """The expression in a `record` of the sheet, with its problem if it has one."""
        number = re.fullmatch(r"\D*(\d+)", name_key(self.subject_in(record)))
        subject = self.subject_format.format(int(number[1])) if number else "?"
        clip, emotion = record.get("clip") or f"line {record.line}", name_key(record.get("emotion"))
        units = record.typed(UNITS_COLUMN) if self.labels == ACTION_UNITS else record.get(UNITS_COLUMN)
        event = Event(subject, clip, emotion, Span(), record, units=units)
        if problem := record.lacking(column for column in ("subject", "clip") if column in self.required):
            return replace(event, problem=problem)
        try:
            if not number:
                raise record.error(f'"{self.subject_in(record)}" is no subject of {self.title}')
            apex = frame_number(record, "apex") if record.known("apex") else None
            return replace(event, span=Span(frame_number(record, "onset"), apex, frame_number(record, "offset")))
        except InputError as error:
            return replace(event, problem=str(error))

    def subject_in(self, record: Record) -> str:
        """The subject, as a `record` of the sheet writes it."""
        return record.get("subject")

    def fits(self, event: Event, parts: list[str]) -> bool:
        """Whether a recording that bears the `event`'s name is its subject's, given the loose `parts` of its path."""
        return True

    def recording_names(self, tree: Tree) -> dict[Path, str]:
        """The `loose` name by which each recording of the `tree` is looked up."""
        return {path: tree.parts(path)[-1] for path in tree.recordings}

    def locate(self, events: list[Event], tree: Tree, recordings: Recordings) -> tuple[list[Place], str]:
        """Where in the `tree` each of the `events` lies, and a note. `recordings` knows the frames of each."""
        by_name = defaultdict(list)
        for path, name in self.recording_names(tree).items():
            by_name[name].append(path)
        found = [
            [[p for p in by_name[loose(name)] if name and self.fits(e, tree.parts(p))] for name in (e.clip, e.folder)]
            for e in events
        ]
        usable, note = tree.of_one_release((path for pair in found for paths in pair for path in paths), self.cropped)
        if not usable:
            raise InputError(
                f"there are no frames of {self.title} under {self.path}, such as those of {events[0].clip}"
            )
        places = []
        for event, pair in zip(events, found, strict=True):
            own, long = ([path for path in paths if path in usable] for paths in pair)
            # EP01_1 and EP01_01 may both be there.
            own = [path for path in own if name_key(tree.name(path)) == name_key(event.clip)] or own
            places.append(Place(own or long, is_own=bool(own)))
        return places, note

    def _samples(self, events: list[Event], tree: Tree, inside: Sequence[list[Event]] = ()) -> list[Sample]:
        """With `inside`, the `events` stand for whole videos, and those are the expressions in each."""
        if not events:
            raise InputError(f"the sheet of {self.title} lists no expressions of the kind that was asked for")
        recordings = Recordings(MAX_VIDEO_FRAMES if inside else MAX_CLIP_FRAMES, self.first_frame)
        points = LandmarkFolder(self.landmarks) if self.landmarks else None
        places, note = self.locate(events, tree, recordings)
        neighbours = defaultdict(list)
        for event, place in zip(events, places, strict=True):
            neighbours[place.path].append(event)
        samples, landmark_files = [], []
        for i, (event, place) in enumerate(zip(events, places, strict=True)):
            sample, landmarks = with_note(self._listed(event), note), None
            try:
                sample = sample if inside else self._labelled(sample, event)
                path = self._only_path(event, place)
                check_not_anothers(event, path, recordings.numbers(path), neighbours[path])
                names = (event.clip, event.folder or event.clip, tree.name(path))
                landmarks = points.find(event.subject, names) if points else None
                sample, span = mended(sample, event.span, recordings.numbers(path) if place.is_own else None)
                # A clip's folder may lack frames. A video that is too short was cut or counted in some other way.
                strict = place.is_own and path in tree.videos
                sample = recordings.cut(sample, path, span, self.fps_of(event), landmarks, strict=strict)
                if inside:
                    sample = with_events(sample, inside[i], recordings.numbers(path), skip=self._skips_events)
            except InputError as error:
                sample = replace(sample, problem=event.problem) if event.problem else with_problem(sample, str(error))
            samples.append(sample)
            landmark_files.append(landmarks)
        samples = without_sharing(samples, (p.path if p.is_own else None for p in places), "Mend the sheet.")
        return _with_own_landmarks(samples, landmark_files, places)

    def _listed(self, event: Event) -> Sample:
        return unusable(
            event.subject,
            event.clip,
            "?",
            "",
            people=self.people or self.participants,
            source=self.source,
            note=event.note,
            place=event.record.place if event.record else "",
        )

    def _only_path(self, event: Event, place: Place) -> Path:
        if event.problem:
            raise InputError(event.problem)
        if not place.paths:
            name = event.folder or event.clip
            raise InputError(f"there is no folder or video {name} of {event.subject} with its frames under {self.path}")
        if not place.path:
            raise InputError(f"{' and '.join(map(str, place.paths))} could each hold it. Narrow `path`.")
        return place.path

    def _labelled(self, sample: Sample, event: Event) -> Sample:
        if units := units_to_predict(self.labels, self.units):
            return self._with_units(sample, event, units)
        own = map(name_key, self.labels) if isinstance(self.labels, dict) else ()
        if event.emotion not in (*self.emotions, *own, *ROMAN):
            raise InputError(f'"{event.emotion}" is no label of {self.title}, which has {", ".join(self.emotions)}')
        if not isinstance(self.labels, str):
            return replace(sample, label=event.emotion)
        scheme = self.schemes[self.labels]
        if event.emotion not in scheme.classes or loose(f"{event.subject}/{event.clip}") in map(loose, scheme.without):
            return replace(sample, label=event.emotion, left_out=f'They are no part of the scheme "{self.labels}"')
        return replace(sample, label=scheme.classes[event.emotion])

    def _with_units(self, sample: Sample, event: Event, units: tuple[int, ...]) -> Sample:
        for (clip, written), meant in self.corrections.items():
            if loose(clip) == loose(event.clip) and column_key(written) == column_key(event.units):
                return with_units(with_note(sample, "Their action units are set by hand, as in CD6ME"), meant, units)
        return with_units(sample, event.units, units)

    def _videos(self, events: list[Event], found: Mapping[Path, tuple[str, str]], tree: Tree) -> Iterator[Sample]:
        """The recordings of those events, and those that were `found`, with subject and name, and may have none."""
        usable = tree.of_one_release(found, self.cropped)[0]
        eventless = [names for path, names in found.items() if (path in tree.videos) == (usable <= tree.videos)]
        inside: dict[tuple[str, str], list[Event]] = {(subject, loose(folder)): [] for subject, folder in eventless}
        names = {(subject, loose(folder)): folder for subject, folder in eventless}
        for event in self._with_classes(events):
            names[key := (event.subject, loose(event.folder))] = event.folder or event.clip
            inside.setdefault(key, []).append(event)
        videos = [Event(subject, names[subject, folder], "video", Span()) for subject, folder in inside]
        for sample, own in zip(self._samples(videos, tree, list(inside.values())), inside.values(), strict=True):
            # A row that can't be read may be the reason why its video wasn't found.
            unread = [event.problem for event in own if sample.problem and event.problem not in sample.problem]
            yield replace(sample, label="video", problem=" Also, ".join(unread) or sample.problem, length=None)

    @property
    def _skips_events(self) -> bool | None:
        """Whether a long video goes on without its impossible events. It is None where that is no option."""
        return None

    def _with_classes(self, events: list[Event]) -> list[Event]:
        """Give each event its class as `emotion`. One that `labels` leaves out is still an event, with no class."""
        named: dict[int, Sample] = {}
        events = list(events)
        for i, event in enumerate(events):
            if event.emotion and not event.problem and self.labels != ACTION_UNITS:
                try:
                    named[i] = self._labelled(self._listed(event), event)
                except InputError as error:
                    events[i] = replace(event, note=f"{error}. An event with that label has no class")
        mapped = zip(named, relabelled(named.values(), self.labels), strict=True)
        classes = {i: sample.label for i, sample in mapped if not sample.left_out}
        return [replace(event, emotion=classes.get(i, "")) for i, event in enumerate(events)]


def _with_own_landmarks(samples: list[Sample], files: Sequence[Path | None], places: Sequence[Place]) -> list[Sample]:
    """A file of landmarks may serve all clips of one recording, and no other."""
    recordings = defaultdict(set)
    for file, place in zip(files, places, strict=True):
        recordings[file].add(place.path)
    shared = (file if len(recordings[file]) > 1 else None for file in files)
    return without_sharing(samples, shared, "Put the landmarks into a folder for each subject.")
