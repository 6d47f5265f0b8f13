"""How far a score can be trusted: intervals by resampling subjects and seeds.

One person's clips are alike, so the subject is the unit. Where subjects aren't known, or there is one, the clip is.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.targets.base import FoldTarget
from merbench.core.targets.classes import CLASSES

if TYPE_CHECKING:
    import pandas as pd

RESAMPLES = 2000
LEVEL = 0.05
_DRAWS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Tally:
    """`counts` is (units, seeds, 3, classes): each true class's hits, true clips and predicted clips.

    `random` says that the row depends on the seed.
    """

    counts: Array
    random: bool = False
    target: FoldTarget = CLASSES

    @classmethod
    def of(cls, predictions: pd.DataFrame, target: FoldTarget = CLASSES, *, random: bool = False) -> Tally:
        """From the columns person, label, prediction and seed. Every seed lists the same clips in the same order."""
        people, labels, guesses = (
            predictions[column].to_numpy(dtype=str) for column in ("person", "label", "prediction")
        )
        return cls.of_arrays(people, labels, guesses, predictions["seed"].to_numpy(), target, random=random)

    @classmethod
    def of_arrays(
        cls, people: Array, labels: Array, guesses: Array, seed: Array, target: FoldTarget, *, random: bool = False
    ) -> Tally:
        """The seeds follow one another."""
        seeds, seed = np.unique(seed, return_inverse=True)
        if (people == "").any() or len(set(people)) < 2:
            people = np.tile(np.arange(len(people) // len(seeds)), len(seeds))
        unit, by_clip = np.unique(people, return_inverse=True)[1], target.counts(labels, guesses)
        counts = np.zeros((unit.max() + 1, len(seeds), *by_clip.shape[1:]))
        np.add.at(counts, (unit, seed), by_clip)
        return cls(counts, random or bool((counts != counts[:, :1]).any()), target)

    @property
    def seeds(self) -> int:
        """How many seeds there are."""
        return int(self.counts.shape[1])

    def seed_error(self) -> float:
        """The standard error of the main score's mean over seeds. It is 0 for one seed."""
        return _standard_error(self.target.scores_of_counts(self.counts.sum(axis=0))[self.target.ranks_by])

    def intervals(self) -> dict[str, float]:
        """95% bootstrap intervals of the mean over seeds, widened for few units as Student's t is (Hesterberg 2015).

        Each resampling of the units also draws the mean of as many new seeds. A handful of seeds can't show their own
        tails, so that comes from Student's t, with the spread that the real seeds have.
        """
        from scipy.special import ndtr, stdtrit

        units = len(self.counts)
        tail = ndtr(np.sqrt(units / (units - 1)) * stdtrit(units - 1, LEVEL / 2)) if units > 1 else 0
        size = max(_DRAWS_AT_ONCE // units, 1)
        weights = (_resampling(units, min(size, RESAMPLES - start), start) for start in range(0, RESAMPLES, size))
        resampled = self.target.scores_of_counts(
            np.concatenate([np.tensordot(part, self.counts, 1) for part in weights])
        )
        ends: dict[str, float] = {}
        for name, real in self.target.scores_of_counts(self.counts.sum(axis=0)).items():
            values = resampled[name].mean(axis=1)
            if error := _standard_error(real):
                # Scaled so that the wider quantiles, which are for few units, don't widen this part a second time.
                scale = stdtrit(self.seeds - 1, LEVEL / 2) / stdtrit(self.seeds - 1, max(tail, 1 / RESAMPLES))
                values = values + error * scale * stdtrit(self.seeds - 1, (np.arange(RESAMPLES) + 0.5) / RESAMPLES)
            reach = np.quantile(values, [tail, 1 - tail]).tolist()
            if (self.target.multilabel or self.target.on_videos) and units > 1:
                reach += self._jackknife(name, real)
            low, high = max(min(reach), 0.0), min(max(reach), 1.0)
            ends |= {f"{name}_low": low, f"{name}_high": high}
        return ends

    def _jackknife(self, name: str, by_seed: Array) -> list[float]:
        """Student's interval about the score less its bias, both from leaving out one unit at a time.

        A label that few subjects have scores too low in a sample, and lower again in its resamplings. Their quantiles
        alone would cover the truth only about three times in four. STRS suffers alike from a class with few hits.
        """
        from scipy.special import stdtrit

        others, score = len(self.counts) - 1, by_seed.mean()
        without = self.target.scores_of_counts(self.counts.sum(axis=0) - self.counts)[name].mean(axis=1)
        half = stdtrit(others, LEVEL / 2) * np.sqrt(others * without.var())
        if error := _standard_error(by_seed):
            half = np.hypot(half, stdtrit(self.seeds - 1, LEVEL / 2) * error)
        centre = score - others * (without.mean() - score)
        return [float(centre - half), float(centre + half)]


def _standard_error(by_seed: Array) -> float:
    return float(by_seed.std(ddof=1) / np.sqrt(len(by_seed))) if np.ptp(by_seed) else 0.0


@lru_cache(maxsize=4)
def _resampling(units: int, number: int, start: int) -> Array:
    """Seeded, so that a result's interval is the same wherever it is computed."""
    return np.random.default_rng([units, start]).multinomial(units, np.full(units, 1 / units), number).astype(float)
