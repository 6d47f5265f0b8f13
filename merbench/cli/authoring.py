"""``merbench check`` and ``merbench new-plugin``."""

from pathlib import Path
from typing import Any

import click

from merbench.cli import options
from merbench.core.methods.hookspecs import KINDS


@click.command()
@click.argument("kind", required=False)
@click.argument("name", required=False)
@click.option(
    "--set",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    callback=options.parameters_by_name,
    help="Build the method with this parameter. May be repeated.",
)
@click.option(
    "--timeout", type=click.FloatRange(0, min_open=True), default=60, show_default=True, help="Seconds for each check."
)
@options.plugins
def check(kind: str | None, name: str | None, parameters: dict[str, Any], timeout: float, plugins: list[str]) -> None:
    """Check that methods behave as their kind must.

    With KIND and NAME it checks one method, with KIND those of one kind, and otherwise all. The exit status is 1 if
    any fails, or if a plugin is broken.
    """
    from merbench.core.methods.registry import Registry
    from merbench.testing import Checker

    if parameters and not name:
        raise click.UsageError("--set is for one method. Give its KIND and NAME.")
    registry = Registry(plugins)
    entries = [registry.find(kind, name)] if kind and name else registry.of_kind(kind)
    statuses = []
    with Checker(registry, timeout) as checker:
        for entry in entries:
            report = checker.check(entry, parameters)
            statuses.append(report.status)
            click.secho(str(report), fg={"failed": "red", "skipped": "yellow"}.get(report.status))
    for problem in registry.problems:
        click.secho(f"broken: {problem}", fg="red")
    click.echo(", ".join(f"{statuses.count(status)} {status}" for status in ("passed", "failed", "skipped")))
    if "failed" in statuses or (registry.problems and not name):
        raise SystemExit(1)


@click.command("new-plugin")
@click.argument("name")
@click.option("--kind", required=True, type=click.Choice(list(KINDS)), help="The stage that the method is for.")
def new_plugin(name: str, kind: str) -> None:
    """Write a package in ./NAME with a working method, a test and an experiment."""
    from merbench.scaffold import next_steps, write_package

    method = write_package(name, kind, Path())
    click.echo(f"Wrote {name}/. The method is in {method}. Next:\n")
    for line in next_steps(name, kind, f"./{name}"):
        click.echo(f"  {line}")
