"""Writes tables as one CSV file, with plain numbers at full precision."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from merbench.core.results.files import to_csv
from merbench.report.layouts.options import Options
from merbench.report.layouts.table import Row, Table
from merbench.report.row_marks import DAGGER, MARKS

_FLAGS = {"chosen_on_test_data": DAGGER} | {column: mark for column, (mark, _) in MARKS.items()}


def spreadsheet(tables: Sequence[Table], options: Options) -> str:
    """Give a line for each row of the `tables`, with the spreads and intervals that the `options` ask for."""
    lines = []
    for table in tables:
        rows = sorted(table.rows, key=lambda row: DAGGER in row.marks)
        lines += [_line(table, row, options) for row in rows]
    frame = pd.DataFrame(lines, dtype=object)
    unused = [name for name in frame if name.endswith((" std", " low", " high")) and frame[name].isna().all()]
    return to_csv(frame.drop(columns=unused))


def _line(table: Table, row: Row, options: Options) -> dict[str, Any]:
    pairs = list(zip(table.columns, row.values, strict=True))
    marked = {column.name: marks for column, value in pairs if (marks := column.marks + value.marks)}
    marks = row.marks + "".join(marked.values())
    line: dict[str, Any] = {"table": f"{table.scores} on {table.subject}", "name": row.name, "selection": row.selection}
    line |= {column: mark in marks for column, mark in _FLAGS.items()}
    line |= {"marked_cells": "; ".join(f"{name}: {own}" for name, own in marked.items())}
    line |= {"synthetic": table.synthetic, "seeds": row.seeds, "citation": row.citation, "note": row.note}
    for column, value in pairs:
        name = column.name
        # A database may be called Full, for example.
        while name in line:
            name += "'"
        is_whole = column.unit == "count" and math.isfinite(value.mean) and value.mean.is_integer()
        line[name] = int(value.mean) if is_whole else value.mean
        if options.spread:
            line[f"{name} std"] = value.std
        if options.intervals:
            line |= {f"{name} low": value.low, f"{name} high": value.high}
    return line
