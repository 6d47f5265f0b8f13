"""Expands ``sweep`` and ``tune`` into points, and applies a point to a pipeline's stages."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from merbench.core.data.errors import InputError, suggest
from merbench.core.experiment.schema import SLOTS, Choice, Grid, parse_slot

MAX_ROWS = 100_000

Point = dict[str, Any]
Stages = dict[str, tuple[Choice, ...]]


def size(grid: Grid) -> int:
    return math.prod(len(values) for values in grid.values())


def points(grid: Grid) -> Iterator[Point]:
    return (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))


def name_of(point: Point) -> str:
    """``flow=tvl1, features.blocks=5``."""
    return ", ".join(f"{key}={text_of(value)}" for key, value in point.items())


def apply(stages: Stages, point: Point, parameters: Callable[[str, Choice], Collection[str]]) -> Stages:
    """`parameters` names those of a chosen method, which settles the step that ``adapter.k`` means."""
    stages = dict(stages)
    # Whole stages go first, so that "flow.levels" reaches whichever method "flow" chose.
    for key in sorted(point, key=lambda key: "." in key):
        slot, *path = key.split(".")
        if slot not in SLOTS:
            raise InputError(f'"{key}": no stage "{slot}". {suggest(slot, SLOTS)}')
        if not path:
            stages[slot] = parse_slot(slot, point[key])
            continue
        steps = list(stages[slot])
        if not steps or len(path) > 2:
            raise InputError(f'"{key}": write STAGE.PARAMETER or STAGE.METHOD.PARAMETER, for a stage that is there')
        if len(path) == 2:
            meant = [i for i, step in enumerate(steps) if path[0] in (step.use, str(i))]
        else:
            meant = [i for i, step in enumerate(steps) if len(steps) == 1 or path[0] in parameters(slot, step)]
        if len(meant) != 1:
            example = f"{slot}.{steps[-1].use}.{path[-1]}"
            raise InputError(f'"{key}" fits {len(meant)} of the steps. Name one, as in "{example}", or give its index.')
        steps[meant[0]] = Choice(steps[meant[0]].use, steps[meant[0]].options | {path[-1]: point[key]})
        stages[slot] = tuple(steps)
    return stages


def text_of(value: Any) -> str:
    if isinstance(value, Mapping):
        options = name_of({key: item for key, item in value.items() if key != "use"})
        return value.get("use", "") + (f"({options})" if options else "")
    if isinstance(value, list):
        return "+".join(map(text_of, value)) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)
