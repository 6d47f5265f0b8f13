"""The nodes that run once in each fold, because they learn or something before them does. These are their bases."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from merbench.core.engine.fold_data import FoldData, FoldRows
from merbench.core.engine.nodes.base import Caller, Node
from merbench.core.engine.nodes.per_clip import ClipNode, Start
from merbench.core.methods import contracts
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import ClassifierTraits

if TYPE_CHECKING:
    from merbench.core.engine.fold_jobs import FoldJob, FoldWork


@dataclass(frozen=True, eq=False)
class FoldNode(Node):
    """A node whose result is a `FoldData`.

    Attributes
    ----------
    remembered : bool
        Whether its result is worth keeping in memory for the next job.
    costly : bool
        Whether the jobs that share its result must go to one worker.
    shares_fits : bool
        Whether one job can answer those whose stages are of its stage's family.
    """

    label: ClassVar[str] = "data"
    remembered: ClassVar[bool] = True
    costly: ClassVar[bool] = False
    shares_fits: ClassVar[bool] = False

    inputs: tuple[FoldNode, ...] = ()

    @property
    def saves(self) -> bool:
        """Whether its result has the states of a model."""
        return False

    def rows_in(self, folds: tuple[FoldRows, ...]) -> tuple[FoldRows, ...]:
        """Give the rows that it works on, in each of those folds."""
        return folds

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        """Make its result. `work` gives those of its inputs, and builds its stage."""
        raise NotImplementedError

    def stages(self) -> list[Stage[Any]]:
        per_clip = (node.source.stages() for node in self.walk() if isinstance(node, Gather))
        return list(dict.fromkeys([*(stage for own in per_clip for stage in own), *super().stages()]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Gather(FoldNode):
    """The rows of a fold, from the results that `source` has for each clip of a view.

    Attributes
    ----------
    pictures : bool
        Whether rows of several axes may show a face.
    pairwise : Stage or None
        A classifier whose matrix over all clips is sliced too.
    blank : bool
        The rows have no columns, since that matrix is all that is read.
    """

    remembered = False

    source: ClipNode = Start()  # noqa: RUF009  (a node never changes)
    view: str = ""
    pictures: bool = False
    pairwise: Stage[ClassifierTraits] | None = None
    blank: bool = False

    @property
    def cached(self) -> bool:
        """Whether the clips' results are put into the cache before the fold begins."""
        return True

    def settings(self) -> list[Any]:
        return [self.source.signature, self.view, self.pairwise and self.pairwise.traits.pairwise_name, self.blank]

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        assert job.stack
        fold, workspace = job.fold, work.workspace
        private = self.pictures and np.ndim(job.stack.member(0, workspace)) > 1
        data = FoldData.of(fold, np.empty((len(fold.train), 0)), np.empty((len(fold.test), 0)))
        data = replace(data, private=private, groups=job.stack.groups)
        if not self.blank:
            X = job.stack.array(workspace)
            data = replace(data, train=X[fold.train], test=X[fold.test], records=job.stack.records(workspace))
        if job.pairwise:
            stored = job.pairwise.stored(workspace)
            matrix = stored.arrays["matrix"]
            slices = matrix.take(fold.train, 0).take(fold.train, 1), matrix[np.ix_(fold.test, fold.train)]
            data = replace(data, pairwise=slices, records=workspace.cache.joined([stored.records]))
        return data


@dataclass(frozen=True, eq=False, kw_only=True)
class Learner(FoldNode):
    """The one contract of all that learns: `fit` on the training side, and then `apply` to the test side.

    In a saved model, the stage's ``load_state`` takes the place of `fit`.

    Attributes
    ----------
    place : str
        The name of its state in a saved model, if one is being made or used.
    part : str
        Tells its seed from that of another stage of its kind.
    """

    place: str = ""
    part: str = ""

    @property
    def saves(self) -> bool:
        return bool(self.place)

    def settings(self) -> list[Any]:
        return [self.place, self.part]

    def context(self, job: FoldJob) -> dict[str, Any]:
        """Give what its stage's context has in place of the fold's."""
        return {}

    def fit(self, run: Caller, data: FoldData) -> FoldData:
        """Learn, and give the data with the training side as the next node is to get it."""
        raise NotImplementedError

    def apply(self, run: Caller, data: FoldData) -> FoldData:
        """Give the data with the test side as the next node is to get it."""
        raise NotImplementedError

    def fit_apply(self, run: Caller, data: FoldData) -> FoldData:
        return self.apply(run, self.fit(run, data))

    def with_state(self, run: Caller, data: FoldData) -> FoldData:
        """Add what the stage has learnt, if that is wanted."""
        return replace(data, states=data.states | {self.place: contracts.state(run("state"))}) if self.place else data

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        data = work.value(job.inputs[0])
        with work.running(job, data, self.part, **self.context(job)) as run:
            if work.saved is None:
                return self.with_state(run, self.fit_apply(run, data))
            run("load_state", contracts.state(work.saved.get(self.place, {})))
            return self.apply(run, data)
