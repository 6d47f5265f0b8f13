"""Tests all the rows of a ranking at once, for which of them are worse than the best.

This is Hansen, Lunde and Nason's model confidence set (Econometrica, 2011). The statistic is Tukey's: the gap between
the best and the worst row, which allows for the leader having been picked from the same data. If that gap is too large
for chance, the worst row is dropped, and the others are tested again.

A gap must be too large for chance in two senses, since each alone claims too much:

- Reversing all the differences within a random half of the subjects. That holds however alike some rows are, but with
  few subjects and many rows it rejects too often.
- Shuffling the rows within each subject, as the randomised Tukey test does, here by its normal limit. That holds for
  few subjects, but it takes the rows to be interchangeable, and a sweep's are not. Beside many near copies, one
  equally good method would often look different.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.evaluation.uncertainty import LEVEL, Tally
from merbench.core.targets.base import TrainedTarget

MIN_SEEDS = 3
# With fewer, even a row that loses on every subject has a p-value of 2 / 2^5, which is above the level.
MIN_UNITS = 6
DRAWS = 10_000
_MIN_DRAWS = 1000
_NUMBERS_AT_ONCE = 4_000_000
FEW_SEEDS = f"the row depends on the seed, so it needs {MIN_SEEDS} seeds or more"
LEADER_HAS_FEW_SEEDS = f"the leader depends on the seed, so it needs {MIN_SEEDS} seeds or more"
FEW_UNITS = f"fewer than {MIN_UNITS} subjects show the gap, so it could not be significant however large it is"


@dataclass(frozen=True)
class Differences:
    """The outcome, for rows in the order of their rank. NaN means that a gap was not tested.

    Attributes
    ----------
    to_leader : (rows,) array
        The p-value of each row's gap to the first.
    pairs : (first, first) array
        That of each pair among the first few rows, above the diagonal.
    untested : list of str
        For each row, why it has no `to_leader`, or "".
    """

    to_leader: Array
    pairs: Array
    untested: list[str]


def differences(tallies: Sequence[Tally], first: int = 1, draws: int = DRAWS) -> Differences:
    """Test the gaps in the score that ranks, between rows that predicted the same clips.

    Parameters
    ----------
    tallies : sequence of Tally
        From the best row to the worst.
    first : int
        How many rows to compare in pairs.
    draws : int
        The size of the simulation. With few subjects, every way of reversing them is tried instead.
    """
    first = min(first, len(tallies))
    untested = [FEW_SEEDS * (tally.random and tally.seeds < MIN_SEEDS) for tally in tallies]
    to_leader, pairs = np.full(len(tallies), np.nan), np.full((first, first), np.nan)
    if len(tallies[0].counts) < MIN_UNITS:
        return Differences(to_leader, pairs, [FEW_UNITS] * len(tallies))
    if rows := [i for i, reason in enumerate(untested) if not reason]:
        # These rows stay among those that chance could have put last. Leaving them out would favour the leader.
        for i in rows[1:]:
            untested[i] = FEW_UNITS * _too_few_show_it(tallies[rows[0]], tallies[i])
        shown, tested = [i for i in rows if i < first], np.array([not untested[i] for i in rows])
        to_leader[rows], pairs[np.ix_(shown, shown)] = _p_values([tallies[i] for i in rows], tested, len(shown), draws)
        for i, j in combinations(range(first), 2):
            pairs[i, j] = np.nan if _too_few_show_it(tallies[i], tallies[j]) else pairs[i, j]
    if untested[0]:
        to_leader[:], untested = np.nan, [reason or LEADER_HAS_FEW_SEEDS for reason in untested]
    return Differences(to_leader, pairs, untested)


def _too_few_show_it(a: Tally, b: Tally) -> bool:
    """Two rows that agree on most subjects are tied, but one that loses on five of six is not."""
    differing = int((a.counts.mean(axis=1) != b.counts.mean(axis=1)).any(axis=(1, 2)).sum())
    return len(a.counts) / 2 < differing < MIN_UNITS


def _p_values(tallies: Sequence[Tally], tested: Array, first: int, draws: int) -> tuple[Array, Array]:
    average = np.mean([tally.counts.mean(axis=1, keepdims=True) for tally in tallies], axis=0)
    shares_of = _shares if isinstance(tallies[0].target, TrainedTarget) else _shares_of_any_score
    shares = np.column_stack([shares_of(tally, average) for tally in tallies])
    scores = shares.sum(axis=0)
    gaps, pair_gaps = scores[0] - scores - 1e-12, scores[:first, None] - scores[:first] - 1e-12
    # For the best k rows, for each k, the variance of a row's score if they are shuffled within each subject.
    k = np.arange(1, len(tallies) + 1)
    squares = (shares**2).cumsum(axis=1) - shares.cumsum(axis=1) ** 2 / k
    deviation = np.sqrt(squares.sum(axis=0).clip(0) / np.maximum(k - 1, 1)) * (k > 2)  # Reversing two is exact.
    draws = max(min(draws, _NUMBERS_AT_ONCE // 2 // len(k)), min(draws, _MIN_DRAWS))
    reversing = _tails(map(_spreads, _reversed(shares, tallies, draws)), gaps, pair_gaps)
    shuffling = _tails((_spreads(batch) * deviation for batch in _normal(len(k), draws)), gaps, pair_gaps)
    # A row is dropped only after all those below it.
    to_leader = np.maximum.accumulate((np.maximum(reversing[0], shuffling[0]) * tested)[::-1])[::-1]
    pairs = np.maximum(np.maximum(reversing[1], shuffling[1]), to_leader[:first])
    return np.where(tested, to_leader, np.nan), np.where(np.tri(first, dtype=bool), np.nan, pairs)


def _spreads(scores: Array) -> Array:
    """The range of the first k scores, for each k."""
    return np.maximum.accumulate(scores, axis=1) - np.minimum.accumulate(scores, axis=1)


def _tails(batches: Iterable[Array], gaps: Array, pair_gaps: Array) -> tuple[Array, Array]:
    """How often the range of the rows down to each one reaches its gap."""
    beyond, pairs_beyond, tried = np.zeros(gaps.shape), np.zeros(pair_gaps.shape), 0
    for spreads in batches:
        beyond += (spreads >= gaps).sum(axis=0)
        pairs_beyond += (spreads[:, None, : len(pair_gaps)] >= pair_gaps).sum(axis=0)
        tried += len(spreads)
    return beyond / tried, pairs_beyond / tried


def _normal(rows: int, draws: int) -> Iterator[Array]:
    rng, size = np.random.default_rng(rows), max(_NUMBERS_AT_ONCE // rows, 1)
    return (rng.standard_normal((min(size, draws - start), rows), np.float32) for start in range(0, draws, size))


def _shares(row: Tally, base: Array) -> Array:
    """Each subject's share of the row's gap to the `base` counts. They add up to that gap exactly.

    With F1 = 2h / d, where h counts the hits and d the true and the predicted clips,
    F1 − F1' = 2 (Δh · mean(d, d') − Δd · mean(h, h')) / (d · d'), which is linear in each subject's Δh and Δd.
    """
    base_hits, base_sizes = base[:, :, 0], base[:, :, 1] + base[:, :, 2]
    hits, sizes = row.counts[:, :, 0], row.counts[:, :, 1] + row.counts[:, :, 2]
    h, d, base_h, base_d = (part.sum(axis=0) for part in (hits, sizes, base_hits, base_sizes))
    # A label that no clip has and that a row never predicts has no hit in any row.
    gaps = ((hits - base_hits) * (d + base_d) - (sizes - base_sizes) * (h + base_h)) / np.where(
        d * base_d, d * base_d, 1
    )
    return gaps.mean(axis=(1, 2))


def _shares_of_any_score(row: Tally, base: Array) -> Array:
    """As `_shares`, for a score that is no mean of F1s.

    The counts move from the base's to the row's in a straight line, and each subject gets the change of the score that
    their own part of that movement causes (Aumann and Shapley).
    """

    def score(counts: Array) -> Array:
        return row.target.scores_of_counts(counts)[row.target.ranks_by].mean(axis=-1)

    changes, start, step = row.counts - base, base.sum(axis=0), 1e-6
    nodes, weights = np.polynomial.legendre.leggauss(12)
    on_the_way = (start + (node + 1) / 2 * changes.sum(axis=0) for node in nodes)
    slopes = [(score(at + step * changes) - score(at - step * changes)) / (2 * step) for at in on_the_way]
    shares, sizes = weights @ np.array(slopes) / 2, np.abs(changes).sum(axis=(1, 2, 3))
    # A precision jumps to 0 where its last prediction goes, and no slope shows that.
    rest = score(row.counts.sum(axis=0)) - score(start) - shares.sum()
    return shares + rest * sizes / (sizes.sum() or 1)


def _reversed(shares: Array, tallies: Sequence[Tally], draws: int) -> Iterator[Array]:
    """Batches of (draws, rows) scores that equally good rows could have got. The first is the real one."""
    units, rows = shares.shape
    rng = np.random.default_rng(units)
    # Where one model answers for all subjects, a lucky seed helps on all of them, and reversing subjects misses that.
    errors = np.array([tally.seed_error() for tally in tallies])
    freedom = sum(tally.seeds - 1 for tally, error in zip(tallies, errors, strict=True) if error)
    every_way = 2**units <= draws
    if every_way:
        draws = 2**units * (draws // 2**units if freedom else 1)
    size = max(_NUMBERS_AT_ONCE // max(units, rows), 1)
    for start in range(0, draws, size):
        numbers = np.arange(start, min(start + size, draws))
        if every_way:
            turned = numbers[:, None] >> np.arange(units) & 1
        else:
            turned = rng.integers(0, 2, (len(numbers), units), np.int8) * (numbers[:, None] > 0)
        chance = (1.0 - 2 * turned) @ shares
        if freedom:
            widening = np.sqrt(freedom / rng.chisquare(freedom, (len(numbers), 1)))
            chance += errors * rng.standard_normal(chance.shape) * widening
        yield chance


def is_tied(p: Array) -> list[bool | None]:
    """For each p-value, whether its gap could be chance. It is None where there was no test."""
    return [None if np.isnan(value) else bool(value >= LEVEL) for value in p]
