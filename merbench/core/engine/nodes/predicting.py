"""The nodes that end in predictions, and the pretraining that one may start from. Their results are stored."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from merbench.core.data.errors import MethodError
from merbench.core.engine.fold_data import FoldData, FoldRows, arrays_of, vectors
from merbench.core.engine.nodes.base import Caller
from merbench.core.engine.nodes.per_fold import FoldNode, Learner
from merbench.core.methods import contracts
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import ClassifierTraits
from merbench.core.targets.base import TrainedTarget

if TYPE_CHECKING:
    from merbench.core.engine.fold_jobs import FoldJob, FoldWork

_PRETRAINED = "pretrained"


@dataclass(frozen=True, eq=False, kw_only=True)
class Classify(Learner):
    """A second input is the pretrained state to start from. With `embeds`, it gives the test rows' embeddings too."""

    label, stored, remembered, shares_fits = "fold", True, False, True

    target: TrainedTarget
    embeds: bool = False

    @property
    def traits(self) -> ClassifierTraits:
        assert self.stage
        assert isinstance(self.stage.traits, ClassifierTraits)
        return self.stage.traits

    def settings(self) -> list[Any]:
        return [*super().settings(), self.target.name, self.embeds]

    def fit(self, run: Caller, data: FoldData) -> FoldData:
        run("fit", as_consumed(self.traits, data.train), data.y, **self._options(data))
        return data

    def apply(self, run: Caller, data: FoldData) -> FoldData:
        traits, X, rows = self.traits, as_consumed(self.traits, data.test), data.tested
        options = {"pairwise": data.pairwise[1]} if data.pairwise else {}
        # The scores' matrix is copied first, since predict() may write to its own.
        for_scores = copy.deepcopy(options) if traits.scorer_takes_pairwise else {}
        outputs = {"predictions": self.target.checked(run("predict", X, **options), rows, data.y)}
        if traits.scorer:
            try:
                given = run(traits.scorer, X, **for_scores)
                outputs["scores"] = self.target.checked_scores(given, rows, len(run.context.classes))
            except (contracts.InvalidOutput, MethodError) as error:
                # A subclass with its own predict() may inherit scores that no longer work. Its predictions still count.
                run.context.note(f"it has no class scores, since {traits.scorer}() failed: {error}")
        if self.embeds:
            embedded = run("embed", X) if traits.embeds else np.hstack([vectors(own) for own in arrays_of(X)])
            outputs["embeddings"] = vectors(contracts.rows(embedded, rows, "embed()"))
        return data.with_outputs(**outputs)

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        """One fit also answers the `earlier` jobs. If it fails late, it has still answered some."""
        if work.saved is not None:
            return super().compute(work, job)
        assert self.stage
        data, *pretrained = map(work.value, job.inputs)
        jobs, answers, error = [*job.earlier, job], [], None
        with work.running(job, data, **self.context(job)) as run:
            for start in pretrained:
                data.records.extend(start.records)
                run("start_from", start.states.get(_PRETRAINED, {}))
            try:
                with self.stage.blamed():
                    for own, _ in zip(jobs, self._checkpoints(run, data, jobs), strict=True):
                        answer = self.with_state(run, self.apply(run, data))
                        answers.append(answer if own is job else replace(answer, records=data.records.copy()))
            except MethodError as late:
                if not answers:
                    raise
                error = late
        # Only now is it known that the call broke no rule, and what it used.
        for own, answer in zip(job.earlier, answers, strict=False):
            answer.records.inherit(data.records)
            work.store(own, answer)
        if error:
            raise error
        return answers[-1]

    def _checkpoints(self, run: Caller, data: FoldData, jobs: list[FoldJob]) -> Any:
        if len(jobs) == 1:
            return [self.fit(run, data)]
        values = [own.staged_value for own in jobs]
        return run("fit_staged", as_consumed(self.traits, data.train), data.y, values, **self._options(data))

    def _options(self, data: FoldData) -> dict[str, Any]:
        options = {"pairwise": data.pairwise[0]} if data.pairwise else {}
        if data.weights is not None:
            if not self.traits.takes_weights:
                raise contracts.InvalidOutput(
                    "the adapter weights the training rows, and fit() takes no `sample_weight`"
                )
            options["sample_weight"] = data.weights.copy()
        return options


@dataclass(frozen=True, eq=False)
class Pretrain(FoldNode):
    """A classifier's state after the fold's pretraining rows. Folds that have the same such rows share it."""

    label, stored = "pretraining", True

    stage: Stage[ClassifierTraits] | None = None

    def rows_in(self, folds: tuple[FoldRows, ...]) -> tuple[FoldRows, ...]:
        return tuple(cast("FoldRows", fold.pretraining) for fold in folds)

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        assert self.stage
        data = work.value(job.inputs[0])
        with work.running(job, data, name=f"{self.stage.name}.pretraining") as run:
            state = contracts.state(run("pretrain", as_consumed(self.stage.traits, data.train), data.y))
        return replace(data, states={_PRETRAINED: state}, outputs={})


@dataclass(frozen=True, eq=False, kw_only=True)
class AdaptersAnswer(FoldNode):
    """The last adapter's own predictions, in a pipeline without a classifier. `title` is that adapter's."""

    label, stored, remembered = "fold", True, False

    title: str
    embeds: bool = False

    def settings(self) -> list[Any]:
        return ["adapter", self.embeds]

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        if "predictions" not in (data := work.value(job.inputs[0])).outputs:
            raise MethodError(f"{self.title} makes no predictions. Add a classifier to the pipeline.")
        return data.with_outputs(embeddings=vectors(data.test)) if self.embeds else data


@dataclass(frozen=True, eq=False, kw_only=True)
class MeanScores(FoldNode):
    """An ensemble: the mean of its inputs' class scores. `names` are those of the members."""

    label, stored, remembered = "ensemble", True, False

    names: tuple[str, ...]

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        members = list(map(work.value, job.inputs))
        for name, member in zip(self.names, members, strict=True):
            if "scores" not in member.outputs:
                raise MethodError(f'its member "{name}" gave no class scores. {" ".join(member.records.notes[-1:])}')
        scores = np.mean([member.outputs["scores"] for member in members], axis=0)
        records = work.workspace.cache.joined(member.records for member in members)
        assert isinstance(job.fold.target, TrainedTarget)
        outputs = {"predictions": job.fold.target.decide(scores), "scores": scores}
        return replace(members[0], records=records, states={}, outputs=outputs)


def as_consumed(traits: ClassifierTraits, side: Any) -> Any:
    """Give one side of a fold in the form that a classifier has declared."""
    return vectors(side) if traits.consumes == "vectors" else side
