"""Checks the annotated events of one long video."""

import math
import numbers
from dataclasses import replace

from merbench.core.data.clips import Clip
from merbench.core.data.errors import describe
from merbench.core.data.intervals import Interval
from merbench.core.data.samples import Sample
from merbench.core.methods import contracts


def with_checked_events(video: Sample) -> Sample:
    """Give the video with `Interval` records, and with a problem if one of them can't be right."""
    try:
        events = tuple(map(Interval.of, video.intervals))
    except TypeError:
        events = None
    if events is None or not all(isinstance(end, numbers.Real) and math.isfinite(end) for e in events for end in e):
        raise contracts.InvalidOutput(f"{video.id}: each of its intervals must be a first and a last frame")
    video = replace(video, intervals=events)
    if video.problem or video.left_out or not events:
        return video
    problems = [f"{_named(event)} ends before it starts" for event in events if event.offset < event.onset]
    listed = [(*event, event.kind, event.label) for event in events]
    problems += [f"{_named(event)} is listed twice" for i, event in enumerate(events) if listed[i] in listed[:i]]
    try:
        content = video.load()
    except Exception as error:
        return replace(video, problem=describe(error))
    if isinstance(content, Clip) and len(content):
        first, last = content.times[[0, -1]]
        problems += [
            f"{_named(event)} {'ends past' if event.offset > last else 'lies before'} the video, which has the frames "
            f"{first:.10g} to {last:.10g}"
            for event in events
            if event.onset <= event.offset and not first <= event.offset <= last
        ]
    return replace(video, problem=". Also, ".join(problems) + ". Mend its annotation." * bool(problems))


def _named(event: Interval) -> str:
    return f"the event from frame {event.onset:.10g} to {event.offset:.10g}"
