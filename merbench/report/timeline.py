"""What ``merbench predict --spot`` prints and draws."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.context import to_png
from merbench.core.data.errors import count
from merbench.core.data.lettering import fitted, fitted_apart
from merbench.pictures import add_legend
from merbench.report.terminal import console, table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from merbench.core.data.intervals import Interval
    from merbench.core.workflows.spot import Timeline

MAX_DRAWN_VIDEOS = 12
_MAX_LINES = 12
_SECONDS_IN_A_LINE = 60
_TICK_SECONDS = (0.1, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600)
# Okabe and Ito's, which people with a colour blindness can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#f0e442")
_NO_CLASS, _NO_FACE = "#444444", "#dddddd"


@dataclass(frozen=True)
class TimedVideo:
    """A video's `timeline`, and the `seconds` at which each frame is shown, if its file says so.

    Otherwise time is counted from the frame whose number is `first`.
    """

    name: str
    timeline: Timeline
    seconds: Array | None = None
    first: int = 0

    def time(self, frame: float) -> float:
        """Give the seconds from the start of the video to a frame."""
        if self.seconds is None:
            return (frame - self.first) / self.timeline.fps
        return float(np.interp(frame, np.arange(len(self.seconds)), self.seconds))

    def record(self) -> dict[str, Any]:
        """Give all of it as plain values, for JSON."""
        found = self.timeline
        events = [
            self._span(*event)
            | {"apex": _plain(event.apex), "type": event.kind, "strength": event.strength}
            | {"prediction": event.label or None, "scores": event.scores}
            for event in found.events
        ]
        return {
            "video": self.name,
            "fps": found.fps,
            "events": events,
            "skipped": [self._span(*part) for part in found.skipped],
            "cuts": [{"frame": _plain(frame), "time": round(self.time(frame), 3)} for frame in found.cuts],
            "notes": found.notes,
        }

    def _span(self, first: float, last: float) -> dict[str, Any]:
        times = {"start": round(self.time(first), 3), "end": round(self.time(last), 3)}
        return times | {"onset": _plain(first), "offset": _plain(last)}


def clock(seconds: float, decimals: int = 2) -> str:
    """Write seconds as a player does, such as ``1:05.40``."""
    minutes, rest = divmod(round(seconds, decimals), 60)
    return f"{minutes:.0f}:{rest:0{2 + decimals + bool(decimals)}.{decimals}f}"


def show_timeline(video: TimedVideo, classes: Sequence[str]) -> None:
    """Print a table of the events, and what was skipped."""
    screen, found = console(), video.timeline
    first, last = map(video.time, found.frames)
    screen.print(f"{video.name}: {count(len(found.events), 'event')} in {last - first:,.1f} s", style="bold")
    numbers = ["#", "Start", "End", "Frames", "Strength", *classes]
    lines = (
        [
            number,
            *(clock(video.time(frame)) for frame in event),
            f"{event.onset:.10g}–{event.offset:.10g}",
            "" if event.strength is None else f"{event.strength:.3g}",
            event.kind,
            *[event.label][: len(classes)],
            *(f"{event.scores[name]:.3f}" if name in event.scores else "" for name in classes),
        ]
        for number, event in enumerate(found.events, 1)
    )
    if found.events:
        screen.print(table([*numbers[:5], "Type", *["Prediction"][: len(classes)], *classes], lines, numbers=numbers))
    if found.skipped:
        parts = (f"{clock(video.time(a))}–{clock(video.time(b))} (frames {a:.10g}–{b:.10g})" for a, b in found.skipped)
        screen.print(f"Skipped, since no face could be followed: {', '.join(parts)}", soft_wrap=True)
    if found.cuts:
        screen.print(f"Cuts: {', '.join(clock(video.time(frame)) for frame in found.cuts)}", soft_wrap=True)
    for note in found.notes:
        screen.print(f"Note: {note}", soft_wrap=True)
    screen.print()


def timeline_picture(videos: Sequence[TimedVideo], classes: Sequence[str], caption: str) -> bytes:
    """Draw each video as a band of time. A long one is folded into several lines, as text is."""
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    colours = {name: _COLOURS[i % len(_COLOURS)] for i, name in enumerate(classes)} | {"": _NO_CLASS}
    lines = [(video, *span) for video in videos for span in _folded(video, _MAX_LINES // len(videos))]
    figure = Figure(figsize=(11, 1.3 + 0.95 * len(lines) + 0.25 * len(videos)), dpi=110, layout="constrained")
    for axes, (video, start, end) in zip(figure.subplots(len(lines), squeeze=False)[:, 0], lines, strict=True):
        _draw_line(axes, video, start, end, colours)
    shown = {event.label for video in videos for event in video.timeline.events}
    keys: list[tuple[str, Any]] = [(name or "event", Patch(color=colours[name])) for name in colours if name in shown]
    keys += [("no face", Patch(color=_NO_FACE)), ("cut", Line2D([], [], color="black", linestyle=":"))]
    names = fitted_apart([name for name, _ in keys], 9, 2)
    add_legend(figure, [handle for _, handle in keys], names, loc="outside lower center", ncols=5)
    figure.suptitle(fitted(caption, 82, 3), fontsize=9, color="#566173", parse_math=False)
    return to_png(figure)


def _folded(video: TimedVideo, most: int) -> list[tuple[float, float]]:
    first, last = map(video.time, video.timeline.frames)
    if last - first <= 1.5 * _SECONDS_IN_A_LINE or most < 2:
        return [(first, last)]
    length = _SECONDS_IN_A_LINE * math.ceil((last - first) / _SECONDS_IN_A_LINE / most)
    return [(start, start + length) for start in np.arange(first, last, length)]


def _draw_line(axes: Axes, video: TimedVideo, start: float, end: float, colours: dict[str, str]) -> None:
    found, free = video.timeline, -math.inf
    first, last = map(video.time, found.frames)
    for part in found.skipped:
        axes.axvspan(*map(video.time, part), color=_NO_FACE, linewidth=0.5)
    for frame in found.cuts:
        axes.axvline(video.time(frame), color="black", linestyle=":", linewidth=1.2)
    for number, event in enumerate(found.events, 1):
        left, right = map(video.time, event)
        if right >= start and left <= end:
            _draw_event(axes, event, left, right, colours)
            if free <= (middle := (left + right) / 2) and start <= middle <= end:  # Numbers don't cover each other.
                axes.text(middle, 2.05, str(number), fontsize=8, horizontalalignment="center")
                free = middle + (end - start) * 0.009 * (len(str(number)) + 0.5)
    axes.set(xlim=(start, end), ylim=(0, 2.6), yticks=[0.5, 1.5], yticklabels=["macro", "micro"])
    step = next((step for step in _TICK_SECONDS if end - start <= 12 * step), 3600)
    ticks = step * np.arange(math.ceil(start / step), min(end, last) // step + 1)
    axes.set_xticks(ticks, [clock(tick, int(step < 1)) for tick in ticks])
    axes.tick_params(labelsize=9, left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_bounds(start, min(end, last))
    if start == first:
        title = fitted(f"{video.name}: {count(len(found.events), 'event')}", 62)
        axes.set_title(title, loc="left", fontsize=11, parse_math=False)


def _draw_event(axes: Axes, event: Interval, left: float, right: float, colours: dict[str, str]) -> None:
    """The outline keeps an event in sight that is narrower than a pixel, or that another overlaps."""
    lane, colour = float(event.kind == "micro"), colours.get(event.label, _NO_CLASS)
    axes.broken_barh(
        [(left, right - left)], (lane + 0.1, 0.8), facecolor=(colour, 0.6), edgecolor=colour, linewidth=1.2
    )


def _plain(frame: float | None) -> float | None:
    return int(frame) if frame is not None and frame == int(frame) else frame
