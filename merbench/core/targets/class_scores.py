"""Classification scores, from predictions that are pooled over folds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.targets.base import ScoreName

if TYPE_CHECKING:
    import pandas as pd


def confusion(labels: Sequence[str] | Array, predictions: Sequence[str] | Array) -> tuple[list[str], Array]:
    """The classes, and the count of each (true, predicted) pair."""
    both = np.concatenate([np.asarray(labels, dtype=str), np.asarray(predictions, dtype=str)])
    classes, codes = np.unique(both, return_inverse=True)
    truth, guess = codes.reshape(2, -1)
    counts = np.bincount(truth * len(classes) + guess, minlength=len(classes) ** 2)
    return classes.tolist(), counts.reshape(len(classes), -1)


def class_scores(counts: Array) -> dict[str, Array]:
    """Precision, recall and F1 of each class. A class that is never predicted has precision 0."""
    hits, true, predicted = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
    return {
        "precision": hits / np.maximum(predicted, 1),
        "recall": hits / np.maximum(true, 1),
        "f1": 2 * hits / np.maximum(true + predicted, 1),
    }


def pooled_scores(counts: Array) -> dict[str, float]:
    """Averages run over the classes that occur among the true labels."""
    present = counts.sum(axis=1) > 0
    precision, recall, f1 = (float(scores[present].mean()) for scores in class_scores(counts).values())
    return {
        "uf1": f1,
        "uar": recall,
        "accuracy": float(np.trace(counts) / counts.sum()),
        "f_measure": 2 * precision * recall / (precision + recall) if precision + recall else 0.0,
    }


def classification_scores(predictions: pd.DataFrame) -> dict[ScoreName, float]:
    """Compute every classification score of one row and seed. A protocol's own ``score`` can start from these.

    Parameters
    ----------
    predictions : DataFrame
        A line for each tested clip, with the columns ``dataset``, ``person``, ``label`` and ``prediction``.

    Returns
    -------
    dict
        The pooled scores by name, such as "uf1". Those of a part have a key such as ``("dataset", "smic", "uf1")`` or
        ``("class", "surprise", "recall")``.
    """
    labels, guesses, datasets, people = (
        predictions[column].to_numpy(dtype=str) for column in ("label", "prediction", "dataset", "person")
    )
    classes, counts = confusion(labels, guesses)
    scores: dict[ScoreName, float] = {}
    scores.update(pooled_scores(counts).items())
    if (people != "").all():
        person = np.unique(people, return_inverse=True)[1]
        scores["subject_accuracy"] = float(np.mean(np.bincount(person, labels == guesses) / np.bincount(person)))
    for dataset in dict.fromkeys(datasets.tolist()):
        here = datasets == dataset
        for name, value in pooled_scores(confusion(labels[here], guesses[here])[1]).items():
            scores["dataset", dataset, name] = value
    for name, values in class_scores(counts).items():
        for label, score, present in zip(classes, values, counts.sum(axis=1) > 0, strict=True):
            if present:
                scores["class", label, name] = float(score)
    return scores
