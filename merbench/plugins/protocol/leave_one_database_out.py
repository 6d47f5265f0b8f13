"""Leave one database out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from merbench import Fold, InputError, Sample


@dataclass(frozen=True)
class LeaveOneDatabaseOut:
    """One fold for each database, which trains on all the others. Their predictions are pooled into one row.

    A database is a dataset table of the experiment or, in a table with a column dataset, each name in that column. The
    row is marked if two databases have a person in common.
    """

    shares_people: ClassVar[bool] = True

    def folds(self, samples: Sequence[Sample]) -> Iterator[Fold]:
        """A fold for each database of the `samples`, named after it."""
        databases = np.array([sample.dataset for sample in samples])
        names = dict.fromkeys(databases.tolist())
        if len(names) < 2:
            raise InputError(
                f'leave-one-database-out needs two databases or more, and there is only "{databases[0]}". Add one, or '
                "give the path of another with --data."
            )
        for name in names:
            train, test = np.flatnonzero(databases != name).tolist(), np.flatnonzero(databases == name).tolist()
            trained, tested = ({samples[i].label for i in side if not samples[i].units} for side in (train, test))
            if unseen := sorted(tested - trained):
                raise InputError(
                    f"only {name} has the class {' or '.join(unseen)}, so its fold could never predict that. Bring "
                    "the databases to one set of classes with `labels`."
                )
            yield Fold(name, train, test)
