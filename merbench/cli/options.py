"""Options that several commands share."""

import tomllib
from pathlib import Path
from typing import Any

import click

DEFAULT_OUT = Path("merbench-runs")


def places_by_name(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """Read a repeated NAME=PATH."""
    places = {}
    for value in values:
        name, _, path = value.partition("=") if "=" in value else ("", "", value)
        if not path or name in places:
            raise click.BadParameter(f"write NAME=PATH, once for each name, not {value!r}")
        places[name] = path
    return places


def parameters_by_name(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    """Read a repeated NAME=VALUE, whose values are written as in an experiment file."""
    parameters = {}
    for name, equals, text in (value.partition("=") for value in values):
        if not equals:
            raise click.BadParameter(f"write NAME=VALUE, not {name!r}")
        try:
            parameters[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:  # A word or a path needs no quotes here.
            parameters[name] = text
    return parameters


out = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_OUT,
    show_default=True,
    help="The folder for results, the cache and MLflow's database.",
)
data = click.option(
    "--data",
    multiple=True,
    metavar="NAME=PATH",
    callback=places_by_name,
    help="Where a dataset is. NAME.OPTION=PATH sets another of its paths, or a view.",
)
plugins = click.option(
    "--plugin", "plugins", multiple=True, metavar="FILE.py", help="A Python file that offers more methods."
)
jobs = click.option("--jobs", type=int, metavar="N", help="How many cores to use.  [default: all]")
device = click.option(
    "--device", default="auto", show_default=True, help="Where networks run: auto, cpu, cuda, cuda:N or mps."
)
pipeline = click.option("--pipeline", help="The name of the pipeline, if the experiment has several.")
variant = click.option("--variant", help='Which point of its sweep, as the leaderboard names it: "flow=tvl1".')
