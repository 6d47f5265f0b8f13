"""``merbench predict --spot``."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from merbench.core.data.errors import InputError, MethodError

if TYPE_CHECKING:
    from merbench import Clip
    from merbench.core.workflows.predict import Model
    from merbench.report.timeline import TimedVideo

_CUT_SHORT = "The file ends before its header says, so the rest of the recording is missing. Copy it again."


def spot_videos(
    model: Model, videos: Sequence[Path], read: Callable[..., Any], picture: Path | None, caption: str, *,
    as_json: bool, submission: Path | None, challenge: str | None, **options: Any,
) -> bool:  # fmt: skip
    """Print, draw and write what is found, and say whether every video had an answer."""
    from merbench.core.data.storage import write_whole
    from merbench.report.timeline import MAX_DRAWN_VIDEOS, timeline_picture

    if picture and len(videos) > MAX_DRAWN_VIDEOS:
        raise InputError(f"--picture: it has room for {MAX_DRAWN_VIDEOS} videos, not {len(videos)}")
    if challenge and not submission:
        raise InputError("--challenge says which table --submission writes, so give that too")
    year = submission and _year_of_submission(submission, challenge, model)
    found = _timelines(model, videos, read, **options)
    all_answered = len(found) == len(videos) and not any(_CUT_SHORT in video.timeline.notes for video in found)
    _print(found, model, caption, as_json=as_json)
    if picture and found:
        write_whole(picture, timeline_picture(found, model.header["classes"], caption))
    # A submission that lacks a video would count as one in which nothing was found there.
    if submission and year and all_answered:
        _write_submission(found, submission, year)
    elif submission:
        click.echo(f"error: {submission} was not written, since a video has no whole answer", err=True)
    return all_answered


def _timelines(model: Model, videos: Sequence[Path], read: Callable[[Path], Clip], **options: Any) -> list[TimedVideo]:
    """Give the timeline of each video that has one. `options` are those of `Model.spot`."""
    from merbench.media import frame_seconds, is_cut_short, numbered_frames
    from merbench.report.progress import TerminalProgress
    from merbench.report.timeline import TimedVideo

    found = []
    for video in videos:
        try:
            timeline = model.spot(read(video), progress=TerminalProgress(), **options)
            if video.is_dir():
                found.append(TimedVideo(str(video), timeline, first=min(numbered_frames(video))))
            else:
                timeline.notes.extend([_CUT_SHORT] * is_cut_short(video))
                found.append(TimedVideo(str(video), timeline, frame_seconds(video)))
        except (InputError, MethodError) as error:
            click.echo(f"error: {video}: {error}", err=True)
    return found


def _print(found: Sequence[TimedVideo], model: Model, caption: str, *, as_json: bool) -> None:
    """Print tables, or one array of objects."""
    from merbench.report.timeline import show_timeline

    if as_json:
        click.echo(json.dumps([video.record() | {"synthetic": model.header["synthetic"]} for video in found], indent=1))
    elif found:
        for video in found:
            show_timeline(video, model.header["classes"])
        click.echo(caption)


def _year_of_submission(file: Path, year: str | None, model: Model) -> str:
    """Give the challenge whose table is written: by default the latest that the model can fill."""
    from merbench.core.results.submissions import COLUMNS, years_for

    years = years_for(named=bool(model.header["classes"]))
    if year and year not in years:
        raise InputError(f"--challenge: the table of {year} needs classes, and the model names none")
    if file.exists():
        with file.open(encoding="utf-8", errors="replace") as earlier:
            if tuple(earlier.readline(200).strip().split(",")) not in COLUMNS.values():
                raise InputError(f"{file} is there already, and isn't a submission. Name another file.")
    return year or years[-1]


def _write_submission(found: Sequence[TimedVideo], file: Path, year: str) -> None:
    """A video is named as its file, and its subject by what comes before the first underscore."""
    from merbench.core.data.storage import write_whole
    from merbench.core.results.files import to_csv
    from merbench.core.results.submissions import submission, years_for

    names = [path.name if path.is_dir() else path.stem for path in (Path(video.name).resolve() for video in found)]
    if len(set(names)) < len(names):
        raise InputError(f"--submission: two videos are called {max(names, key=names.count)}. Rename one.")
    events = [
        (name.partition("_")[0], name, event)
        for name, video in zip(names, found, strict=True)
        for event in video.timeline.events
    ]
    if year not in years_for(named=all(event.label for _, _, event in events)):
        raise InputError(f"--submission: the table of {year} needs a class for each event, and one has none")
    write_whole(file, to_csv(submission(year, events)).encode())
