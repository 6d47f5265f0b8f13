"""What one line of the leaderboard runs: a pipeline, or an ensemble of other lines, for each point of ``tune``."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from merbench.core.data.errors import MethodError
from merbench.core.experiment.pipeline import Pipeline
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import Traits


@dataclass(frozen=True)
class Ensemble:
    """The mean of its members' class scores. Each member makes its own choice from its own ``tune``."""

    members: tuple[Variant, ...]

    def pipelines(self) -> Iterator[Pipeline]:
        """All that its members may run."""
        for member in self.members:
            yield from member.pipelines()

    def describe(self) -> dict[str, Any]:
        return {"ensemble": [member.pipeline for member in self.members]}


@dataclass(frozen=True, eq=False)
class Variant:
    """One pipeline's table at one point of its sweep.

    Attributes
    ----------
    rule : str
        How it chooses a point of its `grid`.
    selection : str
        What its row states. That is the `rule`, unless a member of it has a less honest one.
    grid : dict
        By the name of each point of ``tune``. It is empty if a plugin is `broken`.
    tune : dict or list
        As the file has it.
    keep : set of str
        What to store of each fold.
    """

    pipeline: str
    name: str
    rule: str
    selection: str
    grid: dict[str, Pipeline | Ensemble]
    swept: dict[str, str] = field(default_factory=dict)
    tune: Any = None
    keep: frozenset[str] = frozenset()
    broken: MethodError | None = None

    @property
    def members(self) -> list[Variant]:
        """The variants that any point of an ensemble's grid has."""
        ensembles = (point for point in self.grid.values() if isinstance(point, Ensemble))
        return list(dict.fromkeys(member for ensemble in ensembles for member in ensemble.members))

    @property
    def depth(self) -> int:
        """0 for a pipeline, 1 for an ensemble of pipelines, and so on."""
        return max((member.depth + 1 for member in self.members), default=0)

    def pipelines(self) -> Iterator[Pipeline]:
        """All that it may run, through its members too."""
        for point in self.grid.values():
            yield from point.pipelines()

    def stages(self) -> list[Stage[Traits]]:
        return list(dict.fromkeys(stage for pipeline in self.pipelines() for stage in pipeline.stages()))

    def settings(self) -> dict[str, Any]:
        """Every stage with all its parameters. What varies over the grid reads ``"tuned"``."""
        return _agreed([point.describe() for point in self.grid.values()]) if self.grid else {}

    def last_checkpoint(self) -> str | None:
        """The grid point that is trained longest, if the grid varies nothing but a classifier's staged parameter."""
        grid = {name: point for name, point in self.grid.items() if isinstance(point, Pipeline)}
        classifiers = {name: p.classifier for name, p in grid.items() if p.classifier and p.classifier.family}
        rests = {replace(pipeline, classifier=None) for pipeline in grid.values()}
        if len(classifiers) < len(self.grid) or len(rests) > 1 or len({c.family for c in classifiers.values()}) > 1:
            return None
        return max(classifiers, key=lambda name: classifiers[name].staged_value)


def changed(variants: list[Variant], change: Callable[[Variant, Pipeline], Pipeline]) -> list[Variant]:
    """Give the variants with each pipeline changed. Ensembles get the changed members."""
    done: dict[Variant, Variant] = {}

    def new(variant: Variant) -> Variant:
        if variant not in done:
            grid = {
                name: change(variant, point)
                if isinstance(point, Pipeline)
                else Ensemble(tuple(map(new, point.members)))
                for name, point in variant.grid.items()
            }
            same = all(map(operator.is_, grid.values(), variant.grid.values()))
            done[variant] = variant if same else replace(variant, grid=grid)
        return done[variant]

    return list(map(new, variants))


def _agreed(values: list[Any]) -> Any:
    first = values[0]
    if all(value == first for value in values):
        return first
    if all(isinstance(value, dict) for value in values):
        return {key: _agreed([value.get(key) for value in values]) for key in {key: None for v in values for key in v}}
    if all(isinstance(value, list) and len(value) == len(first) > 0 and isinstance(value[0], dict) for value in values):
        return [_agreed(list(steps)) for steps in zip(*values, strict=True)]
    return "tuned"
