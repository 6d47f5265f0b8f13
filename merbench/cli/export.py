"""``merbench export``."""

import json
from pathlib import Path
from typing import Any

import click

import merbench
from merbench.cli import options
from merbench.core.data.errors import count


@click.command()
@click.argument("experiment", default="demo")
@click.option(
    "--stage", required=True, type=click.Choice(["apex", "frames", "flow", "features"]), help="What to write."
)
@click.option(
    "--to",
    required=True,
    type=click.Path(path_type=Path),
    help="A new folder. For apex also FILE.csv, and for features FILE.npz or FILE.csv.",
)
@options.pipeline
@options.variant
@click.option("--input", help="Which of the pipeline's inputs, if it has several.")
@options.out
@options.data
@options.jobs
@options.device
@options.plugins
def export(experiment: str, stage: str, to: Path, **settings: Any) -> None:
    """Write the apexes, cropped frames, flow or features of every clip, with a table.

    EXPERIMENT is a TOML file or a bundled name; the default is demo. The files come from the database, so its
    licence says whether you may share them.
    """
    exported = merbench.export(experiment, stage, to, **settings)
    click.echo(f"Wrote {count(exported.clips, 'clip')}, listed in {exported.table}")
    if exported.dataset:
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in exported.dataset.items())
        click.echo("\n".join(["To read them back:", "", "[datasets.exported]", *lines]))
