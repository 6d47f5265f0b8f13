"""``merbench table``."""

from pathlib import Path
from typing import Any

import click

from merbench.cli import options


@click.command()
@click.argument("folders", metavar="[RESULTS]...", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--layout",
    type=click.Choice(["megc", "tasks", "ablation", "units", "spotting"]),
    help="Which table.  [default: the only one that fits]",
)
@click.option(
    "--format",
    type=click.Choice(["latex", "markdown", "csv"]),
    default="latex",
    show_default=True,
    help="The language of the table.",
)
@click.option(
    "--pipeline",
    "pipelines",
    multiple=True,
    metavar="NAME",
    help="Show this pipeline. Repeat it for more, in the order that you want.  [default: all, best first]",
)
@click.option("--score", "scores", multiple=True, metavar="NAME", help="Show this score, such as uar. May be repeated.")
@click.option("--rows", metavar="KEY", help="For ablation: the swept key that runs down.")
@click.option("--columns", metavar="KEY", help="For ablation: the swept key that runs across, or pipeline, or none.")
@click.option("--intervals", is_flag=True, help="Add the 95% intervals.")
@click.option("--spread/--no-spread", default=True, show_default=True, help="Add the standard deviation over seeds.")
@click.option("--published/--no-published", default=True, show_default=True, help="Add the published rows.")
@click.option("--percent/--no-percent", default=None, help="Print per cent.  [default: for tasks and units]")
@click.option("--decimals", type=int, metavar="N", help="The digits after the point.  [default: the layout's]")
@click.option("--rename", nargs=2, multiple=True, metavar="OLD NEW", help="Give a row or a heading another name.")
@click.option(
    "--width", type=float, metavar="MM", help="For LaTeX: the text width of a one-column paper.  [default: two columns]"
)
def table(
    folders: tuple[Path, ...], layout: str | None, format: str, rename: tuple[tuple[str, str], ...], **others: Any
) -> None:
    """Print a table to paste into a paper.

    Each of RESULTS is an --out folder or one experiment's, from any machine; the default is merbench-runs.

    \b
    megc      UF1 and UAR, on all clips and on each database
    tasks     methods by cross-database tasks, with the means
    ablation  one swept key against another
    units     the F1 of each action unit, and the mean
    spotting  TP, FP, FN, precision, recall and F1 in long videos, and STRS
    """
    from merbench.report.comparisons import load_all
    from merbench.report.layouts.fragments import fragment
    from merbench.report.layouts.options import Options

    chosen = Options(rename=dict(rename), **others)
    printed = fragment(load_all(folders or (options.DEFAULT_OUT,)), layout, format, chosen)
    click.echo(printed.text, nl=False)
    for remark in printed.remarks:
        click.echo(f"Note: {remark}", err=True)
