"""Leave one subject out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from merbench import Fold, InputError, Sample


@dataclass(frozen=True)
class LOSO:
    """Leave one subject out: each fold tests one person, and trains on all the others.

    Several datasets are joined into one composite.
    """

    def folds(self, samples: Sequence[Sample]) -> Iterator[Fold]:
        if unknown := next((sample for sample in samples if sample.person is None), None):
            raise InputError(
                f'loso needs subjects, and {unknown.id} has none. Give the dataset\'s `subject`, or use "holdout".'
            )
        people = np.array([sample.person for sample in samples])
        names = dict.fromkeys(people.tolist())
        if len(names) < 2:
            raise InputError(
                f"loso needs two subjects or more, and there is only one subject, {people[0]}. Add others."
            )
        for person in names:
            yield Fold(person, np.flatnonzero(people != person), np.flatnonzero(people == person))
