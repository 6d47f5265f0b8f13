"""``merbench report`` and ``merbench score``."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from merbench.cli import options
from merbench.core.data.errors import InputError

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("folders", metavar="[DIR]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--html", type=_FILE, help="The page.  [default: report.html in the first DIR]")
@click.option("--markdown", type=_FILE, help="The leaderboards as Markdown.  [default: beside the page]")
@click.option("--latex", type=_FILE, help="The leaderboards as booktabs LaTeX.  [default: beside the page]")
def report(folders: tuple[Path, ...], html: Path | None, markdown: Path | None, latex: Path | None) -> None:
    """Write one HTML page, Markdown and LaTeX for any number of results.

    Each DIR is an --out folder or one experiment's, from any machine; the default is merbench-runs.
    """
    from merbench.core.data.storage import write_whole
    from merbench.core.results.folders import is_a_report
    from merbench.core.results.keeping import newer_runs
    from merbench.report import documents, page
    from merbench.report.comparisons import comparisons, load_all

    folders = folders or (options.DEFAULT_OUT,)
    all_results = load_all(folders)
    for remark in newer_runs(all_results):
        click.echo(f"Note: {remark}", err=True)
    found, html = comparisons(all_results), html or folders[0] / "report.html"
    files = {}
    for option, path, write in (
        ("--html", html, page.html),
        ("--markdown", markdown or html.with_suffix(".md"), documents.markdown),
        ("--latex", latex or html.with_suffix(".tex"), documents.latex),
    ):
        if path in files:
            raise InputError(f"{path} is named for two formats. Name another file with {option}.")
        if path.exists() and not is_a_report(path):
            raise InputError(f"{path} is there already, and isn't a report. Name another file with {option}.")
        files[path] = write(found)
    for path, text in files.items():
        write_whole(path, text.encode())
        click.echo(f"Wrote {path}")


@click.command()
@click.argument("file", type=_FILE)
@click.option("--json", "as_json", is_flag=True, help="Print an object, or an array if the file has several methods.")
@click.option(
    "--classes",
    default="",
    metavar="A,B,…",
    help="The labels that may occur, or that STRS scores.  [default: the true ones]",
)
@click.option("--units", default="", metavar="1,2,…", help="The action units to score.  [default: the true ones]")
@click.option("--truth", type=_FILE, help="The true events, if FILE holds predicted intervals.")
@click.option(
    "--overlap", type=float, help="The intersection over union at which an interval is a hit.  [default: 0.5]"
)
@click.option("--kind", type=click.Choice(["micro", "macro"]), help="Score only the intervals of this kind.")
@click.option("--fps", type=float, help="With this, an interval without a type is micro up to half a second.")
@click.option("--micro-frames", type=int, help="With this, an interval without a type is micro up to so many frames.")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Store the result there, for merbench report."
)
@click.option("--name", help="The method's name.  [default: the file's]")
@click.option(
    "--selection",
    type=click.Choice(["unknown", "fixed", "nested", "oracle", "oracle-per-fold"]),
    help="How its epoch and parameters were chosen.  [default: unknown]",
)
def score(
    file: Path,
    as_json: bool,
    classes: str,
    units: str,
    truth: Path | None,
    out: Path | None,
    name: str | None,
    selection: str | None,
    **of_intervals: Any,
) -> None:
    """Score anyone's predictions: merbench's CSV, a table with label and prediction, or an MEGC log.

    The labels are classes, or action units such as 4+7 and none. For long videos, FILE and --truth are tables with
    video, onset and offset, and perhaps subject, type and emotion, or the files of an MEGC challenge.
    """
    from merbench import scoring
    from merbench.core.data.storage import safe_name
    from merbench.core.experiment.schema import folder_name
    from merbench.core.results.folders import ResultFolder

    listed = _listed(classes), _listed(units.replace("+", ","))
    rows = scoring.score(file, *listed, truth, scoring.IntervalOptions(**of_intervals))
    rows = scoring.with_marks(rows, file) if out else rows
    given = {"pipeline": name if len(rows) == 1 else None, "selection": selection}
    rows = [replace(row, identity=row.identity | {key: value for key, value in given.items() if value}) for row in rows]
    if as_json:
        summaries = [row.summary() for row in rows]
        click.echo(json.dumps(summaries if len(rows) > 1 else summaries[0], indent=1))
    for title, *lines in map(scoring.as_lines, rows * (not as_json)):
        click.secho(title, bold=True)
        click.echo("\n".join(lines))
    if out:
        folder = out / folder_name(safe_name(name or file.stem))
        source = " against ".join(str(path.resolve()) for path in (file, truth) if path)
        if (earlier := ResultFolder(folder).stored_run()) and earlier["experiment"]["source"] != source:
            raise InputError(f"{folder} holds other results. Choose another --name.")
        scoring.as_results(rows, folder, source).save()
        click.echo(f"Stored in {folder}. To compare: merbench report {out}", err=as_json)


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
