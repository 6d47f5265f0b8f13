"""Puts a sheet's expressions into their long video, and mends or names the rows that are impossible."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from merbench import InputError, Interval, Sample
from merbench.plugins.dataset.databases.events import Event
from merbench.plugins.dataset.recordings import with_note

_NO_OFFSET = "An event has no offset, so it ends at its apex"
_NO_ONSET = "An event has the onset 0, so it starts at the first frame"
_OVERRUN = "An event of the official sheet ends past the video. It still counts, and is cut at the last frame"
_SKIPPED = "Events that are impossible are left out, since skip_events is set"


def with_events(video: Sample, events: Sequence[Event], frames: Sequence[int], *, skip: bool | None) -> Sample:
    """Give the video with its intervals, or with a problem that names each impossible row.

    Parameters
    ----------
    video : Sample
    events : list of Event
        Each has its class, or an empty text, as `emotion`.
    frames : list of int
        The numbers of the video's frames.
    skip : bool or None
        Whether to leave impossible events out. It is None for a database that has no such option.
    """
    intervals, notes, problems = [], [], []
    for event in events:
        try:
            interval, mends = _interval(event, frames[0], frames[-1])
        except InputError as error:
            problems.append(str(error))
        else:
            intervals.append(interval)
            notes += [event.note, *mends]
    video = replace(video, intervals=tuple(intervals))
    for note in dict.fromkeys([*notes, _SKIPPED if problems and skip else ""]):
        video = with_note(video, note)
    if skip or not problems:
        return video
    other_way = "" if skip is None else " set skip_events = true to keep the video without such events,"
    cure = f'Mend the sheet,{other_way} or add "{video.subject}/{video.clip}" to `exclude`.'
    return replace(video, problem=f"{' Also, '.join(problems)} {cure}")


def only_clips(title: str, path: Path, example: str) -> str:
    """Give the message for a release that has no whole recordings.

    Parameters
    ----------
    title : str
        The database's name.
    path : Path
        What was found in their place.
    example : str
        The folder of a whole recording.
    """
    return (
        f"spotting needs the whole recordings of {title}, such as {example}. {path} is not one of them, and a release "
        "with a folder for each clip has none. Give as `path` a folder that holds only the whole recordings."
    )


def _interval(event: Event, first: int, last: int) -> tuple[Interval, list[str]]:
    """Give an event's interval in a video of those frames, and a note on each thing that was mended."""
    onset, apex, offset, notes = event.span.onset, event.span.apex, event.span.offset, []
    if event.problem or onset is None or offset is None:
        raise InputError(event.problem)
    where = f"{event.record.place if event.record else event.clip}: the interval {onset} to {offset}"
    if offset == 0 and apex is not None and apex > onset:
        offset = apex
        notes.append(_NO_OFFSET)
    if offset < onset:
        raise InputError(f"{where} ends before it starts.")
    if onset == 0 < first <= offset:
        onset = first
        notes.append(_NO_ONSET)
    if offset > last and event.may_overrun:
        onset, offset = min(onset, last), last
        notes.append(_OVERRUN)
    if offset > last:
        raise InputError(f"{where} ends past the video's last frame, {last}.")
    if onset < first:
        raise InputError(f"{where} starts before the video's first frame, {first}.")
    apex = apex if apex is not None and onset < apex <= offset else None
    return Interval(onset, offset, kind=event.kind, label=event.emotion, apex=apex), notes
