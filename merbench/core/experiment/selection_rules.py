"""The rules by which a point of ``tune`` may be chosen, and the folds that a nested choice looks at."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from merbench.core.data.errors import InputError
from merbench.core.data.samples import Sample
from merbench.core.experiment.folds import Split

RULES = ("nested", "oracle", "oracle-per-fold")
INNER_FOLDS = 5


def is_oracle(rule: str) -> bool:
    return rule.startswith("oracle")


def inner_splits(outer: Split, samples: Sequence[Sample]) -> list[Split]:
    """Up to five folds of the training side: by subject, or by class for clips whose subject isn't known."""
    train = [samples[i] for i in outer.train]
    sizes = Counter(sample.person for sample in train if sample.person is not None)
    fold_of_person: dict[str | None, int] = {}
    filled = [0] * INNER_FOLDS
    for person, size in sizes.most_common():
        fold_of_person[person] = emptiest = filled.index(min(filled))
        filled[emptiest] += size
    fold = np.array([fold_of_person.get(sample.person, 0) for sample in train])
    unknown = sorted((i for i, sample in enumerate(train) if sample.person is None), key=lambda i: train[i].label)
    fold[unknown] = np.arange(len(unknown)) % INNER_FOLDS
    if len(used := np.unique(fold)) < 2:
        raise InputError(
            f'fold "{outer.name}" trains on one subject, which leaves none to validate on. '
            "Add subjects, or remove `tune`."
        )
    return [Split(f"{outer.name} (inner {k})", outer.train[fold != k], outer.train[fold == k]) for k in used]
