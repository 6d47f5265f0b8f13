"""Any frame folders, videos or flow files, listed in a table."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import PositiveFloat

from merbench import InputError, Interval, Lazy, Sample
from merbench.media import FLOW_SUFFIXES, MAX_VIDEO_FRAMES, count_flows, read_flow
from merbench.plugins.dataset.columns import Columns, listed_in
from merbench.plugins.dataset.labels import LabelMap, relabelled
from merbench.plugins.dataset.recordings import Recordings, Span, with_problem
from merbench.plugins.dataset.unit_labels import UNITS_COLUMN, Units, units_to_predict
from merbench.tables import Record, kind_in, kind_named, name_key, read_table

_REQUIRED = ("subject", "label", "path")
_UNLABELLED = ("subject", "path")
_OPTIONAL = ("dataset", "clip", "onset", "apex", "offset", "fps", "landmarks", "row")


@dataclass(frozen=True)
class Manifest:
    """A table with a row for each clip.

    It has the columns subject, label and path, and optionally dataset, clip, onset, apex, offset, fps, landmarks and
    row. A path starts at the table, and names a folder of frames, a video, or a flow file (.flo, .npy, .npz, .mat).
    Onset, apex and offset are the numbers in the frames' names, or count a video's frames from 0. Rows with one path
    are intervals of one long video; for spotting, a video without any event gets one row without onset and offset. Rows
    that name one stack of flows take them in order, unless `row` counts them from 0. For spotting, a column type may
    say whether each event is micro or macro, and the label may be empty or absent.

    Parameters
    ----------
    path : Path
        The table that lists the clips, as a CSV file or a workbook.
    fps : float, optional
        The frames in one second, for the rows that give no fps.
    labels : table or "action-units", optional
        A table renames classes. With "action-units", a column action_units or AU takes the place of label.
    people : str, optional
        Names a group of datasets whose subject ids mean the same people.
    columns : table, optional
        Your heading for some columns, such as { label = "Mood" }.
    encoding : str, optional
        The encoding of a text table, such as "shift_jis". By default it is detected.
    units : list of int, optional
        The action units to predict. By default, the twelve of CD6ME.
    """

    path: Path
    fps: PositiveFloat | None = None
    labels: Literal["action-units"] | LabelMap | None = None
    people: str = ""
    columns: Columns | None = None
    encoding: str | None = None
    units: Units | None = None

    def __post_init__(self) -> None:
        units_to_predict(self.labels, self.units)

    def samples(self) -> list[Sample]:
        """A clip for each row."""
        recordings = Recordings()
        by_line: dict[int, Sample] = {}
        for path, records in self._by_path().items():
            by_line |= zip((record.line for record in records), self._clips(path, records, recordings), strict=True)
        return relabelled((by_line[line] for line in sorted(by_line)), self.labels)

    def videos(self) -> Iterator[Sample]:
        """A whole recording for each path, with its rows as intervals."""
        recordings, by_path = Recordings(MAX_VIDEO_FRAMES), self._by_path(videos=True)
        # A column of that name may be about something else, such as posed and spontaneous.
        has_kinds = any(kind_named(record.get("type")) for records in by_path.values() for record in records)
        for path, records in by_path.items():
            video = listed_in(records[0], _written_path(records[0]), self.people, _UNLABELLED)
            video = replace(self._cut(video, records[0], path, recordings, whole=True), label="video", length=None)
            if other := next((r for r in records if name_key(r.get("subject")) != name_key(video.subject or "")), None):
                video = with_problem(video, f"line {other.line} names another subject for this video")
            events = [record for record in records if record.known("onset") or record.known("offset")]
            intervals, problems = [], [video.problem]
            for record, clip in zip(events, self._clips(path, events, recordings, _UNLABELLED), strict=True):
                unlabelled = clip.units or record.lacking(["label"])
                event = replace(clip, label="") if unlabelled else relabelled([clip], self.labels)[0]
                try:
                    intervals += [] if event.left_out else [_interval(record, event, has_kinds=has_kinds)]
                except InputError as error:
                    problems.append(str(error))
            if any(problems):
                yield replace(video, problem=" Also, ".join(dict.fromkeys(filter(None, problems))))
            else:
                yield replace(video, intervals=tuple(intervals))

    def _by_path(self, *, videos: bool = False) -> dict[Path, list[Record]]:
        required = _UNLABELLED if videos and not self.labels else _REQUIRED
        required = ("subject", UNITS_COLUMN, "path") if units_to_predict(self.labels, self.units) else required
        optional: tuple[str, ...] = (*_OPTIONAL, "label", "type") if videos else _OPTIONAL
        # The same `columns` may serve a run on the clips.
        optional += ("type",) * ("type" in (self.columns or ()))
        table = read_table(self.path, required, optional=optional, columns=self.columns, encoding=self.encoding)
        place, rows = cache(self._place), defaultdict(list)
        for record in table.records:
            rows[place(_written_path(record)).resolve()].append(record)
        return {place(_written_path(records[0])): records for records in rows.values()}

    def _clips(
        self, path: Path, records: list[Record], recordings: Recordings, needed: tuple[str, ...] = _REQUIRED
    ) -> list[Sample]:
        if path.suffix.lower() in FLOW_SUFFIXES and path.is_file():
            return self._flows(path, records)
        clips = [self._cut(self._named(record, needed=needed), record, path, recordings) for record in records]
        taken: list[tuple[Sample, int, int]] = []
        for i, (record, clip) in enumerate(zip(records, clips, strict=True)):
            if not clip.problem:
                span, numbers = _span(record), recordings.numbers(path)
                frames = (numbers[0] if span.onset is None else span.onset, span.offset or numbers[-1])
                clips[i] = _apart_from(taken, clip, *frames)
                taken.append((clip, *frames))
        return clips

    def _named(self, record: Record, position: int | None = None, needed: tuple[str, ...] = _REQUIRED) -> Sample:
        onset = name_key(record.get("onset")) if record.known("onset") else ""
        part = onset if position is None else str(position)
        name = record.get("clip") or _written_path(record) + (f"@{part}" if part else "")
        return listed_in(record, name, self.people, needed, units_to_predict(self.labels, self.units))

    def _cut(
        self, sample: Sample, record: Record, path: Path, recordings: Recordings, *, whole: bool = False
    ) -> Sample:
        if sample.problem:
            return sample
        try:
            landmarks = self._place(record.get("landmarks")) if record.known("landmarks") else None
            if missing := next((place for place in (path, landmarks) if place and not place.exists()), None):
                raise InputError(f"there is no {missing}. A relative path starts at the table's folder.")
            fps = record.number("fps") if record.known("fps") else self.fps
            if fps is not None and not 0 < fps < 1e6:
                raise InputError(f"fps is {fps}. It must be above 0.")
            return recordings.cut(sample, path, Span() if whole else _span(record), fps, landmarks)
        except InputError as error:
            return with_problem(sample, str(error))

    def _flows(self, path: Path, records: list[Record]) -> list[Sample]:
        if len(records) == 1 and not records[0].known("row"):
            return [replace(self._named(records[0]), content=Lazy("flow", read_flow, path))]
        flows: list[Sample] = []
        taken: list[tuple[Sample, int, int]] = []
        for position, record in enumerate(records):
            try:
                row = _row_in_stack(path, records, position)
            except InputError as error:
                flows.append(with_problem(self._named(record, position), str(error)))
            else:
                flow = replace(self._named(record, row), content=Lazy("flow", read_flow, path, row))
                flows.append(_apart_from(taken, flow, row, row))
                taken.append((flow, row, row))
        return flows

    def _place(self, written: str) -> Path:
        """Windows ignores letter case in a path and macOS stores accents apart, so a name may be spelt otherwise."""
        path = self.path.parent / os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111 (It never raises.)
        return _as_on_disk(path)


def _as_on_disk(path: Path) -> Path:
    if path.exists() or path == path.parent:
        return path
    folder = _as_on_disk(path.parent)
    alike = [own for own in folder.iterdir() if name_key(own.name) == name_key(path.name)] if folder.is_dir() else []
    return alike[0] if len(alike) == 1 else folder / path.name


def _written_path(record: Record) -> str:
    return record.get("path").replace("\\", "/")


def _span(record: Record) -> Span:
    onset, apex, offset = (record.whole_number(c) if record.known(c) else None for c in ("onset", "apex", "offset"))
    return Span(onset, apex, offset)


def _interval(record: Record, clip: Sample, *, has_kinds: bool) -> Interval:
    """Give the event of a row, or raise `InputError`. `clip` is what was cut out for it."""
    if problem := clip.problem or record.lacking(("onset", "offset")):
        raise InputError(problem)
    onset, offset = record.whole_number("onset"), record.whole_number("offset")
    return Interval(onset, offset, kind=kind_in(record) if has_kinds else "", label=clip.label, apex=clip.apex)


def _row_in_stack(path: Path, records: list[Record], position: int) -> int:
    flows = count_flows(path)
    if any(record.known("row") for record in records):
        if (row := records[position].whole_number("row")) >= flows:
            raise InputError(f"row is {row}, and {path} has the rows 0 to {flows - 1}")
        return row
    if flows not in (1, len(records)):
        raise InputError(
            f"{len(records):,} rows name {path}, which holds {flows:,} flows. Add a column `row` that counts from 0."
        )
    return position if flows > 1 else 0


def _apart_from(taken: list[tuple[Sample, int, int]], clip: Sample, first: int, last: int) -> Sample:
    """One person's expressions may overlap. But no frames are listed twice, and none show two people."""
    for other, start, end in taken:
        if other.dataset != clip.dataset or start > last or end < first:
            continue
        if (start, end) == (first, last):
            return with_problem(clip, f"it and {other.id} ({other.place}) have identical content. Remove one.")
        if name_key(other.subject or "") != name_key(clip.subject or "") and start != last and end != first:
            return with_problem(clip, f"it shares frames with {other.id} ({other.place}), another subject. Mend one.")
    return clip
