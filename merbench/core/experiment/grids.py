"""``sweep`` and ``tune``: grids of values, lists of such grids, and ranges from which trials are drawn."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, FiniteFloat, model_validator

from merbench.core.data.errors import InputError, located
from merbench.core.experiment.validation import Table

MAX_ROWS = 100_000

Point = dict[str, Any]


class Range(Table):
    """The numbers from `low` to `high`. They are whole numbers if both ends are.

    Attributes
    ----------
    low, high : number
        The two ends of the range. If both are whole numbers, so are the values that are drawn.
    log : bool
        Draw evenly on a logarithmic scale. `low` must then be above 0.
    """

    low: int | FiniteFloat = Field(description="a finite number")
    high: int | FiniteFloat = Field(description="a finite number")
    log: bool = False

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.low >= self.high:
            raise InputError("low must be below high")
        if self.log and self.low <= 0:
            raise InputError("with log = true, low must be above 0")
        return self

    def at(self, share: float) -> float:
        """The value that lies that share of the way from `low` to `high`."""
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        low, high = self.low, self.high + whole
        value = low * (high / low) ** share if self.log else low + share * (high - low)
        # A point's name shows the very value that is used, so it is rounded, to well within the range.
        digits = 3 + max(math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))), 0)
        return min(max(math.floor(value) if whole else float(f"{value:.{digits}g}"), self.low), self.high)


class _Trials(Table):
    """A random search.

    Attributes
    ----------
    trials : int
        The number of different points that are drawn from the lists and ranges. They are the same in every fold.
    seed : int
        The seed of that draw.
    """

    trials: Annotated[int, Field(ge=1, le=MAX_ROWS)]
    seed: Annotated[int, Field(ge=0)] = 0


@dataclass(frozen=True)
class Grid:
    """Every combination of the `values` of its keys, or so many `trials` that are drawn from them."""

    values: dict[str, list[Any] | Range]
    trials: _Trials | None = None

    @classmethod
    def parse(cls, table: Any, *, coupled: bool) -> Grid:
        """In a `coupled` grid, a key may have a single value in place of a list."""
        if not isinstance(table, Mapping):
            raise InputError('write a table of lists, such as { "classifier.C" = [1, 10] }, or a list of such tables')
        drawing = {key: table[key] for key in _Trials.model_fields if key in table}
        values = dict(_entries({key: item for key, item in table.items() if key not in drawing}, "", coupled))
        if not drawing and (ranges := [key for key, own in values.items() if isinstance(own, Range)]):
            raise InputError(f'"{ranges[0]}" is a range. Say how many values to draw, such as trials = 20.')
        return cls(values, _Trials.parse(drawing) if drawing else None)

    @property
    def size(self) -> int:
        if self.trials:
            return self.trials.trials
        return math.prod(len(own) for own in self.values.values() if isinstance(own, list))

    def points(self) -> Iterator[Point]:
        if self.trials:
            return iter(self._drawn(self.trials))
        lists = (own for own in self.values.values() if isinstance(own, list))
        return (dict(zip(self.values, values, strict=True)) for values in itertools.product(*lists))

    def _drawn(self, wanted: _Trials) -> list[Point]:
        # Python promises the numbers of random() for every version, and those of its other functions for none.
        draw, found = random.Random(wanted.seed).random, {}
        for _ in range(10 * wanted.trials + 1000):
            point = {
                key: own.at(draw()) if isinstance(own, Range) else own[int(draw() * len(own))]
                for key, own in self.values.items()
            }
            found[name_of(point)] = point
            if len(found) == wanted.trials:
                return list(found.values())
        raise InputError(
            f"trials = {wanted.trials}, and only {len(found)} different points were found. Lower that, or widen the "
            "ranges. One between whole numbers gives whole numbers, so write 1.0 for 1 if you mean any number."
        )


@dataclass(frozen=True)
class Search:
    """The points of one grid, or of several in turn. `written` is what the file says."""

    grids: tuple[Grid, ...] = (Grid({}),)
    written: Any = None

    @classmethod
    def parse(cls, value: Any) -> Search:
        if not isinstance(value, list) or not value:
            return cls((Grid.parse(value, coupled=False),), value)
        return cls(tuple(Grid.parse(table, coupled=True) for table in value), value)

    @property
    def keys(self) -> set[str]:
        return {key for grid in self.grids for key in grid.values}

    @property
    def size(self) -> int:
        return sum(grid.size for grid in self.grids)

    def points(self) -> dict[str, Point]:
        """By name. The one point of an empty search has an empty name."""
        points: dict[str, Point] = {}
        for point in itertools.chain.from_iterable(grid.points() for grid in self.grids):
            if points.setdefault(name := name_of(point), point) is not point:
                raise InputError(f'two points are both "{name}". Remove one.')
        return points


def _entries(table: Mapping[str, Any], prefix: str, coupled: bool) -> Iterator[tuple[str, list[Any] | Range]]:
    for name, values in table.items():
        key = f"{prefix}{name}"
        if isinstance(values, Mapping) and "use" not in values and _is_range(values):
            with located(f'"{key}"'):
                yield key, Range.parse(values)
        elif isinstance(values, Mapping) and "use" not in values:
            # TOML reads an unquoted classifier.C as a table within a table.
            yield from _entries(values, f"{key}.", coupled)
        elif coupled and not isinstance(values, list):
            yield key, [values]
        elif not isinstance(values, list) or not values:
            raise InputError(f'"{key}" needs a list of one value or more, not {values!r}')
        elif len(set(map(repr, values))) < len(values):
            raise InputError(f'"{key}" lists a value twice. Remove one.')
        else:
            yield key, values


def _is_range(table: Mapping[str, Any]) -> bool:
    return any(isinstance(table.get(end), int | float) for end in ("low", "high"))


def name_of(point: Point) -> str:
    """``flow=tvl1, features.blocks=5``."""
    return ", ".join(f"{key}={text_of(value)}" for key, value in point.items())


def text_of(value: Any) -> str:
    if type(value) in (int, float, str):
        return str(value)
    if isinstance(value, Mapping):
        options = name_of({key: item for key, item in value.items() if key != "use"})
        return value.get("use", "") + (f"({options})" if options else "")
    if isinstance(value, list):
        return "+".join(map(text_of, value)) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)
