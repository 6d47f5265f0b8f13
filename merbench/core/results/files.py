"""The result files of one experiment. They are the truth; MLflow mirrors them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from merbench.core.data.errors import InputError, some
from merbench.core.experiment.selection_rules import is_oracle
from merbench.core.results.folders import TABLES, FileContent, ResultFolder, changed_files
from merbench.core.targets.base import FoldTarget, Target
from merbench.core.targets.known import stored_target

# A plugin may import `Results` by name or with a star, and each of its workers would then wait for pandas.
if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2
IDENTITY = ["pipeline", "variant", "task", "selection"]
MARKS = ["transductive", "shared_people", "unknown_weights", "synthetic"]
_COPY_AGAIN = "Copy the folder again, or repeat its run.json with merbench run."
_TEXT = [
    *IDENTITY,
    "dataset",
    "subject",
    "person",
    "clip",
    "label",
    "prediction",
    "fold",
    "chosen",
    "scope",
    "name",
    "untested",
]
# What a spreadsheet would run as a formula. Apostrophes in front count too, so that the quoting can be undone.
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)'*\s*[=+\-@\t\r]")


@dataclass(frozen=True)
class Results:
    """The results of one experiment. `merbench.run` returns them, and `merbench.load` reads them back.

    Attributes
    ----------
    folder : Path
        The folder that holds the result files.
    leaderboard : DataFrame
        One line for each finished row, with its scores averaged over seeds.
    predictions : DataFrame
        One line for each row, seed and tested clip.
    scores : DataFrame
        One line for each row, seed and score, including those of each database and class.
    curves : DataFrame
        What the stages logged, such as losses, averaged over folds.
    run : dict
        The content of ``run.json``.
    """

    folder: Path
    leaderboard: pd.DataFrame
    predictions: pd.DataFrame
    scores: pd.DataFrame
    curves: pd.DataFrame
    run: dict[str, Any]

    @property
    def failures(self) -> list[dict[str, str]]:
        """The rows that failed, each with its ``error`` and ``traceback``."""
        return self.run["failures"]

    @property
    def target(self) -> Target:
        """What was predicted, and how it is scored."""
        return stored_target(self.run)

    def _repr_html_(self) -> str:
        """Jupyter shows this: the leaderboard's main columns, with all that qualifies its scores."""
        board, main = self.leaderboard, self.target.ranks_by
        marks = [mark for mark in MARKS if board[mark].any()]
        scores = dict.fromkeys([main, f"{main}_low", f"{main}_high", *self.run["columns"], "tied"])
        shown = board[["rank", *IDENTITY, *(name for name in scores if name in board), *marks]]
        failed = f"<p>Failed rows: {len(self.failures)}. See <code>.failures</code>.</p>" * bool(self.failures)
        return str(shown.to_html(index=False, float_format="{:.4f}".format, na_rep="", max_rows=60)) + failed

    def by_task(self) -> pd.DataFrame:
        """A line for each method and score, with a column for each task, for each group of tasks, and for the mean.

        A method that failed on a task has no mean over it.
        """
        import pandas as pd

        board, method = self.leaderboard, ["pipeline", "variant", "selection", "transductive", "unknown_weights"]
        beside = (f"{self.target.ranks_by}_{point}" for point in ("median", "last"))
        tasks, shown = self.run["tasks"], [*self.run["columns"], *(column for column in beside if column in board)]
        parts = []
        for score in shown:
            wide = board.dropna(subset=score).pivot(index=method, columns="task", values=score).reindex(columns=tasks)
            means = {f"mean {name}": own for name, own in self.run["task_groups"].items()} | {"mean": tasks}
            wide = wide.assign(**{name: wide[own].mean(axis=1, skipna=False) for name, own in means.items()})
            wide.insert(0, "score", score)
            parts.append(wide.sort_values("mean", ascending=self.run["columns"].get(score) == "low").reset_index())
        table = pd.concat(parts, ignore_index=True).rename_axis(columns=None)
        return table.sort_values("selection", key=lambda rules: rules.map(is_oracle), kind="stable")

    def save(self, report: str = "", others: Mapping[str, FileContent] | None = None) -> None:
        """Write the files into `folder`, all or none.

        Parameters
        ----------
        report : str
            The page of HTML.
        others : dict, optional
            Pictures and kept files, by their paths inside the folder.
        """
        files = {name: to_csv(getattr(self, name.removesuffix(".csv"))) for name in TABLES}
        if self.leaderboard["task"].nunique() > 1:
            files["by-task.csv"] = to_csv(self.by_task())
        if report:
            files["report.html"] = report
        with (folder := ResultFolder(self.folder)).lock():
            folder.replace({name: text.encode() for name, text in files.items()} | dict(others or {}), self.run)


