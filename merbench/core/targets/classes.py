"""The target of recognition: one class for each clip."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.errors import some
from merbench.core.data.identity import natural_order
from merbench.core.methods import contracts
from merbench.core.targets.base import ScoreName, TrainedTarget
from merbench.core.targets.class_scores import class_scores, classification_scores, confusion, pooled_scores

if TYPE_CHECKING:
    import pandas as pd


class Classes(TrainedTarget):
    """Methods see the classes of a training side as 0, 1, 2, …, in the order of their names."""

    name = "classifier"
    noun = "classes"
    part = "class"
    ranks_by = "uf1"
    # One subject seldom shows every class, so a single fold is judged by accuracy, as published code does.
    ranks_one_fold_by = "accuracy"
    columns: ClassVar[Mapping[str, str]] = {"uf1": "high", "uar": "high", "accuracy": "high"}
    titles: ClassVar[Mapping[str, str]] = {"uf1": "UF1", "uar": "UAR", "accuracy": "Accuracy"}
    mistakes: ClassVar[Mapping[str, str]] = {
        "fold_mean_f1": "F1 averaged over folds, as UF1",
        "micro_f1": "micro F1, as UF1",
        "macro_precision": "macro precision in place of recall, as UAR",
    }

    def encode(self, labels: Sequence[str]) -> tuple[Array, tuple[str, ...]]:
        classes = tuple(sorted(set(labels), key=lambda label: (natural_order(label), label)))
        codes = {label: code for code, label in enumerate(classes)}
        return np.array([codes[label] for label in labels]), classes

    def codes_of(self, labels: Sequence[str], classes: Sequence[str]) -> Array:
        if unknown := set(labels) - set(classes):
            raise contracts.InvalidOutput(f'"{min(unknown)}" is none of the classes {some(classes, 12)}')
        return np.array([classes.index(label) for label in labels])

    def decode(self, y: Array, classes: Sequence[str]) -> Array:
        return np.array(classes)[y]

    def checked(self, predictions: Any, length: int, y: Array) -> Array:
        return contracts.labels(predictions, length, y, "the predictions")

    def decide(self, scores: Array) -> Array:
        return scores.argmax(axis=1)

    def unlearnable(self, labels: Sequence[str]) -> str:
        return f'every training clip is "{labels[0]}". Two classes are needed.' if len(set(labels)) < 2 else ""

    def remarks(self, predictions: Array) -> list[str]:
        constant = len(predictions) > 1 and (predictions == predictions[0]).all()
        return [f'it predicts one class, "{predictions[0]}", for every clip'] if constant else []

    def pooled(self, labels: Array, predictions: Array) -> dict[str, float]:
        return pooled_scores(confusion(labels, predictions)[1])

    def scores(self, predictions: pd.DataFrame) -> dict[ScoreName, float]:
        return classification_scores(predictions)

    def counts(self, labels: Array, predictions: Array) -> Array:
        classes = np.unique(labels)
        true, predicted = labels[:, None] == classes, predictions[:, None] == classes
        return np.stack([true & predicted, true, predicted], axis=1)

    def scores_of_counts(self, counts: Array) -> dict[str, Array]:
        hits, true, predicted = np.moveaxis(counts, -2, 0)
        present = true > 0
        by_class = {"uf1": 2 * hits / np.where(present, true + predicted, np.inf), "uar": hits / np.maximum(true, 1)}
        return {name: values.sum(axis=-1) / present.sum(axis=-1) for name, values in by_class.items()}

    def common_mistakes(self, predictions: pd.DataFrame) -> dict[ScoreName, float]:
        counts = confusion(predictions["label"], predictions["prediction"])[1]
        wrong: dict[ScoreName, float] = {
            "micro_f1": float(np.trace(counts) / counts.sum()),
            "macro_precision": float(class_scores(counts)["precision"][counts.any(axis=1)].mean()),
        }
        if predictions["fold"].nunique() > 1:
            folds = (confusion(own["label"], own["prediction"])[1] for _, own in predictions.groupby("fold"))
            wrong["fold_mean_f1"] = statistics.fmean(class_scores(counts)["f1"].mean() for counts in folds)
        return wrong


CLASSES = Classes()
