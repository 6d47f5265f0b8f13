"""The published figures in ``published.toml``, and the official lists of clips that they are for."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from merbench.core.targets.base import Target
from merbench.core.targets.classes import CLASSES
from merbench.core.targets.known import stored_target

_SCORES = ("strs", "f1", "micro_f1", "macro_f1", "uf1", "uar", "accuracy", "f_measure")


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
    note: str = ""
    rows: list[dict[str, Any]] = field(default_factory=list)
    sweeps: list[Sweep] = field(default_factory=list)


@cache
def _content() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def official_lists() -> dict[str, dict[str, Any]]:
    return _content()["lists"]


def matching(protocol: str, clips: str, trained_only: str, target: Target, sizes: Mapping[str, int]) -> Published:
    """By the digests of the tested clips, and of those that are only trained on. `sizes` are by database."""
    for name, known in official_lists().items():
        is_alike = known["digest"] == clips if "digest" in known else _about_as_large(sizes, known["databases"])
        setting = (known["protocol"], known.get("trained_only", ""), stored_target({"evaluates": CLASSES.name} | known))
        if is_alike and setting == (protocol, trained_only, target):
            found = Published(known["title"])
            for table in _content()["tables"]:
                if name in table["lists"]:
                    (_add_sweep if "points" in table else _add_rows)(found, table, table["lists"].index(name))
            if "digest" not in known:
                found.note = known.get("note") or _differences(sizes, known["databases"])
            return found
    return Published()


def _about_as_large(sizes: Mapping[str, int], known: Mapping[str, int]) -> bool:
    """The editions of a database's sheet differ by a few clips."""
    return sizes.keys() == known.keys() and all(abs(sizes[name] - size) <= 0.02 * size for name, size in known.items())


def _differences(sizes: Mapping[str, int], known: Mapping[str, int]) -> str:
    others = [f"{size} clips of {name}, not {sizes[name]}" for name, size in known.items() if sizes[name] != size]
    note = "The published rows rest on their authors' corrected copies of the sheets"
    return f"{note}, with {' and '.join(others)}." if others else f"{note}, whose labels may differ in a few clips."


def _add_rows(found: Published, table: dict[str, Any], position: int) -> None:
    for name, row in table["rows"].items():
        line = {score: row[score][position] for score in _SCORES if score in row}
        details = {"citation": table["citation"], "note": row.get("note", ""), "by_dataset": row.get("by_dataset", {})}
        details["by_part"] = row.get("by_part", {})
        found.rows.append(line | details | {"name": name, "selection": row.get("selection", table.get("selection"))})


def _add_sweep(found: Published, table: dict[str, Any], position: int) -> None:
    """The papers report each series at its best test score, so that is an oracle row."""
    series = {name: list(zip(row["accuracy"], row["f_measure"], strict=True)) for name, row in table["rows"].items()}
    found.sweeps.append(Sweep(table["citation"], table["parameter"], table["points"], series))
    for name, scores in series.items():
        (accuracy, f_measure), point = max(zip(scores, table["points"], strict=True))
        line = {"name": f"{name} [{table['parameter']}={point}]", "accuracy": accuracy, "f_measure": f_measure}
        found.rows.append(line | {"selection": "oracle", "citation": table["citation"], "note": "", "by_dataset": {}})
