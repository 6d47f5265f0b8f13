"""How far a score can be trusted: intervals by resampling subjects, and paired tests by swapping them.

One person's clips are alike, so the subject is the unit. Where subjects aren't known, or there is one, the clip is.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from merbench.core.data import Array

if TYPE_CHECKING:
    import pandas as pd

RESAMPLES = 2000
SWAPS = 10_000
MAX_SWAPS = 200_000
LEVEL = 0.05
_DRAWS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Tally:
    """`counts` is (units, seeds, 3, classes): each true class's hits, true clips and predicted clips."""

    counts: Array

    @classmethod
    def of(cls, predictions: pd.DataFrame) -> Tally:
        """From the columns person, label, prediction and seed. Every seed lists the same clips in the same order."""
        people, labels, guesses = (
            predictions[column].to_numpy(dtype=str) for column in ("person", "label", "prediction")
        )
        return cls.of_arrays(people, labels, guesses, predictions["seed"].to_numpy())

    @classmethod
    def of_arrays(cls, people: Array, labels: Array, guesses: Array, seed: Array) -> Tally:
        """The seeds follow one another."""
        seeds, seed = np.unique(seed, return_inverse=True)
        if (people == "").any() or len(set(people)) < 2:
            people = np.tile(np.arange(len(people) // len(seeds)), len(seeds))
        unit, classes = np.unique(people, return_inverse=True)[1], np.unique(labels)
        true, predicted = labels[:, None] == classes, guesses[:, None] == classes
        counts = np.zeros((unit.max() + 1, len(seeds), 3, len(classes)))
        np.add.at(counts, (unit, seed), np.stack([true & predicted, true, predicted], axis=1))
        return cls(counts)

    def intervals(self) -> dict[str, float]:
        """95% bootstrap intervals of the mean over seeds, widened for few units as Student's t is (Hesterberg 2015)."""
        from scipy.special import ndtr, stdtrit

        units = len(self.counts)
        tail = ndtr(np.sqrt(units / (units - 1)) * stdtrit(units - 1, LEVEL / 2)) if units > 1 else 0
        totals = np.concatenate(
            [np.tensordot(weights, self.counts, 1) for weights in _draws(units, RESAMPLES, "resample")]
        )
        hits, true, _ = np.moveaxis(totals, -2, 0)
        scores = {"uf1": _uf1(totals), "uar": (hits / np.maximum(true, 1)).sum(axis=-1) / (true > 0).sum(axis=-1)}
        return {
            f"{name}_{end}": float(np.quantile(values.mean(axis=1), share))
            for name, values in scores.items()
            for end, share in (("low", tail), ("high", 1 - tail))
        }

    def p_value(self, other: Tally, swaps: int = SWAPS) -> float:
        """How often swapping the two methods' answers for random units gives as large a gap in UF1, seeds pooled."""
        a, b = self.counts.mean(axis=1), other.counts.mean(axis=1)
        difference = (b - a)[(a != b).any(axis=(1, 2))]
        a, b = a.sum(axis=0), b.sum(axis=0)
        gap, exact = abs(_uf1(a) - _uf1(b)) - 1e-12, 2 ** len(difference) <= swaps
        if exact:
            patterns = iter([np.arange(2 ** len(difference))[:, None] >> np.arange(len(difference)) & 1])
        else:
            patterns = _draws(len(difference), swaps, "swap")
        extreme = tried = 0 if exact else 1
        for swapped in patterns:
            moved = np.tensordot(swapped, difference, 1)
            extreme += int((np.abs(_uf1(a + moved) - _uf1(b - moved)) >= gap).sum())
            tried += len(swapped)
        return extreme / tried


def holm_tests(pairs: Sequence[tuple[Tally, Tally]]) -> list[float]:
    """The p-value of each pair, corrected for all of them."""
    p = np.array([a.p_value(b) for a, b in pairs])
    # With many pairs, only a p-value too small for the usual number of swaps to show can survive the correction.
    if (finer := min(50 * len(pairs), MAX_SWAPS)) > SWAPS:
        for i in np.flatnonzero(p < 5 / SWAPS).tolist():
            p[i] = pairs[i][0].p_value(pairs[i][1], finer)
    return holm(p).tolist()


def holm(p: Array) -> Array:
    order = np.argsort(p, kind="stable")
    return np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)[np.argsort(order)]


def against_the_leader(tallies: Sequence[Tally]) -> list[float]:
    """For rows in the order of their rank. The leader's own is 1."""
    return [1.0, *holm_tests([(tallies[0], other) for other in tallies[1:]])]


def _uf1(counts: Array) -> Array:
    hits, true, predicted = np.moveaxis(counts, -2, 0)
    present = true > 1e-9
    return (2 * hits / np.where(present, true + predicted, np.inf)).sum(axis=-1) / present.sum(axis=-1)


def _draws(units: int, number: int, kind: str) -> Iterator[Array]:
    """Seeded, so that a result's interval is the same wherever it is computed."""
    size = max(_DRAWS_AT_ONCE // units, 1)
    return (_draw(units, min(size, number - start), kind, start) for start in range(0, number, size))


@lru_cache(maxsize=4)
def _draw(units: int, number: int, kind: str, start: int) -> Array:
    rng = np.random.default_rng([units, start])
    if kind == "swap":
        return (rng.integers(0, 256, (number, units), np.uint8) & 1).astype(np.float64)
    return rng.multinomial(units, np.full(units, 1 / units), number).astype(np.float64)
