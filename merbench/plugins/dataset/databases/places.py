"""Where an expression's frames lie, and what to do when the sheet and the frames disagree."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from merbench import InputError, Sample
from merbench.plugins.dataset.databases.events import Event
from merbench.plugins.dataset.recordings import Recordings, Span, with_note


@dataclass(frozen=True)
class Place:
    """The folders or videos that could hold an expression. Its place `is_own` if it holds no other."""

    paths: list[Path]
    is_own: bool = False

    @property
    def path(self) -> Path | None:
        """The one that holds it, if that is clear."""
        return self.paths[0] if len(self.paths) == 1 else None


def by_their_frames(spans: Sequence[Span], folders: Mapping[Path, int], recordings: Recordings) -> list[Place]:
    """Gives each of a video's expressions the folder that holds its frames. No folder is given twice.

    Parameters
    ----------
    spans : list of Span
    folders : dict
        For each folder that was cut from the video, which clip its name says it is, from 1.
    recordings : Recordings
    """
    in_time = sorted(range(len(spans)), key=lambda i: spans[i].onset or 0)
    fits: dict[tuple[int, Path], float] = {}
    for path, count in folders.items():
        # A folder that can't be listed still goes to the clip that its name points to, which then says what is wrong.
        fits |= {(i, path): 1e-9 for i in in_time[count - 1 : count]}
        with suppress(InputError):
            frames = recordings.numbers(path)
            fits |= {(i, path): _fit(spans[i], frames, is_named=turn == count) for turn, i in enumerate(in_time, 1)}
    chosen: dict[int, list[Path]] = {}
    for (i, path), fit in sorted(fits.items(), key=lambda item: -item[1]):
        is_free = not any(path in paths for paths in chosen.values())
        # Two folders that fit equally well are copies, and the user has to choose.
        if fit > 0 and is_free and (i not in chosen or fit == fits[i, chosen[i][0]]):
            chosen.setdefault(i, []).append(path)
    return [Place(chosen.get(i, []), is_own=True) for i in range(len(spans))]


def _fit(span: Span, frames: Sequence[int], *, is_named: bool) -> float:
    """From 0, where a folder's frames can't be those of the span, to 1, where they are the same."""
    if span.onset is None or span.offset is None:
        return 0
    if is_named and is_numbered_afresh(span, frames):
        return 1
    if span.offset <= span.onset:
        return 1e-6 * any(frames[0] <= (frame or -1) <= frames[-1] for frame in (span.onset, span.apex))
    common = min(span.offset, frames[-1]) - max(span.onset, frames[0]) + 1
    shorter, longer = sorted((span.offset - span.onset + 1, frames[-1] - frames[0] + 1))
    return common / (shorter + longer - common) if 2 * common > shorter else 0


def check_not_anothers(event: Event, path: Path, frames: Sequence[int], neighbours: Iterable[Event]) -> None:
    """Refuse a folder that was taken for a whole recording, but was cut out for another expression.

    Parameters
    ----------
    event : Event
    path : Path
    frames : list of int
        The frame numbers at `path`.
    neighbours : list of Event
        All expressions that were matched to `path`.
    """
    onset, offset = event.span.onset, event.span.offset
    if onset is None or offset is None or frames[0] <= onset <= max(onset, offset) <= frames[-1]:
        return
    if owner := next((e for e in neighbours if (e.span.onset, e.span.offset) == (frames[0], frames[-1])), None):
        raise InputError(f"{path} holds the frames of {owner.clip}, and there is no folder for this clip")


def is_numbered_afresh(span: Span, frames: Sequence[int]) -> bool:
    """Whether the `frames` are those of the `span`, numbered from 0 or 1 when the clip was cut out."""
    if span.onset is None or span.offset is None:
        return False
    return len(frames) == span.offset - span.onset + 1 and frames[0] <= 1


def mended(sample: Sample, span: Span, own_frames: Sequence[int] | None) -> tuple[Sample, Span]:
    """Makes the best of a `span` that doesn't fit, and notes that on the `sample`.

    `own_frames` are the numbers in a folder or video that holds this clip alone.
    """
    if span.onset is None or span.offset is None:
        return sample, span
    everything = replace(span, onset=None, offset=None)
    if own_frames and span.offset <= span.onset:
        return with_note(sample, "Onset and offset are impossible, so the whole folder is the clip"), everything
    if span.offset == 0 and span.apex is not None and span.apex > span.onset:
        ended = replace(span, offset=span.apex)
        return with_note(sample, "No offset is annotated, so the clip ends at its apex"), ended
    if own_frames and is_numbered_afresh(span, own_frames):
        if span.apex is None or span.apex_from is not None:
            return sample, everything
        return sample, replace(everything, apex=span.apex - span.onset + own_frames[0])
    return sample, span
