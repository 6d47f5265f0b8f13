"""From result folders to the text that ``merbench table`` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from merbench.core.data.errors import InputError, count, some, suggest
from merbench.core.results.files import Results
from merbench.core.results.keeping import newer_runs
from merbench.report.latex import writer
from merbench.report.layouts import ablation, megc, spotting, tasks, units
from merbench.report.layouts.options import Options
from merbench.report.layouts.printing import printed
from merbench.report.layouts.renaming import renamed
from merbench.report.layouts.spreadsheet import spreadsheet
from merbench.report.layouts.table import Table, listed
from merbench.report.markdown import markdown_table
from merbench.report.terminal import row_name

LAYOUTS = {"megc": megc, "tasks": tasks, "ablation": ablation, "units": units, "spotting": spotting}
FORMATS = ("latex", "markdown", "csv")


@dataclass(frozen=True)
class Fragment:
    """The `text` to paste into a paper, and `remarks` for its author on what was left out or kept apart."""

    text: str
    remarks: list[str]


def fragment(all_results: Sequence[Results], layout: str | None, format: str, options: Options) -> Fragment:
    """Print the tables of some results.

    Parameters
    ----------
    all_results : list of Results
    layout : str or None
        One of `LAYOUTS`, or None for the only one that fits.
    format : str
        One of `FORMATS`.
    options : Options
    """
    if format not in FORMATS:
        raise InputError(f'--format: there is no format "{format}". {suggest(format, FORMATS)}')
    # A copy of a run adds nothing.
    distinct: dict[frozenset[str], Results] = {}
    for results in all_results:
        if len(results.leaderboard):
            distinct.setdefault(frozenset(row["fingerprint"] for row in results.run["rows"]), results)
    if not distinct:
        raise InputError("these results have no finished row")
    chosen = _with_pipelines(list(distinct.values()), options)
    layout = _layout(chosen, layout, options)
    fitting = [results for results in chosen if LAYOUTS[layout].fits(results)]
    tables = [table for table in LAYOUTS[layout].tables(fitting, options) if table.runs]
    _check_shown(fitting, layout, options)
    tables = renamed(_told_apart(tables), options.rename)

    remarks = [*newer_runs(fitting), *_failures(fitting, options)]
    if others := [results.folder.name for results in chosen if not any(results is own for own in fitting)]:
        remarks.append(f"The layout {layout} doesn't fit {some(others)}, which it leaves out.")
    if layout != "ablation" and len({tuple(table.runs) for table in tables}) > 1:
        remarks.append(f"There are {count(len(tables), 'table')}, since the rows differ in clips, labels or folds.")
    if format == "csv":
        return Fragment(spreadsheet(tables, options), remarks)
    texts = [printed(table, options) for table in tables]
    if format == "markdown":
        return Fragment("\n\n".join(markdown_table(text, prefix="Table: ") for text in texts) + "\n", remarks)
    width = options.width * writer.POINTS_IN_A_MILLIMETRE if options.width else None
    return Fragment(writer.fragment(texts, layout, width), remarks)


def _names(results: Results) -> set[str]:
    """What ``--pipeline`` may call its rows."""
    return {name for row in results.run["rows"] for name in (row["pipeline"], row_name(row))}


def _with_pipelines(all_results: list[Results], options: Options) -> list[Results]:
    known = {name for results in all_results for name in _names(results)}
    failed = {name for own in all_results for row in own.failures for name in (row["pipeline"], row_name(row))}
    for name in options.pipelines:
        if name in failed - known:
            raise InputError(f'--pipeline: "{name}" failed, so it has no scores. Its error is in run.json.')
        if name not in known:
            pipelines = {row["pipeline"] for results in all_results for row in results.run["rows"]}
            raise InputError(f'--pipeline: there is no "{name}". {suggest(name, known if "[" in name else pipelines)}')
    return [results for results in all_results if not options.pipelines or _names(results) & set(options.pipelines)]


def _layout(all_results: list[Results], layout: str | None, options: Options) -> str:
    if layout is not None and layout not in LAYOUTS:
        raise InputError(f'--layout: there is no layout "{layout}". {suggest(layout, LAYOUTS)}')
    if options.rows is not None or options.columns is not None:
        if layout not in (None, "ablation"):
            raise InputError(f"--rows and --columns are for the layout ablation, and not for {layout}")
        layout = "ablation"
    runs = {name: [own.folder.name for own in all_results if module.fits(own)] for name, module in LAYOUTS.items()}
    fitting = [name for name in LAYOUTS if runs[name]]
    if layout in fitting or (layout is None and len(fitting) == 1):
        return layout or fitting[0]
    offers = [name + (f" (for {some(runs[name], 3)})" if len(all_results) > 1 else "") for name in fitting]
    advice = f"Use --layout {' or '.join(offers)}." if offers else "No layout fits them. Use merbench report."
    if layout is None:
        raise InputError(f"{'several layouts fit' if offers else 'there is no table for'} these results. {advice}")
    raise InputError(f"--layout {layout} doesn't fit these results: it needs {LAYOUTS[layout].NEEDS}. {advice}")


def _check_shown(fitting: list[Results], layout: str, options: Options) -> None:
    """A row that was asked for by name must not be missing without a word."""
    shown = {
        name
        for results in fitting
        for row in results.run["rows"]
        if layout != "ablation" or row["variant"] != "default"
        for name in (row["pipeline"], row_name(row))
    }
    if missing := [name for name in options.pipelines if name not in shown]:
        raise InputError(
            f"--pipeline: the layout {layout} can't show {listed(missing)}. It needs {LAYOUTS[layout].NEEDS}."
        )


def _failures(fitting: list[Results], options: Options) -> Iterator[str]:
    for results in fitting:
        rows = (row for row in results.failures if options.position(row["pipeline"], row_name(row)) is not None)
        if names := list(dict.fromkeys(map(row_name, rows))):
            yield f"In {results.folder.name}, {some(names)} failed. The errors are in its run.json."


def _told_apart(tables: list[Table]) -> list[Table]:
    """Tables whose captions would be the same also name their folders and, if need be, get a number."""

    def twins(table: Table) -> list[Table]:
        return [own for own in tables if (own.scores, own.subject) == (table.scores, table.subject)]

    tables = [replace(t, subject=f"{t.subject} ({some(t.runs, 3)})") if twins(t)[1:] else t for t in tables]
    return [replace(t, subject=f"{t.subject}, table {n}") if twins(t)[1:] else t for n, t in enumerate(tables, 1)]
