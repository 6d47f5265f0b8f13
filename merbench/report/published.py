"""The published figures in ``published.toml``, and the official lists of clips that they are for."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

_SCORES = ("uf1", "uar", "accuracy", "f_measure")


@dataclass(frozen=True)
class Sweep:
    """A paper's whole table: for each series, its (accuracy, F-measure) at each of the `points`."""

    citation: str
    parameter: str
    points: list[int]
    series: dict[str, list[tuple[float, float]]]


@dataclass
class Published:
    title: str = ""
    rows: list[dict[str, Any]] = field(default_factory=list)
    sweeps: list[Sweep] = field(default_factory=list)


@cache
def _content() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def official_lists() -> dict[str, dict[str, Any]]:
    return _content()["lists"]


def matching(protocol: str, clips: str, trained_only: str) -> Published:
    """By the digests of the tested clips, and of those that are only trained on."""
    for name, known in official_lists().items():
        if (known["protocol"], known["digest"], known.get("trained_only", "")) == (protocol, clips, trained_only):
            found = Published(known["title"])
            for table in _content()["tables"]:
                if name in table["lists"]:
                    (_add_sweep if "points" in table else _add_rows)(found, table, table["lists"].index(name))
            return found
    return Published()


def _add_rows(found: Published, table: dict[str, Any], position: int) -> None:
    for name, row in table["rows"].items():
        line = {score: row[score][position] for score in _SCORES if score in row}
        details = {"citation": table["citation"], "note": row.get("note", ""), "by_dataset": row.get("by_dataset", {})}
        found.rows.append(line | details | {"name": name, "selection": row.get("selection", table.get("selection"))})


def _add_sweep(found: Published, table: dict[str, Any], position: int) -> None:
    """The papers report each series at its best test score, so that is an oracle row."""
    series = {name: list(zip(row["accuracy"], row["f_measure"], strict=True)) for name, row in table["rows"].items()}
    found.sweeps.append(Sweep(table["citation"], table["parameter"], table["points"], series))
    for name, scores in series.items():
        (accuracy, f_measure), point = max(zip(scores, table["points"], strict=True))
        line = {"name": f"{name} [{table['parameter']}={point}]", "accuracy": accuracy, "f_measure": f_measure}
        found.rows.append(line | {"selection": "oracle", "citation": table["citation"], "note": "", "by_dataset": {}})
