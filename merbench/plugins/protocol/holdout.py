"""One split into a training and a test side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt

from merbench import Array, Fold, InputError, Sample


@dataclass(frozen=True)
class Holdout:
    """Splits the data once, into a training side and a test side.

    Parameters
    ----------
    test : list of str
        The subjects or datasets to test on. If it is empty, subjects are drawn at random.
    fraction : float
        The share of the subjects that is drawn, if `test` is empty. Where the data has no subject ids, it is that share
        of each class, or with action units of all clips.
    seed : int
        The seed of that draw. The experiment's `seeds` don't change the split.
    """

    test: tuple[str, ...] = ()
    fraction: Annotated[float, Field(gt=0, lt=1)] = 0.3
    seed: NonNegativeInt = 0

    def folds(self, samples: Sequence[Sample]) -> Iterator[Fold]:
        tested = self._named(samples) if self.test else self._drawn(samples)
        if tested.all() or not tested.any():
            raise InputError("holdout needs a subject on each side. Add subjects, or name fewer in `test`.")
        yield Fold("holdout", np.flatnonzero(~tested), np.flatnonzero(tested))

    def _named(self, samples: Sequence[Sample]) -> Array:
        names = [{sample.subject, sample.person, sample.dataset, sample.domain} for sample in samples]
        if unknown := set(self.test).difference(*names):
            raise InputError(f'test: no subject or dataset "{min(unknown)}". One subject is "{samples[0].subject}".')
        return np.array([not own.isdisjoint(self.test) for own in names])

    def _drawn(self, samples: Sequence[Sample]) -> Array:
        rng = np.random.default_rng(self.seed)

        def share(items: Sequence[object]) -> list[object]:
            size = min(max(round(self.fraction * len(items)), 1), len(items) - 1)
            return [items[i] for i in rng.permutation(len(items))[: max(size, 0)]]

        drawn = set(share(sorted({sample.person for sample in samples if sample.person})))
        unknown = [sample for sample in samples if sample.person is None]
        # A combination of action units is no class: many occur once, and would never be tested.
        classes = ["" if sample.units else sample.label for sample in unknown]
        for label in sorted(set(classes)):
            drawn.update(share([sample for sample, own in zip(unknown, classes, strict=True) if own == label]))
        return np.array([(sample.person or sample) in drawn for sample in samples])
