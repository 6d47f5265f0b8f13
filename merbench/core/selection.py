"""The rules by which one point of a ``tune`` grid is chosen for each fold."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from merbench.core.data import Array
from merbench.core.errors import InputError
from merbench.core.folds import Split
from merbench.core.metrics import confusion, pooled_scores
from merbench.core.samples import Sample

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


def choose(
    rule: str,
    grid: Sequence[str],
    evidence: Sequence[Sequence[Split]],
    labels: Array,
    predicted: Callable[[str, Split], Array],
) -> list[str]:
    """A grid point for each fold. The first of equals wins.

    `evidence` has, for each fold, the splits that may be looked at: its inner ones, or for an oracle the fold itself.
    """
    # One subject seldom shows every class, so a single fold is judged by accuracy, as published code does.
    metric = "accuracy" if rule == "oracle-per-fold" else "uf1"

    def best(splits: Sequence[Split]) -> str:
        truth = np.concatenate([labels[split.test] for split in splits])

        def score(point: str) -> float:
            guesses = np.concatenate([predicted(point, split) for split in splits])
            return round(pooled_scores(confusion(truth, guesses)[1])[metric], 12)

        return max(grid, key=score)

    if rule == "oracle":
        return [best([split for splits in evidence for split in splits])] * len(evidence)
    return [best(splits) for splits in evidence]
