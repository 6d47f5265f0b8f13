"""Any frame folders, videos or flow files, listed in a table."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import PositiveFloat

from merbench import InputError, Lazy, Sample
from merbench.media import FLOW_SUFFIXES, clip_from_images, clip_from_video, numbered_frames, probe_video, read_flow
from merbench.plugins.dataset.columns import ALIASES, dataset_of
from merbench.plugins.dataset.labels import LabelMap, relabelled
from merbench.tables import Record, read_table

# How sheets mark a value that isn't known.
_UNKNOWN = {"", "-", "/", "\\", "?", "na", "n/a", "#n/a", "nan", "none", "null"}


@dataclass(frozen=True)
class Manifest:
    """`path` is a table of subject, label and path, and optionally dataset, clip, onset, apex, offset, fps.

    A path starts at the table, and names a folder of frames, a video, or a flow file (.flo, .npy). Onset, apex and
    offset are the numbers in the frames' names, or count a video's frames from 0; rows may be intervals of one video.
    `fps` serves the rows that have none. `labels` renames classes, and `people` names a group of datasets whose subject
    ids mean the same people.
    """

    path: Path
    fps: PositiveFloat | None = None
    labels: LabelMap | None = None
    people: str = ""

    def samples(self) -> list[Sample]:
        reader = _Reader(self)
        records = read_table(self.path, ("subject", "label", "path"), aliases=ALIASES).records
        return relabelled(map(reader.sample, records), self.labels)


class _Reader:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._frames_in = cache(numbered_frames)
        self._probe = cache(probe_video)

    def sample(self, record: Record) -> Sample:
        subject, label, written = (record.text(column) for column in ("subject", "label", "path"))
        written = written.replace("\\", "/")
        path = self._manifest.path.parent / Path(written).expanduser()
        if not path.exists():
            raise record.error(f"there is no {path}. A relative path starts at the table's folder.")
        onset, apex, offset = (
            record.whole_number(c) if _known(record, c) else None for c in ("onset", "apex", "offset")
        )
        name = record.get("clip") or written + ("" if onset is None else f"@{onset}")
        fps = record.number("fps") if _known(record, "fps") else self._manifest.fps
        if fps is not None and not 0 < fps < 1e6:
            raise record.error(f"fps is {fps}. It must be above 0.")
        note = ""
        if path.suffix.lower() in FLOW_SUFFIXES and path.is_file():
            content, apex = Lazy("flow", read_flow, path), None
        else:
            try:
                content, first, last = self._clip(path, onset, offset, fps)
            except InputError as error:
                raise record.error(str(error)) from None
            if apex is not None and not first < apex <= last:
                apex, note = None, "The annotated apex is the onset or lies outside the clip, and is not used"
        people = self._manifest.people
        return Sample(subject, name, label, content, dataset=dataset_of(record), people=people, apex=apex, note=note)

    def _clip(self, path: Path, onset: int | None, offset: int | None, fps: float | None) -> tuple[Lazy, int, int]:
        if path.is_dir():
            frames = self._frames_in(path)
            first, last = _interval(path, onset, offset, min(frames), max(frames))
            numbers = [number for number in frames if first <= number <= last]
            if len(numbers) < 2:
                raise InputError(f"{path} has fewer than two frames from {first} to {last}")
            return Lazy("clip", clip_from_images, [frames[n] for n in numbers], numbers, fps), numbers[0], numbers[-1]
        video = self._probe(path)
        first, last = _interval(path, onset, offset, 0, video.frames - 1)
        return Lazy("clip", clip_from_video, path, first, last, fps or video.fps), first, last


def _known(record: Record, column: str) -> bool:
    return record.get(column).casefold() not in _UNKNOWN


def _interval(path: Path, onset: int | None, offset: int | None, lowest: int, highest: int) -> tuple[int, int]:
    first, last = lowest if onset is None else onset, highest if offset is None else offset
    if not lowest <= first < last <= highest:
        raise InputError(
            f"the clip would run from frame {first} to {last}, and {path} has the frames {lowest} to {highest}. "
            "A clip needs two frames or more, all within that range."
        )
    return first, last
