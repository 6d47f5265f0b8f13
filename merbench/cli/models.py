"""``merbench fit`` and ``merbench predict``."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import merbench
from merbench.cli import options
from merbench.core.data.errors import InputError, MethodError, count

SYNTHETIC_MODEL = "The model was trained on SYNTHETIC faces."
CAUTION = "merbench is a research tool. It sorts facial motion into a database's classes, and can't detect lies."


@click.command()
@click.argument("experiment", default="demo")
@options.pipeline
@options.variant
@click.option(
    "--model", type=click.Path(dir_okay=False, path_type=Path), help="[default: OUT/EXPERIMENT/PIPELINE.merbench]"
)
@options.out
@options.data
@options.jobs
@options.device
@options.plugins
def fit(experiment: str, model: Path | None, **settings: Any) -> None:
    """Train one pipeline on all of an experiment's clips, and save it."""
    from merbench.core.data.model_files import check_replaceable
    from merbench.core.data.storage import safe_name

    if model:
        check_replaceable(model)
    trained = merbench.fit(experiment, **settings)
    header = trained.header
    path = model or settings["out"] / header["experiment"] / f"{safe_name(header['pipeline'])}.merbench"
    trained.save(path)
    tuned = f", with {header['tuned']}" if header["tuned"] else ""
    click.echo(f"Trained on {count(header['clips'], 'synthetic clip' if header['synthetic'] else 'clip')}{tuned}.")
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
    help="Draw onset, apex and motion.",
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
    "--landmarks", type=click.Path(dir_okay=False, path_type=Path), help="The points on the clip's first frame."
)
@click.option("--allow-changed-code", is_flag=True, help="Go on although a plugin has changed since the training.")
@options.plugins
def predict(
    model: Path, videos: tuple[Path, ...], as_json: bool, onset: int | None, offset: int | None,
    cropped: bool, picture: Path | None, views: dict[str, str], landmarks: Path | None,
    allow_changed_code: bool, plugins: list[str],
) -> None:  # fmt: skip
    """Find the face and the apex in each video or folder of frames, and name its class.

    Each should hold one expression, starting from a neutral face. This is a research tool, and can't detect lies.
    """
    from merbench.core.results.folders import check_picture
    from merbench.landmark_files import read_landmarks
    from merbench.media import read_any
    from merbench.report.data import write_contact_sheet
    from merbench.report.terminal import console, table

    if (views or landmarks) and len(videos) > 1:
        raise InputError("--view and --landmarks are about one clip, so give one VIDEO")
    if picture:
        check_picture(picture)
    trained, answers = merbench.load_model(model, plugins=plugins, allow_changed_code=allow_changed_code), {}
    for video in videos:
        try:
            content = read_any(video, trained.header["form"], onset, offset)
            if landmarks and isinstance(content, merbench.Clip):
                content = content.replace(landmarks=read_landmarks(landmarks, 0, len(content)))
            others = {
                name: read_any(Path(path), trained.forms.get(name, trained.header["form"]), onset, offset)
                for name, path in views.items()
            }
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
        click.echo("\n" + f"{SYNTHETIC_MODEL} " * synthetic + CAUTION)
    seen = [replace(a.preview, sample=replace(a.preview.sample, clip=v.name)) for v, a in answers.items() if a.preview]
    if picture and seen:
        write_contact_sheet(seen, picture, SYNTHETIC_MODEL)
    if answers.keys() != set(videos):
        raise SystemExit(2)
