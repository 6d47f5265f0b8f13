"""Cross-validation over groups of people."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from merbench import Fold, Sample


@dataclass(frozen=True)
class NewMethod:
    """Cross-validation over groups of people.

    The fields are the options of `protocol` in an experiment file. `merbench show` prints what is said here.

    Parameters
    ----------
    groups : int
        The number of groups, and so of folds.
    """

    groups: int = 3

    def folds(self, samples: Sequence[Sample]) -> Iterator[Fold]:
        """Each side is a list of positions in `samples`. Split by `person`, which is the same across cameras."""
        people = np.unique([sample.person or sample.id for sample in samples], return_inverse=True)[1]
        group = people % self.groups
        for number in np.unique(group):
            yield Fold(f"group {number + 1}", np.flatnonzero(group != number), np.flatnonzero(group == number))
