"""Reads an experiment file, and checks its keys and their types."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from merbench.core.data.errors import InputError, located, suggest
from merbench.core.experiment.files import extended, read_file
from merbench.core.experiment.selection_rules import RULES

MAX_SEEDS = 1000
# 46 days. Windows can wait no longer than 49.
MAX_TIMEOUT = 4_000_000

# The keys of a pipeline, in the order in which data passes through them, with the kind of method that each takes.
SLOTS = {
    "preprocess": "preprocess",
    "spotter": "spotter",
    "flow": "flow",
    "postflow": "preprocess",
    "augmenter": "augmenter",
    "features": "features",
    "adapter": "adapter",
    "classifier": "classifier",
}
LIST_SLOTS = ("preprocess", "postflow", "adapter")

Grid = dict[str, list[Any]]


@dataclass(frozen=True)
class Choice:
    """A stage as the file gives it: a name, or a table with ``use``."""

    use: str
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, value: Any) -> Choice:
        if isinstance(value, str):
            return cls(value)
        if isinstance(value, Mapping) and isinstance(value.get("use"), str):
            return cls(value["use"], {key: item for key, item in value.items() if key != "use"})
        raise InputError(f'write a method\'s name, or a table such as {{ use = "NAME", ... }}, not {value!r}')


@dataclass(frozen=True)
class PipelineTable:
    stages: dict[str, tuple[Choice, ...]]
    sweep: Grid
    tune: Grid
    select: str
    # Whether it says postflow = "none", or compares whole lists of steps there. A dataset then adds none.
    exact_postflow: bool = False


@dataclass(frozen=True)
class Experiment:
    source: str
    folder: Path
    name: str
    description: str
    protocol: Choice | None
    default_spotter: Choice | None
    cluster: Choice | None
    seeds: tuple[int, ...]
    datasets: dict[str, Choice]
    pipelines: dict[str, PipelineTable]
    timeout: float | None = None
    file: Path | None = None


def read_experiment(
    experiment: str | Path | Mapping[str, Any], data: Mapping[str, str | Path] | None = None
) -> Experiment:
    """From a file, a bundled name, or the same content as a dictionary. `data` is what ``--data`` gives."""
    if isinstance(experiment, Mapping):
        with located("experiment"):
            return _parse(extended(experiment, Path.cwd()), "experiment", Path.cwd(), data or {})
    path, content = read_file(experiment)
    with located(str(experiment)):
        parsed = _parse(extended({"name": path.stem} | content, path.parent), str(experiment), path.parent, data or {})
    return replace(parsed, file=path.resolve())


def parse_slot(slot: str, value: Any) -> tuple[Choice, ...]:
    """``"none"`` and ``[]`` leave a stage out, which is how a sweep compares with and without it."""
    if value is None or value == "none" or value == []:
        return ()
    if not isinstance(value, list):
        return (Choice.parse(value),)
    if slot not in LIST_SLOTS:
        raise InputError(f"this stage takes one method. To compare several, write sweep = {{ {slot} = [...] }}.")
    return tuple(Choice.parse(item) for item in value)


def _parse(content: Mapping[str, Any], source: str, folder: Path, data: Mapping[str, str | Path]) -> Experiment:
    _check_keys(
        content,
        (
            "name",
            "description",
            "protocol",
            "seeds",
            "select",
            "default_spotter",
            "cluster",
            "timeout",
            "datasets",
            "common",
            "pipelines",
        ),
        "",
    )
    with located("name"):
        name = folder_name(content.get("name", "experiment"))
    with located("protocol"):
        protocol = Choice.parse(content["protocol"]) if "protocol" in content else None
    with located("default_spotter"):
        spotter = Choice.parse(content["default_spotter"]) if "default_spotter" in content else None
    with located("cluster"):
        cluster = Choice.parse(content["cluster"]) if "cluster" in content else None
    with located("seeds"):
        seeds = _seeds(content.get("seeds", [0]))
    with located("select"):
        select = _rule(content.get("select", RULES[0]))
    with located("timeout"):
        timeout = seconds(content["timeout"]) if "timeout" in content else None
    datasets = {}
    for key, table in _section(content, "datasets").items():
        with located(f"datasets.{key}"):
            datasets[key] = Choice.parse(table)
    tables = _section(content, "pipelines") if content.get("pipelines") else {}
    if not isinstance(common := content.get("common", {}), Mapping):
        raise InputError("common: write a table, headed [common], of what all pipelines share")
    _check_keys(common, (*SLOTS, "sweep", "tune"), "common.")
    pipelines = {key: _pipeline(key, table, common, select) for key, table in tables.items() if table is not False}
    description = str(content.get("description", "")).strip()
    return Experiment(
        source,
        folder,
        name,
        description,
        protocol,
        spotter,
        cluster,
        seeds,
        _with_data(datasets, data),
        pipelines,
        timeout,
    )


def _check_keys(table: Mapping[str, Any], known: tuple[str, ...], prefix: str) -> None:
    for key in table:
        if key not in known:
            raise InputError(f'{prefix}{key}: no key "{key}" here. {suggest(key, known)}')


def _section(content: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    section = content.get(key)
    if not isinstance(section, Mapping) or not section:
        raise InputError(f"{key}: add at least one table, headed [{key}.NAME]")
    return section


def folder_name(name: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r'[^\s.\\/:*?"<>|\0-\37][^\\/:*?"<>|\0-\37]{0,79}', name):
        raise InputError(f"{name!r} can't name the results' folder. Use up to 80 letters, digits, spaces or dashes.")
    if name.lower() in ("cache", "mlflow.db", "mlflow-artifacts"):
        raise InputError(f'"{name}" is taken by merbench\'s own files. Choose another name.')
    return name


def seconds(timeout: Any) -> float:
    """Check a time limit."""
    if type(timeout) not in (int, float) or not 0 < timeout <= MAX_TIMEOUT:
        raise InputError(f"write the seconds that one clip or fold may take, up to {MAX_TIMEOUT:,}, not {timeout!r}")
    return float(timeout)


def _seeds(seeds: Any) -> tuple[int, ...]:
    if not isinstance(seeds, list) or not seeds or not all(type(seed) is int and seed >= 0 for seed in seeds):
        raise InputError(f"write a list of whole numbers from 0 up, such as [0, 1, 2], not {seeds!r}")
    if len(seeds) > MAX_SEEDS:
        raise InputError(f"{len(seeds):,} seeds are past the limit of {MAX_SEEDS:,}")
    if len(set(seeds)) < len(seeds):
        raise InputError("a seed is listed twice. Remove one.")
    return tuple(seeds)


def _rule(rule: Any) -> str:
    if rule not in RULES:
        raise InputError(f'no selection rule "{rule}". {suggest(str(rule), RULES)}')
    return str(rule)


def _pipeline(name: str, table: Any, common: Mapping[str, Any], select: str) -> PipelineTable:
    where = f"pipelines.{name}"
    if not isinstance(table, Mapping):
        raise InputError(f"{where}: a pipeline is a table, headed [{where}]")
    _check_keys(table, (*SLOTS, "sweep", "tune", "select"), f"{where}.")
    stages, grids, table = {}, {}, {**common, **table}
    for slot in SLOTS:
        with located(f"{where}.{slot}"):
            stages[slot] = parse_slot(slot, table.get(slot))
    for key in ("sweep", "tune"):
        with located(f"{where}.{key}"):
            grids[key] = _grid(table.get(key, {}))
    if both := grids["sweep"].keys() & grids["tune"].keys():
        raise InputError(f'{where}: "{min(both)}" is in both sweep and tune. Keep it in one.')
    with located(f"{where}.select"):
        if "select" in table and not grids["tune"]:
            raise InputError("there is no `tune` grid to select from. Add one, or remove this key.")
        rule = _rule(table.get("select", select))
    exact_postflow = ("postflow" in table and not stages["postflow"]) or "postflow" in grids["sweep"] | grids["tune"]
    return PipelineTable(stages, grids["sweep"], grids["tune"], rule if grids["tune"] else "fixed", exact_postflow)


def _grid(table: Any, prefix: str = "") -> Grid:
    if not isinstance(table, Mapping):
        raise InputError('write a table of lists, such as { "classifier.C" = [1, 10] }')
    grid: Grid = {}
    for key, values in table.items():
        if isinstance(values, Mapping):  # TOML reads an unquoted classifier.C as a table within a table.
            grid |= _grid(values, f"{prefix}{key}.")
        elif not isinstance(values, list) or not values:
            raise InputError(f'"{prefix}{key}" needs a list of one value or more, not {values!r}')
        elif len(set(map(repr, values))) < len(values):
            raise InputError(f'"{prefix}{key}" lists a value twice. Remove one.')
        else:
            grid[prefix + key] = values
    return grid


def _with_data(datasets: dict[str, Choice], data: Mapping[str, str | Path]) -> dict[str, Choice]:
    for key, path in data.items():
        name, _, option = (key, "", "path") if key in datasets or "." not in key else key.rpartition(".")
        if not name and len(datasets) == 1:
            (name,) = datasets
        if name not in datasets:
            raise InputError(f'--data: no dataset "{name}". Write --data NAME=PATH. {suggest(name, datasets)}')
        place = str(Path(path).expanduser().absolute())
        datasets[name] = Choice(datasets[name].use, datasets[name].options | {option: place})
    return datasets
