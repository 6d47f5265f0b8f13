"""One swept key against another, as in Liong et al. 2020. Every point has a cell, so none is averaged or dropped."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from merbench.core.data.errors import InputError, count, some, suggest
from merbench.core.results.files import Results
from merbench.report.comparisons import places
from merbench.report.layouts import rankings
from merbench.report.layouts.options import Options
from merbench.report.layouts.sweeps import PIPELINE, Point, sweeps, swept_keys
from merbench.report.layouts.table import FURTHER_TITLES, Column, Row, Table, Value, listed, title_of, unit_of
from merbench.report.row_marks import DAGGER

NEEDS = "a run with a sweep"
NO_KEY = "none"


def fits(results: Results) -> bool:
    """Say whether this layout can show those `results`."""
    return bool(swept_keys(results))


def tables(all_results: Sequence[Results], options: Options) -> Iterator[Table]:
    """Give a table for each sweep in `all_results` that has the keys that the `options` name."""
    if options.rows is not None and options.rows == options.columns:
        raise InputError(f'--rows and --columns are both "{options.rows}". Name two different keys.')
    found = [(results, points) for results in all_results for points in sweeps(results, options)]
    for option, key in (("--rows", options.rows), ("--columns", options.columns)):
        if found and key is not None and (option, key) != ("--columns", NO_KEY):
            known = {name for _, points in found for name in points[0].settings}
            found = [(results, points) for results, points in found if key in points[0].settings]
            if not found:
                raise InputError(f'{option}: no sweep here has the key "{key}". {suggest(key, known)}')
    place = dict(zip((results.folder for results in all_results), places(all_results), strict=True))
    for results, points in found:
        by_pipeline = [_with(points, PIPELINE, name) for name in _values(points, PIPELINE)]
        # Pipelines stand side by side if that leaves one key for the rows, as in Liong's Table 5.
        together = len(_varying(points)) <= 2 or PIPELINE in (options.rows, options.columns)
        for own in [points] if together else by_pipeline:
            yield _table(results, place[results.folder], own, options)


def _values(points: list[Point], key: str) -> list[str]:
    return list(dict.fromkeys(point.settings[key] for point in points))


def _with(points: list[Point], key: str, value: str) -> list[Point]:
    return [point for point in points if point.settings[key] == value]


def _varying(points: list[Point]) -> list[str]:
    return [key for key in points[0].settings if len(_values(points, key)) > 1]


def _axes(points: list[Point], options: Options) -> tuple[list[str], str | None]:
    """The keys that name a row, and the key that runs across, if any does."""
    free = [key for key in _varying(points) if key not in (options.rows, options.columns)]
    # A page has more room downwards. With as many values, the first key runs across, as in Liong's Table 3.
    free.sort(key=lambda key: (key != PIPELINE, len(_values(points, key))))
    down = [options.rows] if options.rows else free[-1:]
    free = [key for key in free if key not in down]
    across = None if options.columns == NO_KEY else options.columns
    if options.columns is None and free:
        names = {tuple(point.settings[key] for key in (*free[:-1], *down)) for point in points}
        across = PIPELINE if PIPELINE in free else free[-1]
        # The points of a random search would leave most cells empty.
        if not options.rows and across != PIPELINE and 2 * len(points) < len(names) * len(_values(points, across)):
            across = None
    down = [*(key for key in free if key != across), *down]
    return down or [next(key for key in points[0].settings if key != across)], across


def _table(results: Results, place: str, points: list[Point], options: Options) -> Table:
    (down, across), target, better = _axes(points, options), results.target, results.run["columns"]
    known = [*better, *(score for score in (*target.titles, *FURTHER_TITLES) if score in results.leaderboard)]
    scores = options.chosen_scores(known, list(better)[:1] if across else better)
    tops = _values(points, across) if across else [""]
    columns = []
    for top in tops:
        for score in scores:
            title = title_of(score, target)
            column = Column(title, title, "", better.get(score, "high"), unit_of(score, target))
            if across and len(scores) > 1:
                column = replace(column, name=f"{across}={top} {title}", group=f"{across}={top}")
            elif across:
                column = replace(column, name=f"{across}={top}", title=top, group=across)
            columns.append(column)

    orders = [_values(points, key) for key in down]
    grid: dict[tuple[str, ...], dict[str, Point]] = {}
    for point in points:
        grid.setdefault(tuple(point.settings[key] for key in down), {})[point.settings.get(across or "", "")] = point
    names = sorted(grid, key=lambda name: [order.index(value) for order, value in zip(orders, name, strict=True)])
    rows = [_row(", ".join(name), [grid[name].get(top) for top in tops], scores) for name in names]

    fixed = [f"{key}={value}" for key, value in points[0].settings.items() if key not in (*down, across, PIPELINE)]
    what = f"{listed(title_of(score, target) for score in scores)} of {listed(_values(points, PIPELINE))}"
    what += f" with {listed(fixed)}" if fixed else ""
    what += f" by {listed([*down, across] if across else down)}"
    notes = _best_cell(points, scores[0], better.get(scores[0], "high"), title_of(scores[0], target))
    synthetic = bool(results.run["synthetic"])
    return Table(what, _subject(results), columns, rows, [place], synthetic, notes, corner=", ".join(down))


def _row(name: str, points: list[Point | None], scores: list[str]) -> Row:
    """A mark that all its cells have goes to the row's name."""
    values = [point.value(score) if point else Value() for point in points for score in scores]
    marks = [value.marks for value in values if value.known]
    shared = "".join(mark for mark in marks[0] if all(mark in own for own in marks)) if marks else ""
    values = [replace(value, marks="".join(mark for mark in value.marks if mark not in shared)) for value in values]
    selection = ", ".join(dict.fromkeys(point.selection for point in points if point))
    seeds = max((int(line["seeds"]) for point in points if point for line in point.lines), default=0)
    return Row(name, values, selection, shared, seeds or None)


def _subject(results: Results) -> str:
    tasks, line = results.run["tasks"], results.leaderboard.iloc[0]
    datasets = ", ".join(rankings.DATABASES.get(name, name) for name in results.predictions["dataset"].unique())
    if len(tasks) > 1:
        return f"{datasets}: the mean over {count(len(tasks), 'task')}"
    return f"{datasets}: {tasks[0]}, {count(int(line['clips']), results.target.item)}"


def _best_cell(points: list[Point], score: str, better: str, title: str) -> list[str]:
    values = [(point, value) for point in points if (value := point.value(score)).known]
    # As for bold, a point that was itself chosen on test data doesn't compete with the others.
    values = [pair for pair in values if DAGGER not in pair[1].marks] or values
    if not values:
        return []
    best = (max if better == "high" else min)(round(value.mean, 12) for _, value in values)
    keys = _varying(points) or list(points[0].settings)
    names = [
        "(" + ", ".join(f"{key}={point.settings[key]}" for key in keys) + ")"
        for point, value in values
        if round(value.mean, 12) == best
    ]
    return [
        f"The best {title} is at {some(names, 2)}. That cell was picked on test data, so it overstates what new "
        "subjects would get."
    ]
