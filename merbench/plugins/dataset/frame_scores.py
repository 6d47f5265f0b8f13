"""Someone's score for each frame of long videos, with a table of the true events."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat

from merbench import Array, InputError, Interval, Sample
from merbench.media import ArrayFile
from merbench.plugins.dataset.columns import Columns, listed_in
from merbench.plugins.dataset.recordings import unusable, with_note, with_problem
from merbench.tables import Record, VideoName, VideoNames, kind_in, name_key, read_table

_REQUIRED = ("subject", "video", "onset", "offset")
_OPTIONAL = ("apex", "type", "emotion", "frames")
_NOT_LISTED = "The table doesn't list these videos, so they count as videos without events"


@dataclass(frozen=True)
class _Video:
    """A video's sample with its scores and events, the row of each event, and its frames if the table says."""

    sample: Sample
    rows: Sequence[Record] = ()
    frames: int | None = None

    @property
    def length(self) -> int:
        return int(np.size(self.sample.load()))


@dataclass(frozen=True)
class FrameScores:
    """A score for each frame of long videos, from any program, for the spotter "peaks".

    Score i is about the frames i to i + k, so a video of N frames has N - k scores. An array that the table doesn't
    list counts as a video without events.

    Parameters
    ----------
    path : Path
        An .npz file with a 1-D array for each video, under the key VIDEO or SUBJECT_VIDEO.
    table : Path
        A row for each true event, with the columns subject, video, onset and offset. A video without events has one row
        without onset and offset. Further columns are type (micro or macro), emotion, apex, and the video's frames.
    k : int, optional
        How many scores fewer than frames each video has. With it, the lengths of the arrays are checked exactly.
    fps : float, optional
        The frames in one second. It tells micro from macro by length, where the table has both.
    count_from : 0 or 1
        The number that the table gives to a video's first frame.
    people : str, optional
        Names a group of datasets whose subject ids mean the same people.
    columns : table, optional
        Your heading for some columns, such as { onset = "Start" }.
    encoding : str, optional
        The encoding of a text table, such as "shift_jis". By default it is detected.
    """

    path: Path
    table: Path
    _: KW_ONLY
    k: NonNegativeInt | None = None
    fps: PositiveFloat | None = None
    count_from: Literal[0, 1] = 0
    people: str = ""
    columns: Columns | None = None
    encoding: str | None = None

    def samples(self) -> list[Sample]:
        """Refuse, since scores of whole videos hold no clips."""
        raise InputError(
            'frame-scores has long videos, and no clips to classify. Set protocol = "interval-spotting", and give the '
            'pipeline spotter = "peaks".'
        )

    def videos(self) -> list[Sample]:
        """Give a sample for each video, whose content is its scores and whose intervals count from 0."""
        file = ArrayFile(self.path)
        rows = self._rows()
        names = VideoNames(rows)
        meant = {key: names.find(VideoName("", key)) for key in file.keys}
        if not any(meant.values()):
            raise InputError(
                f"no array of {self.path} is named after a video of {self.table}, such as {next(iter(rows))}. Its keys "
                f"are: {', '.join(file.keys[:5]) or 'none'}. Save each array under the key VIDEO or SUBJECT_VIDEO."
            )
        keys = defaultdict(list)
        for key, found in meant.items():
            for name in found:
                keys[name].append(key)
        videos = [self._listed(own, file, {key: meant[key] for key in keys[name]}) for name, own in rows.items()]
        videos += [self._unlisted(key, file, names) for key, found in meant.items() if not found]
        return [replace(sample, label="video", fps=self.fps) for sample in self._with_checked_lengths(videos)]

    def _rows(self) -> dict[VideoName, list[Record]]:
        table = read_table(self.table, _REQUIRED, optional=_OPTIONAL, columns=self.columns, encoding=self.encoding)
        rows = defaultdict(list)
        # A column of types that is all empty says no more than an absent one.
        has_kinds = any(record.known("type") for record in table.records)
        positions = {key: i for key, i in table.records[0].positions.items() if has_kinds or key != "type"}
        for record in (replace(record, positions=positions) for record in table.records):
            rows[VideoName(name_key(record.get("subject")), name_key(record.get("video")))].append(record)
        # A subject keeps the spelling of its first row, which the videos that are not listed then get too.
        subjects = {name.subject: own[0].get("subject") for name, own in reversed(rows.items())}
        return {VideoName(subjects[name.subject], own[0].get("video")): own for name, own in rows.items()}

    def _listed(self, rows: list[Record], file: ArrayFile, keys: dict[str, list[VideoName]]) -> _Video:
        """Read a video of the table. `keys` are those that may be its array's, each with all videos that it fits."""
        sample = listed_in(rows[0], rows[0].get("video"), self.people, ("subject", "video"))
        if sample.problem:
            return _Video(sample)
        with_event = [row for row in rows if row.known("onset") or row.known("offset")]
        events: list[Interval] = []
        problems = []
        for row in with_event:
            try:
                events.append(self._event(row, events))
            except InputError as error:
                problems.append(str(error))
        if problems:
            return _Video(with_problem(sample, " Also, ".join(problems)))
        try:
            scores = _scores(file, self._only_key(sample, keys))
            return _Video(replace(sample, content=scores, intervals=tuple(events)), with_event, _frames(rows))
        except InputError as error:
            return _Video(with_problem(sample, str(error)))

    def _only_key(self, sample: Sample, keys: dict[str, list[VideoName]]) -> str:
        if not keys:
            raise InputError(
                f"{self.path} has no array for it, such as {sample.clip} or {sample.subject}_{sample.clip}."
            )
        if len(keys) > 1:
            raise InputError(f"the arrays {' and '.join(keys)} in {self.path} could each be its scores. Remove one.")
        ((key, videos),) = keys.items()
        if len(videos) > 1:
            raise InputError(
                f'the array "{key}" in {self.path} fits both {videos[0]} and {videos[1]}. Name the arrays '
                "SUBJECT_VIDEO, and write each video in one way."
            )
        return key

    def _event(self, row: Record, earlier: list[Interval]) -> Interval:
        onset, offset = row.whole_number("onset"), row.whole_number("offset")
        if offset < onset:
            raise row.error(f"the interval {onset} to {offset} ends before it starts. Mend it.")
        if onset < self.count_from:
            raise row.error("its onset is 0, and count_from = 1 says that the first frame is 1. Mend one of them.")
        apex = row.whole_number("apex") if row.known("apex") else -1
        event = Interval(
            onset - self.count_from,
            offset - self.count_from,
            kind=kind_in(row) if "type" in row.positions else "",
            label=row.get("emotion") if row.known("emotion") else "",
            apex=apex - self.count_from if onset <= apex <= offset else None,
        )
        if any(other == event and other.kind == event.kind for other in earlier):
            raise row.error(f"the interval {onset} to {offset} is listed twice. Remove one.")
        return event

    def _unlisted(self, key: str, file: ArrayFile, names: VideoNames) -> _Video:
        subjects = names.subjects_of(VideoName("", key))
        sample = unusable("?", key, "video", "", people=self.people, place=str(self.path))
        try:
            if len(subjects) != 1:
                raise InputError(
                    f'{self.table} has no row for the array "{key}", and that name doesn\'t say whose video it is. Add '
                    "a row with its subject and video, and without onset and offset if it has no event."
                )
            clip = re.sub(rf"^{re.escape(subjects[0])}_(?=.)", "", key, flags=re.IGNORECASE)
            sample = replace(sample, subject=subjects[0], clip=clip)
            return _Video(with_note(replace(sample, content=_scores(file, key)), _NOT_LISTED))
        except InputError as error:
            return _Video(with_problem(sample, str(error)))

    def _with_checked_lengths(self, videos: list[_Video]) -> Iterator[Sample]:
        usable = [video for video in videos if not video.sample.problem]
        gaps = [video.frames - video.length for video in usable if video.frames and video.frames >= video.length]
        k = self.k if self.k is not None or not gaps else min(statistics.multimode(gaps))
        lengths = [last - first + 1 for video in usable for first, last in video.sample.intervals]
        usual = int(statistics.median_low(lengths or [0]))
        for video in videos:
            problem = "" if video.sample.problem else self._wrong_length(video, k) or self._overrun(video, k, usual)
            yield with_problem(video.sample, problem) if problem else video.sample

    def _wrong_length(self, video: _Video, k: int | None) -> str:
        if video.frames is None or video.frames - video.length == k:
            return ""
        start = f"its array has the wrong length: {video.length:,} scores for {video.frames:,} frames."
        if k is None:
            return f"{start} There can't be more scores than frames."
        reason = f"With k = {k}" if self.k is not None else f"Other videos have {k} scores fewer than frames. So"
        return f"{start} {reason} it needs {video.frames - k:,}."

    def _overrun(self, video: _Video, k: int | None, usual: int) -> str:
        """Name an event that ends past the video. Without k, the length of a `usual` event is allowed in its place."""
        for row, (_, last) in zip(video.rows, video.sample.intervals, strict=True):
            if last < video.length + (usual if k is None else k):
                continue
            start = f"the interval of line {row.line} ends at frame {last + self.count_from}"
            if k is None:
                return (
                    f"{start}, far past the last of its {video.length:,} scores. Either the array has the wrong "
                    "length, or the interval ends past the video. If the video is that much longer than its scores, "
                    "set `k`."
                )
            final = video.length + k - 1 + self.count_from
            cure = "Mend it." if video.frames else "Mend it, or check whether the array has the wrong length."
            hint = " If the table counts from 1, set count_from = 1." * (last == final + 1 and not self.count_from)
            return f"{start}, past the video's last frame, {final} ({video.length:,} scores, k = {k}). {cure}{hint}"
        return ""


def _frames(rows: list[Record]) -> int | None:
    given = {row.whole_number("frames"): row.line for row in rows if row.known("frames")}
    if len(given) > 1:
        found = " and ".join(f"{frames} in line {line}" for frames, line in given.items())
        raise InputError(f"its frames are {found}. That column is for the length of the whole video.")
    return next(iter(given), None)


def _scores(file: ArrayFile, key: str) -> Array:
    array, where = file.get(key), f'"{key}" in {file.path}'
    if array.dtype.kind not in "biuf":
        raise InputError(f"{where} holds no real numbers. Save it with .astype(float).")
    if array.size == 0:
        raise InputError(f"{where} is empty. It needs a score for each frame.")
    if array.ndim == 0 or array.size != max(array.shape):
        raise InputError(f"{where} has the shape {array.shape}. It needs one score for each frame, in a 1-D array.")
    scores = array.ravel().astype(float)
    if (bad := np.flatnonzero(~np.isfinite(scores))).size:
        raise InputError(f"{where} has {scores[bad[0]]} at index {bad[0]}. Give every frame a finite score.")
    return scores
