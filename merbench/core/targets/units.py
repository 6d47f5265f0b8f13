"""The target of action-unit detection: each clip shows any number of the units."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from merbench.core.data.action_units import CD6ME_UNITS, SIDED_UNITS, label_of, units_in
from merbench.core.data.clips import Array
from merbench.core.methods import contracts
from merbench.core.targets.base import ScoreName, TrainedTarget

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ActionUnits(TrainedTarget):
    """Methods see a row of 0 and 1 for each clip, with a column for each of the `units`.

    A score is the mean over all the units, as in CD6ME. One that is undefined for a unit counts as 0.
    """

    name = "action-units"
    noun = "action units"
    part = "unit"
    multilabel = True
    ranks_by = ranks_one_fold_by = "f1"
    columns: ClassVar[Mapping[str, str]] = {"f1": "high", "precision": "high", "recall": "high"}
    titles: ClassVar[Mapping[str, str]] = {"f1": "F1", "precision": "Precision", "recall": "Recall"}
    mistakes: ClassVar[Mapping[str, str]] = {
        "fold_mean_f1": "F1 averaged over folds",
        "micro_f1": "micro F1, in which the common units count most",
        "macro_f1": 'the mean F1 of "present" and "absent"',
        "unit_accuracy": "accuracy over all clips and units",
    }

    units: tuple[int, ...] = CD6ME_UNITS

    @property
    def label_names(self) -> tuple[str, ...]:
        return tuple(f"AU{unit}" for unit in self.units)

    @property
    def sided_labels(self) -> list[str]:
        return [name for name, unit in zip(self.label_names, self.units, strict=True) if unit in SIDED_UNITS]

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"units": list(self.units)}

    def encode(self, labels: Sequence[str]) -> tuple[Array, tuple[str, ...]]:
        return self._matrix(labels).astype(np.int64), self.label_names

    def codes_of(self, labels: Sequence[str], classes: Sequence[str]) -> Array:
        for label in set(labels):
            try:
                others = units_in(label).difference(self.units)
            except ValueError as error:
                raise contracts.InvalidOutput(str(error)) from None
            if others:
                raise contracts.InvalidOutput(f'"{label}" has AU{min(others)}, which is not among the units')
        return self.encode(labels)[0]

    def decode(self, y: Array, classes: Sequence[str]) -> Array:
        units = np.array(self.units)
        return np.array([label_of(units[row > 0].tolist()) for row in y])

    def checked(self, predictions: Any, length: int, y: Array) -> Array:
        return contracts.labels(predictions, length, np.empty((0, len(self.units))), "the predictions")

    def checked_scores(self, scores: Any, length: int, classes: int) -> Array:
        array = super().checked_scores(scores, length, classes)
        if array.min() < 0 or array.max() > 1:
            raise contracts.InvalidOutput("the scores of action units must run from 0 to 1. Take the logits' sigmoid.")
        return array

    def decide(self, scores: Array) -> Array:
        return (scores > 0.5).astype(np.int64)

    def unlearnable(self, labels: Sequence[str]) -> str:
        return f'every training clip is "{labels[0]}". They must differ.' if len(set(labels)) < 2 else ""

    def remarks(self, predictions: Array) -> list[str]:
        constant = len(predictions) > 1 and (predictions == predictions[0]).all()
        return [f'it predicts "{predictions[0]}" for every clip'] if constant else []

    def unseen(self, y: Array) -> list[str]:
        return [name for name, column in zip(self.label_names, y.T, strict=True) if not column.any()]

    def pooled(self, labels: Array, predictions: Array) -> dict[str, float]:
        totals = self.counts(labels, predictions).sum(axis=0)
        return {name: float(value) for name, value in self.scores_of_counts(totals).items()}

    def scores(self, predictions: pd.DataFrame) -> dict[ScoreName, float]:
        labels, guesses, datasets = (predictions[c].to_numpy(dtype=str) for c in ("label", "prediction", "dataset"))
        scores: dict[ScoreName, float] = {}
        scores.update(self.pooled(labels, guesses).items())
        for dataset in dict.fromkeys(datasets.tolist()):
            for name, value in self.pooled(labels[datasets == dataset], guesses[datasets == dataset]).items():
                scores["dataset", dataset, name] = value
        for name, values in _by_unit(self.counts(labels, guesses).sum(axis=0)).items():
            scores |= {(self.part, unit, name): float(v) for unit, v in zip(self.label_names, values, strict=True)}
        return scores

    def counts(self, labels: Array, predictions: Array) -> Array:
        true, predicted = self._matrix(labels), self._matrix(predictions)
        return np.stack([true & predicted, true, predicted], axis=1)

    def scores_of_counts(self, counts: Array) -> dict[str, Array]:
        return {name: values.mean(axis=-1) for name, values in _by_unit(counts).items()}

    def common_mistakes(self, predictions: pd.DataFrame) -> dict[ScoreName, float]:
        labels, guesses, folds = (predictions[c].to_numpy(dtype=str) for c in ("label", "prediction", "fold"))
        present = self.counts(labels, guesses).sum(axis=0)
        hits, true, predicted = present
        absent = len(labels) - np.stack([true + predicted - hits, true, predicted])
        wrong: dict[ScoreName, float] = {
            "micro_f1": float(_by_unit(present.sum(axis=1, keepdims=True))["f1"][0]),
            "macro_f1": float(_by_unit(np.stack([present, absent]))["f1"].mean()),
            "unit_accuracy": float((hits + absent[0]).mean() / len(labels)),
        }
        if len(names := np.unique(folds)) > 1:
            by_fold = (self.pooled(labels[folds == name], guesses[folds == name])["f1"] for name in names)
            wrong["fold_mean_f1"] = statistics.fmean(by_fold)
        return wrong

    def _matrix(self, labels: Sequence[str] | Array) -> Array:
        distinct, positions = np.unique(np.asarray(labels, dtype=str), return_inverse=True)
        rows = [[unit in shown for unit in self.units] for shown in map(units_in, distinct.tolist())]
        return np.array(rows, bool).reshape(-1, len(self.units))[positions]


def _by_unit(counts: Array) -> dict[str, Array]:
    hits, true, predicted = np.moveaxis(counts, -2, 0)
    return {
        "f1": 2 * hits / np.maximum(true + predicted, 1),
        "precision": hits / np.maximum(predicted, 1),
        "recall": hits / np.maximum(true, 1),
    }
