"""The nodes by which a classifier that gives one class learns several labels: it gets a copy for each.

Every copy is a job of its own, so they share nothing, and each is cached, staged and saved as any classifier is.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.errors import MethodError
from merbench.core.engine.fold_data import FoldData, arrays_of, vectors
from merbench.core.engine.nodes.per_fold import FoldNode
from merbench.core.engine.nodes.predicting import Classify

if TYPE_CHECKING:
    from merbench.core.engine.fold_jobs import FoldJob, FoldWork

_CONSTANT = "the constant answer"


@dataclass(frozen=True, eq=False, kw_only=True)
class OneLabel(FoldNode):
    """Its input with one `column` of the labels, as the classes 0 and 1."""

    remembered = False

    column: int

    def settings(self) -> list[Any]:
        return [self.column]

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        data = work.value(job.inputs[0])
        return replace(data, y=data.y[:, self.column].copy() if work.saved is None else np.arange(2))


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassifyOneLabel(Classify):
    """Where all training rows agree, that is the answer, since most classifiers fail on one class."""

    column: int
    title: str

    def settings(self) -> list[Any]:
        return [*super().settings(), self.column, self.title]

    def context(self, job: FoldJob) -> dict[str, Any]:
        assert self.stage
        return {
            "name": f"{self.stage.name}.{self.title}",
            "classes": (f"no {self.title}", self.title),
            "illustrated": job.fold.illustrated and not self.column,
        }

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        if work.saved is not None:
            constant = work.saved.get(self.place, {}).get(_CONSTANT)
        else:
            constant = None if np.ptp(y := job.fold.y[:, self.column]) else y[0]
        if constant is None:
            return super().compute(work, job)
        answers = np.full(len(job.fold.test), constant)
        data = FoldData.of(job.fold, None, None, outputs={"predictions": answers, "scores": np.eye(2)[answers]})
        data = replace(data, states={self.place: {_CONSTANT: np.array(constant)}} if self.place else {})
        for own in job.earlier:
            work.store(own, data)
        return data


@dataclass(frozen=True, eq=False, kw_only=True)
class AllLabels(FoldNode):
    """The answers of the copies side by side.

    If it `embeds`, its last input is the rows that they got, which stand in where they have no embeddings.
    """

    label, stored, remembered = "fold", True, False

    embeds: bool = False

    def settings(self) -> list[Any]:
        return [self.embeds]

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        copies = list(map(work.value, job.inputs))
        rows = copies.pop() if self.embeds else None
        outputs = {name: value for own in copies for name, value in own.outputs.items() if name != "scores"}
        outputs["predictions"] = np.column_stack([own.outputs["predictions"] for own in copies])
        if all("scores" in own.outputs for own in copies):
            outputs["scores"] = np.column_stack([_share_of_present(own.outputs["scores"]) for own in copies])
        if rows:
            embedded = [own.outputs["embeddings"] for own in copies if "embeddings" in own.outputs]
            outputs["embeddings"] = np.hstack(embedded or [vectors(own) for own in arrays_of(rows.test)])
        records = copies[0].records
        for own in copies[1:]:
            records.extend(own.records)
        states = {place: state for own in copies for place, state in own.states.items()}
        return replace(copies[0], records=records, states=states, outputs=outputs)


@dataclass(frozen=True, eq=False, kw_only=True)
class Threshold(FoldNode):
    """A label is present where its score is above `level`. All levels share the fit before them."""

    label, stored, remembered = "fold", True, False

    level: float

    def settings(self) -> list[Any]:
        return [self.level]

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        if "scores" not in (data := work.value(job.inputs[0])).outputs:
            raise MethodError(f"threshold: the classifier gave no scores. {' '.join(data.records.notes[-1:])}")
        return data.with_outputs(predictions=(data.outputs["scores"] > self.level).astype(np.int64))


def _share_of_present(scores: Array) -> Array:
    """From 0 to 1, and above a half where the second of two scores is the higher. Probabilities stay as they are."""
    are_shares = (scores >= 0).all(axis=1) & np.isclose(scores.sum(axis=1), 1)
    return np.where(are_shares, scores[:, 1], (1 + np.tanh((scores[:, 1] - scores[:, 0]) / 2)) / 2)
