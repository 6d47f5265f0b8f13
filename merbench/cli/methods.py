"""``merbench list`` and ``merbench show``."""

import json

import click

from merbench.cli import options


@click.command("list")
@click.argument("kind", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print an array of objects.")
@click.option("--markdown", is_flag=True, help="Print the methods as tables, with their references.")
@options.plugins
def list_methods(kind: str | None, as_json: bool, markdown: bool, plugins: list[str]) -> None:
    """List the methods, or the bundled experiments.

    KIND is dataset, preprocess, spotter, flow, features, augmenter, adapter, classifier, protocol or experiments.
    """
    from merbench.core.methods.registry import Registry
    from merbench.report import catalogue

    registry = Registry(plugins)
    records = catalogue.experiments() if kind == "experiments" else catalogue.methods(registry, kind)
    if as_json:
        click.echo(json.dumps(records, indent=1))
    elif markdown and kind != "experiments":
        click.echo(catalogue.as_markdown(records))
    else:
        catalogue.show_list(records)
    errors = [record["error"] for record in records if record.get("error")]
    for problem in dict.fromkeys([*registry.problems, *errors]):
        click.echo(f"broken: {problem}", err=as_json)


@click.command()
@click.argument("kind")
@click.argument("name")
@options.plugins
def show(kind: str, name: str, plugins: list[str]) -> None:
    """Explain a method and each of its parameters, with their types and defaults.

    KIND and NAME are as "merbench list" prints them, as in "merbench show flow tvl1".

    "merbench show experiment NAME" prints a bundled experiment's file, to copy and change.
    """
    from merbench.core.methods.registry import Registry
    from merbench.report import catalogue, method_details

    if kind == "experiment":
        click.echo(catalogue.experiment_text(name), nl=False)
    else:
        method_details.show_method(Registry(plugins).find(kind, name))
