"""The rules by which one point of a ``tune`` grid is chosen for each fold."""

from collections.abc import Callable, Sequence

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.experiment.folds import Split
from merbench.core.targets.class_scores import confusion, pooled_scores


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
