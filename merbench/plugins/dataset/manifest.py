"""Any frame folders, videos or flow files, listed in a table."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import PositiveFloat

from merbench import InputError, Lazy, Sample
from merbench.media import FLOW_SUFFIXES, MAX_VIDEO_FRAMES, read_flow
from merbench.plugins.dataset.columns import ALIASES, dataset_of, known
from merbench.plugins.dataset.labels import LabelMap, relabelled
from merbench.plugins.dataset.recordings import Recordings, Span, unusable
from merbench.tables import Record, read_table


@dataclass(frozen=True)
class Manifest:
    """`path` is a table of subject, label and path, and optionally dataset, clip, onset, apex, offset, fps, landmarks.

    A path starts at the table, and names a folder of frames, a video, or a flow file (.flo, .npy). Onset, apex and
    offset are the numbers in the frames' names, or count a video's frames from 0. Rows with one path are intervals of
    one long video; for spotting, a video without any event gets one row without onset and offset. `fps` serves the rows
    that have none. `labels` renames classes, and `people` names a group of datasets whose subject ids mean the same
    people.
    """

    path: Path
    fps: PositiveFloat | None = None
    labels: LabelMap | None = None
    people: str = ""

    def samples(self) -> list[Sample]:
        recordings = Recordings()
        return relabelled((self._sample(record, recordings) for record in self._records()), self.labels)

    def videos(self) -> Iterator[Sample]:
        recordings, rows = Recordings(MAX_VIDEO_FRAMES), defaultdict(list)
        for record in self._records():
            rows[self._place(record, "path").resolve()].append(record)
        for records in rows.values():
            if len({record.text("subject").casefold() for record in records}) > 1:
                raise records[-1].error("the rows of this video name different subjects")
            events = [record for record in records if known(record, "onset") or known(record, "offset")]
            clips = relabelled((self._sample(record, recordings) for record in events), self.labels)
            kept = [record for record, clip in zip(events, clips, strict=True) if not clip.left_out]
            video = self._sample(records[0], recordings, whole=True)
            yield replace(
                video,
                intervals=tuple((record.whole_number("onset"), record.whole_number("offset")) for record in kept),
                problem=next((clip.problem for clip in (video, *clips) if clip.problem and not clip.left_out), ""),
            )

    def _records(self) -> list[Record]:
        return read_table(self.path, ("subject", "label", "path"), aliases=ALIASES).records

    def _sample(self, record: Record, recordings: Recordings, *, whole: bool = False) -> Sample:
        written = record.text("path").replace("\\", "/")
        onset = record.get("onset") if known(record, "onset") else ""
        name = written if whole else record.get("clip") or written + (f"@{onset}" if onset else "")
        label = "video" if whole else record.text("label")
        sample = unusable(record.text("subject"), name, label, "unread", dataset=dataset_of(record), people=self.people)
        try:
            sample = self._read(sample, record, recordings, whole=whole)
        except InputError as error:
            return replace(sample, problem=str(error))
        return replace(sample, problem=str(record.error(sample.problem))) if sample.problem else sample

    def _read(self, sample: Sample, record: Record, recordings: Recordings, *, whole: bool) -> Sample:
        path = self._place(record, "path")
        landmarks = self._place(record, "landmarks") if known(record, "landmarks") else None
        if missing := next((place for place in (path, landmarks) if place and not place.exists()), None):
            raise record.error(f"there is no {missing}. A relative path starts at the table's folder.")
        span = Span(*(record.whole_number(c) if known(record, c) else None for c in ("onset", "apex", "offset")))
        fps = record.number("fps") if known(record, "fps") else self.fps
        if fps is not None and not 0 < fps < 1e6:
            raise record.error(f"fps is {fps}. It must be above 0.")
        if path.suffix.lower() in FLOW_SUFFIXES and path.is_file():
            return replace(sample, content=Lazy("flow", read_flow, path), problem="")
        return recordings.cut(sample, path, Span() if whole else span, fps, landmarks)

    def _place(self, record: Record, column: str) -> Path:
        return self.path.parent / Path(record.text(column).replace("\\", "/")).expanduser()
