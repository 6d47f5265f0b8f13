"""Stores scored predictions beside the runs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from merbench import __version__
from merbench.core.cache.keys import digest
from merbench.core.data.errors import InputError
from merbench.core.data.identity import clips_digest
from merbench.core.evaluation.outcomes import SCORE_PREFIX
from merbench.core.evaluation.ranking import ranked
from merbench.core.results.files import FORMAT_VERSION, IDENTITY, MARKS, Results, read_csv
from merbench.core.results.folders import ResultFolder
from merbench.scoring.intervals import PROTOCOLS
from merbench.scoring.scored import Scored

_NOT_FOR_THE_BOARD = ("notes", "missing_clips", "by_unit", "by_kind", "by_dataset")
# Those that leave one subject out.
_KNOWN_TASKS = ("loso", *PROTOCOLS.values())


def with_marks(rows: Sequence[Scored], file: Path) -> list[Scored]:
    """Give rows the marks that they have in their run, such as "transductive".

    Parameters
    ----------
    rows : sequence of Scored
        What `score` gave.
    file : Path
        The file that was scored. Unless it is the ``predictions.csv`` in a run's folder, the rows stay as they are.
    """
    board = file.with_name("leaderboard.csv")
    if file.name != "predictions.csv" or not board.exists() or not (run := ResultFolder(file.parent).stored_run()):
        return list(rows)
    lines = {tuple(line[key] for key in IDENTITY): line for line in read_csv(board, run).to_dict("records")}
    found = (lines.get(tuple(row.identity[key] for key in IDENTITY), {}) for row in rows)
    return [replace(row, marks=tuple(filter(line.get, MARKS))) for row, line in zip(rows, found, strict=True)]


def as_results(rows: Sequence[Scored], folder: Path, source: str) -> Results:
    """Turn scores into results like those of a run. After `Results.save`, ``merbench report`` takes them.

    Parameters
    ----------
    rows : sequence of Scored
        What `score` gave.
    folder : Path
        The folder that the results are to be saved in.
    source : str
        Says where the predictions came from, such as the path of their file.
    """
    if len({row.target for row in rows}) > 1:
        raise InputError("--out: the file's methods are scored on different kinds or classes. Store them one by one.")
    predictions = pd.concat([row.predictions.assign(**row.identity) for row in rows], ignore_index=True)
    columns = dict((target := rows[0].target).columns)
    synthetic = bool((predictions["synthetic"].str.lower() == "true").any())
    lines = [
        {key: value for key, value in row.summary().items() if key not in _NOT_FOR_THE_BOARD}
        | {mark: mark in row.marks for mark in MARKS}
        | {"synthetic": synthetic}
        for row in rows
    ]
    tasks = list(dict.fromkeys(row.identity["task"] for row in rows))
    board = ranked(pd.DataFrame(lines), columns, tasks, [None] * len(rows)).reset_index(drop=True)
    scores = [
        (*row.identity.values(), seed, *(("all", "", name) if isinstance(name, str) else name), value)
        for row in rows for seed, named in row.by_seed.items() for name, value in named.items()
    ]  # fmt: skip
    run = {
        "format_version": FORMAT_VERSION,
        "name": folder.name,
        "scored": True,
        "synthetic": synthetic,
        **target.describe(),
        "columns": columns,
        "tasks": tasks,
        # A file doesn't say what was trained on. Only under LOSO is that known: the tested clips, and no others.
        "trained_only": {task: "" if task in _KNOWN_TASKS else f"unknown, {task}" for task in tasks},
        "task_groups": {},
        "experiment": {
            "source": source,
            "protocol": {"use": tasks[0] if len(tasks) == 1 and tasks[0] in _KNOWN_TASKS else "scored"},
            "seeds": list(rows[0].by_seed),
            "pipelines": [],
        },
        "data": {name: {"source": name} for name in predictions["dataset"].unique()},
        "versions": {"merbench": __version__},
        "rows": [
            row.identity | {"fingerprint": _fingerprint(row), "random": False, "notes": row.notes} for row in rows
        ],
        "failures": [],
        "notes": list(dict.fromkeys(note for row in rows for note in row.notes)),
    }
    kept = [*IDENTITY, "seed", "dataset", "subject", "clip", "label", "prediction", "fold", "person"]
    beside = target.beside(predictions["label"].to_numpy(), predictions["prediction"].to_numpy())
    empty_scores = {SCORE_PREFIX + name: math.nan for name in target.label_names}
    return Results(
        folder,
        board,
        predictions[kept].assign(**empty_scores, **beside, synthetic=synthetic),
        pd.DataFrame(scores, columns=[*IDENTITY, "seed", "scope", "name", "metric", "value"]),
        pd.DataFrame(columns=[*IDENTITY, "name", "step", "value"]),
        run,
    )


def _fingerprint(row: Scored) -> str:
    predicted = clips_digest(row.predictions.astype(str).to_numpy())
    return digest(row.identity, predicted, row.target.describe(), row.marks)
