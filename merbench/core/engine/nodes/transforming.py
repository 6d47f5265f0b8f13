"""The nodes between the features and the classifier: what an extractor learns, and adapters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.principal_axes import principal_axes
from merbench.core.engine.fold_data import FoldData, vectors
from merbench.core.engine.nodes.base import Caller
from merbench.core.engine.nodes.per_fold import FoldNode, Learner
from merbench.core.methods import contracts
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import ExtractorTraits

if TYPE_CHECKING:
    from merbench.core.engine.fold_jobs import FoldJob, FoldWork


@dataclass(frozen=True, eq=False)
class FitFeatures(Learner):
    """An extractor's fit() and transform(), on top of what it extracted from each clip."""

    stage: Stage[ExtractorTraits] | None = None

    def fit(self, run: Caller, data: FoldData) -> FoldData:
        run("fit", data.train, data.y)
        return replace(data, train=contracts.rows(run("transform", data.train), len(data.y), "transform()"))

    def apply(self, run: Caller, data: FoldData) -> FoldData:
        return replace(data, test=contracts.rows(run("transform", data.test), data.tested, "transform()"))

    def fit_apply(self, run: Caller, data: FoldData) -> FoldData:
        assert self.stage
        data = super().fit_apply(run, data)
        if data.train.shape[1:] != data.test.shape[1:]:
            raise contracts.InvalidOutput(f"transform() gave the shapes {data.train.shape} and {data.test.shape}")
        return with_regions(run, data) if self.stage.traits.has_groups else data


@dataclass(frozen=True, eq=False)
class Regions(FoldNode):
    """Asks an extractor that learns nothing for the facial region of each feature."""

    remembered = False

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        data = work.value(job.inputs[0])
        with work.running(job, data) as run:
            return with_regions(run, data)


def with_regions(run: Caller, data: FoldData) -> FoldData:
    """Give the data with the answer of an extractor's groups()."""
    if (groups := run("groups", size := data.test[0].size)) is None:
        return data
    if np.shape(groups) != (size,):
        raise contracts.InvalidOutput(f"groups() must give one region for each of the {size} features")
    return replace(data, groups=np.asarray(groups))


@dataclass(frozen=True, eq=False)
class Adapt(Learner):
    """An adapter takes both sides in one call. Rows get their shape back if they keep their length."""

    def fit_apply(self, run: Caller, data: FoldData) -> FoldData:
        result = contracts.adapted(run("adapt", vectors(data.train), data.y, vectors(data.test)), data.y, data.tested)
        weights = [own for own in (data.weights, result.weights) if own is not None]
        return replace(
            data,
            train=_shaped_like(data.train, result.Xs),
            test=_shaped_like(data.test, result.Xt),
            groups=data.groups if result.Xs[0].size == data.train[0].size else None,
            weights=np.prod(weights, axis=0) if weights else None,
            outputs={} if result.predictions is None else {"predictions": result.predictions},
        )

    def apply(self, run: Caller, data: FoldData) -> FoldData:
        rows = contracts.rows(run("transform", vectors(data.test)), data.tested, "transform()")
        return replace(data, test=_shaped_like(data.test, rows))


def _shaped_like(before: Array, after: Array) -> Array:
    return after.reshape(before.shape) if after.size == before.size else after


@dataclass(frozen=True, eq=False)
class Project(FoldNode):
    """Passes on its first input. In an illustrated fold it adds the points of a picture of that and of its second.

    Those are the real training rows and then the test rows, on their two principal axes, after and before adaptation.
    """

    remembered = False

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        adapted = work.value(job.inputs[0])
        if not job.fold.illustrated:
            return adapted

        def points(data: FoldData) -> Array:
            rows = vectors(np.concatenate([data.train[: len(job.fold.train)], data.test[np.argsort(job.fold.test)]]))
            mean, axes = principal_axes(rows)
            return (rows - mean) @ axes

        before = job.inputs[1]
        known = work.workspace.recall(f"points of {before.key}", lambda: points(work.value(before)), np.size)
        return adapted.with_outputs(before=known, after=points(adapted))
