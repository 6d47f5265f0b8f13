"""The nodes that add extra rows to the training side."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from merbench.core.cache.store import Stored
from merbench.core.data.clips import Array
from merbench.core.data.context import Records
from merbench.core.data.errors import MethodError
from merbench.core.engine.fold_data import FoldData
from merbench.core.engine.nodes.base import Caller
from merbench.core.engine.nodes.per_clip import mirror_image
from merbench.core.engine.nodes.per_fold import FoldNode
from merbench.core.methods import contracts
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import AugmenterTraits

if TYPE_CHECKING:
    from merbench.core.engine.fold_jobs import FoldJob, FoldWork

# Fields that are made faster than this would take longer to store than to make again.
STORE_FROM_SECONDS = 1.0
_ROWS = ("train", "y", "subjects", "domains")


@dataclass(frozen=True, eq=False)
class Augment(FoldNode):
    """Its result holds only the extra fields: its own, and those of the augmenters before it.

    Its first input is the real fields. The others are the flows to the frames beside the apex or, from `position` 1
    on, the extra fields so far, which it then sees as training rows too.
    """

    label, costly = "fakes", True

    stage: Stage[AugmenterTraits] | None = None
    position: int = 0

    def settings(self) -> list[Any]:
        return [self.position]

    def augment(self, run: Caller, data: FoldData, nearby: list[Array]) -> FoldData:
        """Call the stage, and give the rows that it adds."""
        assert self.stage
        rng = run.context.rng if "seed" in self.stage.traits.uses else np.random.default_rng(0)
        options = {"nearby": np.stack(nearby, axis=1)} if nearby else {}
        X, y = contracts.fakes(run("augment", data.train, data.y, rng, **options), data.train, data.y)
        subjects = domains = np.full(len(y), -1)
        if run.context.origins is not None:
            origins = contracts.origins(run.context.origins, len(y), len(data.y))
            subjects, domains = data.subjects[origins], data.domains[origins]
        return FoldData(X, X[:0], y, subjects, domains, data.records)

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        if stored := work.workspace.cache.get(job.key):
            X, *codes = (stored.arrays[name] for name in _ROWS)
            return FoldData(X, X[:0], codes[0], codes[1], codes[2], stored.records)
        real, *others = map(work.value, job.inputs)
        for other in others:
            real.records.extend(other.records)
        earlier, nearby = (others, []) if self.position else ([], [other.train for other in others])
        seen, began = _joined(real, *earlier), time.perf_counter()
        with work.running(job, seen, str(self.position or "")) as run:
            extra = replace(_joined(*earlier, self.augment(run, seen, nearby)), records=seen.records)
        if time.perf_counter() - began > STORE_FROM_SECONDS:
            arrays = dict(zip(_ROWS, (extra.train, extra.y, extra.subjects, extra.domains), strict=True))
            work.workspace.cache.put(job.key, Stored(arrays, extra.records))
        return extra


@dataclass(frozen=True, eq=False)
class ExtractExtra(FoldNode):
    """The real rows' features, followed by those of the extra fields. It reads those, and the real fields."""

    mirrored: bool = False

    def settings(self) -> list[Any]:
        return [self.mirrored]

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        assert self.stage
        data, extra, fields = work.value(job.inputs[0]), work.value(job.inputs[1]), job.inputs[2].stack
        assert fields
        data.records.extend(extra.records)
        # They borrow a training clip's landmarks and mask, or their features would come from other parts of the face.
        model, unreported = fields.member(job.fold.train[0], work.workspace), Records()
        with work.running(job, replace(data, records=unreported), "fakes") as run:
            flows = (model.replace(field=field, strain=None) for field in extra.train)
            seen = (mirror_image(flow, self.stage.traits) if self.mirrored else flow for flow in flows)
            rows = [contracts.features(run("extract", flow)) for flow in seen]
            if any(row.shape != data.train.shape[1:] for row in rows):
                raise contracts.InvalidOutput("it gives the fakes features of another shape")
        data.records.inherit(unreported)
        features = np.reshape(rows, (-1, *data.train.shape[1:])).astype(data.train.dtype)
        return _joined(data, replace(extra, train=features))


@dataclass(frozen=True, eq=False)
class WithMirrorImages(FoldNode):
    """Its first input, with the training rows of its second below the own. Those are their mirror images."""

    remembered = False

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        real, images = map(work.value, job.inputs)
        if images.train.shape != real.train.shape:
            raise MethodError("mirror: the extractor gives a clip's mirror image features of another shape")
        real.records.inherit(images.records)
        return replace(_joined(real, images), mirrored=True)


def _joined(first: FoldData, *others: FoldData) -> FoldData:
    """The first, with the others' training rows below its own."""
    if not others:
        return first
    train, y, subjects, domains = map(
        np.concatenate, zip(*((own.train, own.y, own.subjects, own.domains) for own in (first, *others)), strict=True)
    )
    return replace(first, train=train, y=y, subjects=subjects, domains=domains)
