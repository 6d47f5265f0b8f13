"""The rules by which a point of ``tune`` may be chosen, and the folds that a nested choice looks at."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from merbench.core.data.errors import InputError
from merbench.core.data.samples import Sample
from merbench.core.experiment.extra_data import with_extra_data
from merbench.core.experiment.folds import Split

RULES = ("nested", "oracle", "oracle-per-fold")
INNER_FOLDS = 5


def is_oracle(rule: str) -> bool:
    return rule.startswith("oracle")


def least_honest(rules: Iterable[str]) -> str:
    """Give the rule that a row must state if its parts were chosen by those."""
    return max(rules, key=("fixed", *RULES).index)


def inner_splits(outer: Split, samples: Sequence[Sample]) -> list[Split]:
    """Up to five folds of the training side: by subject, or by class for clips whose subject isn't known.

    Extra training data is never validated on.
    """
    is_own = np.array([samples[i].role == "test" for i in outer.train])
    own, extra = outer.train[is_own], np.concatenate([outer.train[~is_own], outer.pretrain])
    train = [samples[i] for i in own]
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
    inner = (Split(f"{outer.name} (inner {k})", own[fold != k], own[fold == k]) for k in used)
    return [with_extra_data(split, extra, samples) for split in inner]
