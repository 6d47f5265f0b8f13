"""Cuts a clip out of a frame folder or a video, and says what was odd about it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from merbench import InputError, Lazy, Sample, media
from merbench.landmark_files import LANDMARK_SUFFIXES, with_landmarks
from merbench.landmark_frames import FrameSource, Numbering, row_of_first_frame
from merbench.media.images import by_frame_number

BAD_APEX = "The annotated apex is the onset or lies outside the clip, so it is spotted instead"
GAPS = "Some frames between onset and offset are missing"


@dataclass(frozen=True)
class Span:
    """Frame numbers as annotated. An end that is None is that of the recording.

    An apex from the user's own table has that row as its `apex_place`, and must lie in the clip. With `apex_from`, it
    counts the clip's frames from that number.
    """

    onset: int | None = None
    apex: int | None = None
    offset: int | None = None
    apex_from: int | None = None
    apex_place: str = ""


def unusable(subject: str | None, clip: str, label: str, problem: str, **details: Any) -> Sample:
    """A sample of that `subject`, `clip` and `label` with a `problem` and no content. `details` are further fields."""
    return Sample(subject, clip, label, Lazy("clip", _refuse, problem), problem=problem, **details)


def with_note(sample: Sample, note: str) -> Sample:
    """The `sample` with one more `note`."""
    return replace(sample, note="\n".join(filter(None, (sample.note, note))))


def with_problem(sample: Sample, problem: str) -> Sample:
    """The `sample` with a `problem` that starts with the place where it is listed, unless it has one already."""
    if sample.problem:
        return sample
    problem = problem if problem.startswith(sample.place) else f"{sample.place}: {problem}"
    return replace(sample, problem=problem, content=Lazy(sample.form, _refuse, problem))


def without_sharing(samples: Sequence[Sample], sources: Iterable[Hashable | None], cure: str) -> list[Sample]:
    """Gives a problem to clips that were matched to one file or folder, since it can be right for only one.

    Parameters
    ----------
    samples : list of Sample
    sources : list
        What each sample was matched to, or None.
    cure : str
        What the user should do.
    """
    pairs, names = list(zip(samples, sources, strict=True)), defaultdict(set)
    for sample, source in pairs:
        names[source].add(sample.id)
    return [
        with_problem(sample, f"{source} would serve both this clip and {min(others)}. {cure}")
        if source is not None and (others := names[source] - {sample.id})
        else sample
        for sample, source in pairs
    ]


def _refuse(problem: str) -> None:
    raise InputError(problem)


class Recordings:
    """Lists each folder, and opens each video, once.

    Parameters
    ----------
    limit : int
        The most frames that a clip may have.
    count_from : int
        The number of a video's first frame.
    """

    def __init__(self, limit: int = media.MAX_CLIP_FRAMES, count_from: int = 0) -> None:
        self._frames_in = cache(media.numbered_frames)
        self._probe = cache(media.probe_video)
        self._landmarks_in = cache(_numbered_landmarks)
        self.numbers = cache(self._numbers)
        self._limit, self._count_from = limit, count_from

    def _numbers(self, path: Path) -> Sequence[int]:
        if path.is_dir():
            return list(self._frames_in(path))
        if not (frames := self._probe(path).frames):
            raise InputError(f"{path} holds no frames")
        return range(self._count_from, self._count_from + frames)

    def cut(
        self,
        sample: Sample,
        path: Path,
        span: Span,
        fps: float | None,
        landmarks: Path | None = None,
        *,
        strict: bool = True,
    ) -> Sample:
        """The sample with its content and apex. Raises `InputError` if the clip is not in the recording.

        Parameters
        ----------
        sample : Sample
        path : Path
            A folder of frames, or a video.
        span : Span
        fps : float or None
            By default, that of the video.
        landmarks : Path, optional
            A file, or a folder with a file for each frame.
        strict : bool
            If false, frames at either end of the span may be missing.
        """
        numbers = self.numbers(path)
        first = numbers[0] if span.onset is None else span.onset
        last = numbers[-1] if span.offset is None else span.offset
        kept = numbers[bisect_left(numbers, first) : bisect_right(numbers, last)]
        if len(kept) < 2 or (strict and not numbers[0] <= first < last <= numbers[-1]):
            raise InputError(
                f"the clip would run from frame {first} to {last}, and {path} has the frames {numbers[0]} to "
                f"{numbers[-1]}. A clip needs two frames or more, all within that range."
            )
        if len(kept) > self._limit:
            raise InputError(f"its {len(kept):,} frames are past the limit of {self._limit:,}. Check onset and offset.")
        if files := self._frames_in(path) if path.is_dir() else None:
            content = Lazy("clip", media.clip_from_images, [files[n] for n in kept], kept, fps)
        else:
            info = self._probe(path).part(kept[0] - self._count_from, kept[-1] - self._count_from)
            fps = fps or info.fps
            content = Lazy("clip", media.clip_from_video, path, kept[0], kept[-1], fps, info, self._count_from)
        if landmarks:
            source = FrameSource.of(numbers, kept, files)
            file = self._file_of_first_frame(landmarks, source) if landmarks.is_dir() else landmarks
            content = Lazy("clip", with_landmarks, content, file, source)
        apex = _own_apex(span, kept) if span.apex_place else span.apex
        possible = apex is not None and kept[0] < apex <= kept[-1]
        length = len(kept) if span.onset is None or span.offset is None else last - first + 1
        sample = replace(sample, content=content, apex=apex if possible else None, length=length, fps=fps)
        sample = sample if possible or apex is None else with_note(sample, BAD_APEX)
        return sample if len(kept) == last - first + 1 else with_note(sample, GAPS)

    def _file_of_first_frame(self, folder: Path, source: FrameSource) -> Path:
        files = self._landmarks_in(folder)
        # The only file of a folder is the first frame's if it bears that frame's number.
        if list(files) == [source.clip[-1].onset]:
            return files[source.clip[-1].onset]
        return list(files.values())[row_of_first_frame(folder, len(files), Numbering(np.array(list(files))), source)]


def _own_apex(span: Span, kept: Sequence[int]) -> int:
    numbers = kept if span.apex_from is None else range(span.apex_from, span.apex_from + len(kept))
    if span.apex is None or not numbers[0] <= span.apex <= numbers[-1]:
        raise InputError(
            f"its apex is {span.apex} ({span.apex_place}), and it has the frames {numbers[0]} to {numbers[-1]}. "
            + (
                "If that table counts within each clip, set apexes_from = 0 or 1."
                if span.apex_from is None
                else "Mend it."
            )
        )
    return span.apex if span.apex_from is None else kept[span.apex - span.apex_from]


def _numbered_landmarks(folder: Path) -> dict[int, Path]:
    if not (files := [file for file in media.visible(folder) if file.suffix.lower() in LANDMARK_SUFFIXES]):
        raise InputError(f"there are no landmark files in {folder}")
    return by_frame_number(files)
