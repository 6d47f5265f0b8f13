"""``merbench fit`` and ``merbench predict``."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import merbench
from merbench.cli import options
from merbench.cli.spot import spot_videos
from merbench.core.data.errors import InputError, MethodError, count

if TYPE_CHECKING:
    from merbench.core.workflows.predict import Model

_FILE = click.Path(dir_okay=False, path_type=Path)
SYNTHETIC_MODEL = "The model was trained on SYNTHETIC faces."
CAUTION = "merbench is a research tool. It sorts facial motion into a database's classes, and can't detect lies."


@click.command()
@click.argument("experiment", default="demo")
@options.pipeline
@options.variant
@click.option(
    "--model",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.  [default: OUT/EXPERIMENT/PIPELINE.merbench]",
)
@options.out
@options.data
@options.jobs
@options.device
@options.plugins
def fit(experiment: str, model: Path | None, **settings: Any) -> None:
    """Train one pipeline on all of an experiment's clips, and save it.

    EXPERIMENT is a TOML file or a bundled name; the default is demo.
    """
    from merbench.core.data.model_files import check_replaceable
    from merbench.core.data.storage import safe_name

    if model:
        check_replaceable(model)
    trained = merbench.fit(experiment, **settings)
    header = trained.header
    path = model or settings["out"] / header["experiment"] / f"{safe_name(header['pipeline'])}.merbench"
    trained.save(path)
    tuned = f", with {header['tuned']}" if header["tuned"] else ""
    item = "video" if "spotting" in header else "clip"
    click.echo(f"Trained on {count(header['clips'], 'synthetic ' * header['synthetic'] + item)}{tuned}.")
    click.echo(f"Model: {path}")


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("videos", metavar="VIDEO...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print an array of objects.")
@click.option("--onset", type=click.IntRange(0), help="The first frame to use.  [default: the first]")
@click.option("--offset", type=click.IntRange(0), help="The last frame to use.  [default: the last]")
@click.option("--cropped", is_flag=True, help="The frames show just a face, so don't look for one.")
@click.option(
    "--picture",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.png",
    help="Draw onset, apex and motion or, with --spot, the timeline.",
)
@click.option(
    "--view",
    "views",
    multiple=True,
    metavar="NAME=PATH",
    callback=options.places_by_name,
    help="The clip's content in another view that the model reads.",
)
@click.option(
    "--landmarks",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The face's points, on the clip's first frame or on each frame.",
)
@click.option("--fps", type=click.FloatRange(0, 1e6, min_open=True), help="The frame rate.  [default: the video's]")
@click.option("--spot", is_flag=True, help="Follow the face through a whole recording, and find its expressions.")
@click.option(
    "--spotter", metavar="NAME", help="With --spot: another spotter, which must learn nothing.  [default: the model's]"
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=options.parameters_by_name,
    help="With --spot: a parameter of the spotter.",
)
@click.option("--submission", type=_FILE, metavar="FILE.csv", help="With --spot: write the MEGC challenge's table.")
@click.option(
    "--challenge",
    type=click.Choice(["2022", "2023", "2024"]),
    help="The year of that challenge.  [default: the latest that fits]",
)
@click.option("--allow-changed-code", is_flag=True, help="Go on although a plugin has changed since the training.")
@options.plugins
def predict(
    model: Path, videos: tuple[Path, ...], onset: int | None, offset: int | None, picture: Path | None,
    views: dict[str, str], landmarks: Path | None, fps: float | None, spot: bool, allow_changed_code: bool,
    plugins: list[str], as_json: bool, cropped: bool, **spotting: Any,
) -> None:  # fmt: skip
    """Find the face and the apex in each video or folder of frames, and name its class.

    MODEL is a file that "merbench fit" wrote. Each VIDEO should hold one expression, starting from a neutral face. With
    --spot it may be a whole recording, and each expression in it gets its time and its class. This is a research tool,
    and can't detect lies.
    """
    from merbench.core.results.folders import check_picture
    from merbench.media import read_any

    if (views or landmarks) and len(videos) > 1:
        raise InputError("--view and --landmarks are about one clip, so give one VIDEO")
    if not spot and any(spotting.values()):
        raise InputError("--spotter, --set, --submission and --challenge are for whole recordings. Add --spot.")
    if spot and views:
        raise InputError("--view is about one clip, and --spot about a whole recording. Remove one.")
    if picture:
        check_picture(picture)
    trained = merbench.load_model(model, plugins=plugins, allow_changed_code=allow_changed_code)

    def read(path: Path, view: str = "") -> Any:
        form = trained.forms.get(view, trained.header["form"]) if view else trained.header["form"]
        content = read_any(path, form, onset, offset, long=spot, landmarks=None if view else landmarks)
        return content.replace(fps=fps or content.fps) if isinstance(content, merbench.Clip) else content

    if spot:
        all_answered = spot_videos(
            trained, videos, read, picture, _caption(trained), as_json=as_json, cropped=cropped, **spotting
        )
    else:
        all_answered = _classify(trained, videos, read, picture, as_json=as_json, cropped=cropped, views=views)
    if not all_answered:
        raise SystemExit(2)


def _caption(trained: Model) -> str:
    return f"{SYNTHETIC_MODEL} " * trained.header["synthetic"] + CAUTION


def _classify(
    trained: Model, videos: Sequence[Path], read: Callable[..., Any], picture: Path | None, *,
    as_json: bool, cropped: bool, views: dict[str, str],
) -> bool:  # fmt: skip
    from merbench.report.data import write_contact_sheet
    from merbench.report.terminal import console, table

    answers = {}
    for video in videos:
        try:
            content, others = read(video), {name: read(Path(path), name) for name, path in views.items()}
            answers[video] = trained.predict(content, views=others, cropped=cropped, picture=picture is not None)
        except (InputError, MethodError) as error:
            click.echo(f"error: {video}: {error}", err=True)
    synthetic, classes = trained.header["synthetic"], trained.header["classes"]
    if as_json:
        records = [
            {"video": str(v), "prediction": a.label, "scores": a.scores, "apex": a.apex, "synthetic": synthetic}
            for v, a in answers.items()
        ]
        click.echo(json.dumps(records, indent=1))
    elif answers:
        lines = (
            [v, "" if a.apex is None else f"{a.apex:.10g}", a.label, *(f"{s:.3f}" for s in a.scores.values())]
            for v, a in answers.items()
        )
        console().print(table(["Video", "Apex", "Prediction", *classes], lines, numbers=["Apex", *classes]))
        click.echo(f"\n{_caption(trained)}")
    seen = [replace(a.preview, sample=replace(a.preview.sample, clip=v.name)) for v, a in answers.items() if a.preview]
    if picture and seen:
        write_contact_sheet(seen, picture, SYNTHETIC_MODEL)
    return answers.keys() == set(videos)