def load(folder: str | Path) -> Results:
    """Read the results in one experiment's folder, such as ``merbench-runs/demo``.

    A folder whose tables were edited or only half copied is refused, since they would no longer agree.

    Parameters
    ----------
    folder : path
        The folder that holds ``run.json``.

    Returns
    -------
    Results
        The same as the run returned.
    """
    import pandas as pd

    from merbench.core.results.migrations import from_version_1

    folder = Path(folder).expanduser().absolute()
    ResultFolder(folder).recover()
    try:
        run = json.loads((folder / "run.json").read_text(encoding="utf-8"))
        check_version(run, folder)
        if changed := changed_files(folder, run, TABLES):
            raise InputError(f"{folder}: {some(changed)} is missing, cut short or edited. {_COPY_AGAIN}")
        tables = [read_csv(folder / name, run) for name in TABLES]
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"there is no {error.filename}. Give one experiment's folder inside --out.") from None
    except (json.JSONDecodeError, UnicodeDecodeError, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise InputError(f"the results in {folder} are damaged: {error}") from None
    if run["format_version"] == 1:
        # It has no digests.
        expected = 0 if run.get("scored") else (tables[0]["clips"] * tables[0]["seeds"]).sum()
        if len(tables[1]) < expected or len(tables[0]) < len(run["rows"]):
            raise InputError(f"{folder}: its tables are cut short. {_COPY_AGAIN}")
        from_version_1(run, tables[0])
    return Results(folder, tables[0], tables[1], tables[2], tables[3], run)


def check_version(stored: Any, place: Path) -> None:
    if not isinstance(stored, dict) or "format_version" not in stored:
        raise InputError(f"{place} holds no results of merbench's")
    if (found := stored["format_version"]) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{place} has format version {found}, and this merbench reads up to {FORMAT_VERSION}. Upgrade it."
        )


def to_csv(table: pd.DataFrame) -> str:
    """A cell such as ``=cmd()`` gets an apostrophe in front, so that a spreadsheet shows it as text."""
    for column, cells in table.items():
        texts = () if cells.dtype.kind in "biuf" else set(cells.tolist())
        if risky := {text: f"'{text}" for text in texts if isinstance(text, str) and _FORMULA.match(text)}:
            table = table.copy()
            table[column] = cells.replace(risky)
    header = [f"'{name}" if _FORMULA.match(str(name)) else name for name in table.columns]
    return table.to_csv(index=False, header=header, lineterminator="\n")


def unquoted(cell: str) -> str:
    """Undoes the apostrophe of `to_csv`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def read_csv(path: Path, run: dict[str, Any]) -> pd.DataFrame:
    """Read the table at `path`, which belongs to that `run`."""
    import pandas as pd

    labelled = isinstance(stored_target(run), FoldTarget)
    text = [column for column in _TEXT if labelled or column != "prediction"]
    blank = {column: [""] for column in pd.read_csv(path, nrows=0) if column not in text}
    # Before 3.1, pandas may get a number's last digits wrong without this option. Since then it warns of the option.
    is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(text, str) | {"tied": "boolean"},
        keep_default_na=False,
        na_values=blank,
        **({} if is_exact else {"float_precision": "round_trip"}),
    )
    for column in table.select_dtypes(exclude=["number", "bool"]):
        cells = (cell for cell in table[column].unique() if isinstance(cell, str))
        if quoted := {cell: unquoted(cell) for cell in cells if unquoted(cell) != cell}:
            table[column] = table[column].replace(quoted)
    return table
