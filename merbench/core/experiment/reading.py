"""An experiment as its file says it: the names of its methods, with one variant for each point of a sweep."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from merbench.core.data.errors import InputError, located, suggest
from merbench.core.experiment import grids
from merbench.core.experiment.choices import Choice
from merbench.core.experiment.files import extended, read_file
from merbench.core.experiment.schema import ExperimentFile, PipelineTable


@dataclass(frozen=True, eq=False)
class VariantTable:
    """A pipeline's table at one `point` of its sweep.

    Attributes
    ----------
    rule : str
        How a point of its ``tune`` is chosen, or "fixed".
    swept : dict
        The point as text, for tables.
    complete : bool
        Whether it names all its steps, as a stored run does. A dataset then adds none.
    """

    pipeline: str
    name: str
    table: PipelineTable
    point: grids.Point
    rule: str
    swept: dict[str, str]
    complete: bool = False


@dataclass(frozen=True)
class Experiment:
    """An experiment whose keys and types are checked.

    Attributes
    ----------
    source : str
        What messages call it.
    folder : Path
        Where its relative paths start.
    written : dict
        Its content, with ``extends`` and ``--data`` applied.
    defaults : dict
        In the repeat of a stored run, the defaults that each method had then, by ``KIND/NAME``.
    """

    source: str
    folder: Path
    name: str
    description: str
    protocol: Choice | None
    default_spotter: Choice | None
    cluster: Choice | None
    seeds: tuple[int, ...]
    datasets: dict[str, Choice]
    variants: tuple[VariantTable, ...]
    timeout: float | None = None
    written: Mapping[str, Any] = field(default_factory=dict)
    file: Path | None = None
    defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @property
    def pipelines(self) -> dict[str, PipelineTable]:
        return {variant.pipeline: variant.table for variant in self.variants}


def read_experiment(
    experiment: str | Path | Mapping[str, Any], data: Mapping[str, str | Path] | None = None
) -> Experiment:
    """From a file, a bundled name, or the same content as a dictionary. `data` is what ``--data`` gives."""
    if isinstance(experiment, Mapping):
        with located("experiment"):
            return parse_experiment(extended(experiment, Path.cwd()), "experiment", Path.cwd(), data or {})
    path, content = read_file(experiment)
    with located(str(experiment)):
        content = extended({"name": path.stem} | content, path.parent)
        return replace(parse_experiment(content, str(experiment), path.parent, data or {}), file=path.resolve())


def parse_experiment(
    content: Mapping[str, Any], source: str, folder: Path, data: Mapping[str, str | Path]
) -> Experiment:
    """Check the content of a file, and expand its sweeps."""
    file = ExperimentFile.parse(content)
    tables = {name: _with_common(table, file.common) for name, table in file.pipelines.items()}
    check_limit("sweep", "rows", {name: table.sweep.size for name, table in tables.items()})
    check_limit("tune", "grid points", {name: table.sweep.size * table.tune.size for name, table in tables.items()})
    datasets = _with_data(file.datasets, data, set(_view_names(content)))
    written = {key: value for key, value in content.items() if key != "cluster"}
    return Experiment(
        source,
        folder,
        file.name,
        file.description,
        file.protocol,
        file.default_spotter,
        file.cluster,
        tuple(file.seeds),
        datasets,
        tuple(variant for name, table in tables.items() for variant in _variants(name, table, file.select)),
        file.timeout,
        written | {"datasets": {name: {"use": choice.use, **choice.options} for name, choice in datasets.items()}},
    )


def check_limit(key: str, noun: str, sizes: Mapping[str, int]) -> None:
    """Refuse an experiment whose pipelines have too many of something."""
    if sum(sizes.values()) > grids.MAX_ROWS:
        raise InputError(
            f"pipelines.{max(sizes, key=sizes.__getitem__)}.{key}: the experiment has {sum(sizes.values()):,} "
            f"{noun}, and the limit is {grids.MAX_ROWS:,}. Shorten the lists."
        )


def _with_common(table: PipelineTable, common: PipelineTable) -> PipelineTable:
    return table if table.is_ensemble else common.model_copy(update=table.given())


def _variants(name: str, table: PipelineTable, select: str) -> Iterator[VariantTable]:
    where = f"pipelines.{name}"
    if both := table.sweep.keys & table.tune.keys:
        raise InputError(f'{where}: "{min(both)}" is in both sweep and tune. Keep it in one.')
    if table.select and not table.tune.keys:
        raise InputError(f"{where}.select: there is no `tune` grid to select from. Add one, or remove this key.")
    own = (table.model_fields_set - {"sweep", "tune", "select", "keep"}) | table.sweep.keys | table.tune.keys
    if table.is_ensemble and "threshold" in own:
        raise InputError(f"{where}.threshold: an ensemble always holds its mean score against 0.5. Remove this key.")
    if table.is_ensemble and (others := own - {"ensemble"}):
        raise InputError(f"{where}.{min(others)}: an ensemble has no stages of its own. Move this to its members.")
    rule = (table.select or select) if table.tune.keys else "fixed"
    with located(f"{where}.sweep"):
        points = table.sweep.points()
    for title, point in points.items():
        swept = {key: grids.text_of(value) for key, value in point.items()}
        yield VariantTable(name, title or "default", table, point, rule, swept)


def _view_names(value: Any, key: str = "") -> Iterator[str]:
    """The views that the pipelines and their sweeps ask for."""
    if isinstance(value, Mapping):
        for inner, item in value.items():
            yield from () if inner == "datasets" else _view_names(item, str(inner))
    elif isinstance(value, list):
        for item in value:
            yield from _view_names(item, key)
    elif isinstance(value, str) and key.rpartition(".")[2] == "view":
        yield value


def _with_data(datasets: Mapping[str, Choice], data: Mapping[str, str | Path], views: set[str]) -> dict[str, Choice]:
    datasets = dict(datasets)
    for key, path in data.items():
        name, _, option = (key, "", "path") if key in datasets or "." not in key else key.rpartition(".")
        if not name and len(datasets) == 1:
            (name,) = datasets
        if name not in datasets:
            raise InputError(f'--data: no dataset "{name}". Write --data NAME=PATH. {suggest(name, datasets)}')
        options, place = datasets[name].options, str(Path(path).expanduser().absolute())
        own = options.get("views", {})
        if isinstance(own, Mapping) and option in (*own, *views) and option != "path":
            view = {**own[option], "path": place} if isinstance(own.get(option), Mapping) else place
            datasets[name] = Choice(datasets[name].use, options | {"views": {**own, option: view}})
        else:
            datasets[name] = Choice(datasets[name].use, options | {option: place})
    return datasets
