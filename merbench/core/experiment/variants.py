"""Turns an experiment's pipeline tables into configured pipelines: one variant for each point of a sweep."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.data.errors import InputError, MethodError, located
from merbench.core.experiment import grids
from merbench.core.experiment.pipeline import Pipeline
from merbench.core.experiment.schema import SLOTS, Choice, Experiment, PipelineTable
from merbench.core.methods.parameters import parameters_of
from merbench.core.methods.registry import Registry
from merbench.core.methods.stage import Stage


@dataclass(frozen=True)
class Variant:
    """`grid` holds a pipeline for each point of ``tune``, by the point's name. It is empty if a plugin is `broken`."""

    pipeline: str
    name: str
    selection: str
    grid: dict[str, Pipeline]
    swept: dict[str, str]
    broken: MethodError | None = None

    def settings(self) -> dict[str, Any]:
        """Every stage with all its parameters. What varies over the grid reads ``"tuned"``."""
        return _agreed([pipeline.describe() for pipeline in self.grid.values()]) if self.grid else {}

    def last_checkpoint(self) -> str | None:
        """The grid point that is trained longest, if the grid varies nothing but a classifier's staged parameter."""
        classifiers = {name: p.classifier for name, p in self.grid.items() if p.classifier and p.classifier.family}
        rests = {replace(pipeline, classifier=None) for pipeline in self.grid.values()}
        if len(classifiers) < len(self.grid) or len(rests) > 1 or len({c.family for c in classifiers.values()}) > 1:
            return None
        return max(classifiers, key=lambda name: classifiers[name].staged_value)

    def with_postflow(self, steps: list[Stage]) -> "Variant":
        """Put first those of the steps that a pipeline doesn't have."""
        grid = {}
        for name, pipeline in self.grid.items():
            missing = [step for step in steps if step.name not in (own.name for own in pipeline.postflow)]
            grid[name] = replace(pipeline, postflow=(*missing, *pipeline.postflow))
        return replace(self, grid=grid)

    def with_fallback(self, spotter: Stage) -> "Variant":
        grid = {
            name: replace(pipeline, fallback_spotter=spotter)
            if pipeline.needs_apex and not pipeline.spotter
            else pipeline
            for name, pipeline in self.grid.items()
        }
        return replace(self, grid=grid)


class Resolver:
    """Configures each distinct stage of an experiment once, however many rows share it."""

    def __init__(self, experiment: Experiment, registry: Registry, prints: Fingerprinter) -> None:
        self._experiment = experiment
        self._registry = registry
        self._prints = prints
        self._stages: dict[tuple[str, str], Stage | MethodError] = {}

    def stage(self, kind: str, choice: Choice) -> Stage:
        key = (kind, repr(choice))
        if key not in self._stages:
            entry = self._registry.find(kind, choice.use)
            try:
                self._stages[key] = Stage.configure(
                    entry, choice.options, self._experiment.folder, self._prints, self._experiment.timeout
                )
            except MethodError as error:
                self._stages[key] = error
        if isinstance(stage := self._stages[key], MethodError):
            raise stage.with_traceback(None)
        return stage

    def default(self, kind: str) -> Stage:
        if kind == "spotter" and self._experiment.default_spotter:
            with located("default_spotter"):
                return self.stage(kind, self._experiment.default_spotter)
        return self.stage(kind, Choice(self._registry.defaults[kind]))

    def variants(self) -> list[Variant]:
        tables = self._experiment.pipelines
        check_limits(tables, tasks=1)
        return [
            self._variant(name, tables[name], point) for name in tables for point in grids.points(tables[name].sweep)
        ]

    def _variant(self, name: str, table: PipelineTable, swept: grids.Point) -> Variant:
        variant = Variant(
            name,
            grids.name_of(swept) or "default",
            table.select,
            {},
            {key: grids.text_of(value) for key, value in swept.items()},
        )
        try:
            grid = {
                grids.name_of(tuned): self._pipeline(name, table, swept | tuned) for tuned in grids.points(table.tune)
            }
        except MethodError as error:
            return replace(variant, broken=error)
        return replace(variant, grid=grid)

    def _pipeline(self, name: str, table: PipelineTable, point: grids.Point) -> Pipeline:
        with located(f"pipelines.{name}.{'/'.join(key for key in ('sweep', 'tune') if getattr(table, key))}"):
            choices = grids.apply(table.stages, point, self._parameter_names)
        stages = {}
        for slot, kind in SLOTS.items():
            with located(f"pipelines.{name}.{slot}"):
                stages[slot] = tuple(self.stage(kind, choice) for choice in choices[slot])
        return Pipeline.of(stages)

    def _parameter_names(self, slot: str, choice: Choice) -> Collection[str]:
        return parameters_of(self._registry.find(SLOTS[slot], choice.use).load())


def _agreed(values: list[Any]) -> Any:
    first = values[0]
    if all(value == first for value in values):
        return first
    if all(isinstance(value, dict) for value in values):
        return {key: _agreed([value.get(key) for value in values]) for key in {key: None for v in values for key in v}}
    if all(isinstance(value, list) and len(value) == len(first) > 0 and isinstance(value[0], dict) for value in values):
        return [_agreed(list(steps)) for steps in zip(*values, strict=True)]
    return "tuned"


def check_limits(tables: dict[str, PipelineTable], tasks: int) -> None:
    rows = {name: grids.size(table.sweep) * tasks for name, table in tables.items()}
    pipelines = {name: grids.size(table.sweep) * grids.size(table.tune) for name, table in tables.items()}
    for key, noun, sizes in (("sweep", "rows", rows), ("tune", "grid points", pipelines)):
        if sum(sizes.values()) > grids.MAX_ROWS:
            raise InputError(
                f"pipelines.{max(sizes, key=sizes.__getitem__)}.{key}: the experiment has {sum(sizes.values()):,} "
                f"{noun}, and the limit is {grids.MAX_ROWS:,}. Shorten the lists."
            )
