"""Cuts a clip out of a frame folder or a video, and says what was odd about it."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from merbench import InputError, Lazy, Sample, media
from merbench.landmark_files import with_landmarks

BAD_APEX = "The annotated apex is the onset or lies outside the clip, so it is spotted instead"
GAPS = "Some frames between onset and offset are missing"


@dataclass(frozen=True)
class Span:
    """Frame numbers as annotated. An end that is None is that of the recording."""

    onset: int | None = None
    apex: int | None = None
    offset: int | None = None


def unusable(subject: str, clip: str, label: str, problem: str, **details: Any) -> Sample:
    return Sample(subject, clip, label, Lazy("clip", _refuse, problem), problem=problem, **details)


def with_note(sample: Sample, note: str) -> Sample:
    return replace(sample, note="\n".join(filter(None, (sample.note, note))))


def _refuse(problem: str) -> None:
    raise InputError(problem)


class Recordings:
    """Lists each folder, and opens each video, once."""

    def __init__(self, limit: int = media.MAX_CLIP_FRAMES) -> None:
        self.frames_in = cache(media.numbered_frames)
        self._probe = cache(media.probe_video)
        self._limit = limit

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
        """`sample` with its content and apex, or with the problem. Unless `strict`, its end frames may be missing."""
        try:
            numbers = list(self.frames_in(path)) if path.is_dir() else range(self._probe(path).frames)
            if not numbers:
                raise InputError(f"{path} holds no frames")
            first = numbers[0] if span.onset is None else span.onset
            last = numbers[-1] if span.offset is None else span.offset
            kept = numbers[bisect_left(numbers, first) : bisect_right(numbers, last)]
            if len(kept) < 2 or (strict and not numbers[0] <= first < last <= numbers[-1]):
                raise InputError(
                    f"the clip would run from frame {first} to {last}, and {path} has the frames {numbers[0]} to "
                    f"{numbers[-1]}. A clip needs two frames or more, all within that range."
                )
            if len(kept) > self._limit:
                raise InputError(
                    f"its {len(kept):,} frames are past the limit of {self._limit:,}. Give onset and offset."
                )
        except InputError as error:
            return replace(sample, problem=str(error))
        if path.is_dir():
            content = Lazy("clip", media.clip_from_images, [self.frames_in(path)[n] for n in kept], kept, fps)
        else:
            content = Lazy("clip", media.clip_from_video, path, first, last, fps or self._probe(path).fps)
        if landmarks:
            content = Lazy("clip", with_landmarks, content, landmarks, bisect_left(numbers, first))
        possible = span.apex is not None and kept[0] < span.apex <= kept[-1]
        sample = replace(sample, content=content, apex=span.apex if possible else None, problem="")
        sample = sample if possible or span.apex is None else with_note(sample, BAD_APEX)
        return sample if len(kept) == last - first + 1 else with_note(sample, GAPS)
