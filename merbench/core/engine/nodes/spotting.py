"""The nodes that give a fold's intervals. A video's label and its answer are its intervals, as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from merbench.core.data.clips import LazyFrames
from merbench.core.data.intervals import as_json, from_json
from merbench.core.engine.fold_data import FoldData
from merbench.core.engine.nodes.base import Caller
from merbench.core.engine.nodes.per_fold import FoldNode, Gather, Learner
from merbench.core.engine.nodes.per_video import scored, spotted_in
from merbench.core.engine.video_rows import OpenVideos, VideoRows
from merbench.core.engine.videos import Spotted, Video
from merbench.core.methods import contracts
from merbench.core.methods.seeds import global_generators_kept
from merbench.core.methods.stage import Stage
from merbench.core.methods.steps import hidden
from merbench.core.methods.traits import SpotterTraits
from merbench.core.targets.intervals import Intervals

if TYPE_CHECKING:
    from merbench.core.engine.fold_jobs import FoldJob, FoldWork


@dataclass(frozen=True, eq=False, kw_only=True)
class GatherVideos(Gather):
    """Videos differ in length and may not fit into memory together, so each side reads them as they are asked for."""

    @property
    def cached(self) -> bool:
        return self.source.stored

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        assert isinstance(job.stack, VideoRows)
        videos = OpenVideos(job.stack, work.workspace)
        sides = videos.side(job.fold.train), videos.side(job.fold.test)
        return FoldData.of(job.fold, *sides, records=videos.records, private=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class CollectIntervals(FoldNode):
    """The answers of a spotter that learns nothing. They were found once for each video."""

    label, stored, remembered = "spotted", True, False

    target: Intervals
    saved: bool = False

    @property
    def saves(self) -> bool:
        return self.saved

    def settings(self) -> list[Any]:
        return [self.target.kinds[1:], self.saved]

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        data = work.value(job.inputs[0])
        return _answered(data, self.target, list(data.test))


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnIntervals(Learner):
    """A spotter that learns. One fit also answers the `earlier` jobs, which differ in its decision parameters."""

    label, stored, remembered, shares_fits = "spotted", True, False, True

    stage: Stage[SpotterTraits] | None = None
    target: Intervals

    def settings(self) -> list[Any]:
        return [*super().settings(), self.target.kinds[1:]]

    def fit(self, run: Caller, data: FoldData) -> FoldData:
        """Each stretch counts as a video."""
        assert self.stage
        places, intervals, traits = [], [], self.stage.traits
        for row, video in enumerate(data.train):
            for number, stretch in enumerate(video.stretches):
                places.append((row, number))
                intervals.append(stretch.as_indices(from_json(data.y[row])))

        def read(position: int) -> Any:
            row, number = places[position]
            return data.train[row].stretches[number].given(colour=traits.colour)

        context, rows = run.context, [row for row, _ in places]
        for name in ("subjects", "domains", "originals"):
            setattr(context, name, getattr(context, name)[rows])
        with hidden(run.instance, traits.decision_parameters, "fit()"):
            run("fit", LazyFrames(len(places), read), intervals)
        return data

    def apply(self, run: Caller, data: FoldData) -> FoldData:
        return self._decided(run, data, self._scored(run, data))

    def compute(self, work: FoldWork, job: FoldJob) -> FoldData:
        """Each earlier job gets a copy of the trained spotter, so that its answer is what it would be alone."""
        if work.saved is not None:
            return super().compute(work, job)
        data, answers = work.value(job.inputs[0]), []
        data.train.open_all()
        decisions = [_decision(own.node.stage) for own in job.earlier]
        with work.running(job, data) as run:
            data = self.with_state(run, self.fit(run, data))
            videos = self._scored(run, data)
            for decision in decisions:
                vars((branch := run.branched()).instance).update(decision)
                with global_generators_kept():
                    answers.append(self._decided(branch, data, videos))
            answer = self._decided(run, data, videos)
        data.train.note_use()
        for own, earlier in zip(job.earlier, answers, strict=True):
            work.store(own, earlier)
        return answer

    def _scored(self, run: Caller, data: FoldData) -> Sequence[Video]:
        assert self.stage
        traits = self.stage.traits
        # Scores are small. What comes before them may not fit into memory, and is read again for each use.
        return [scored(run, traits, video) for video in data.test] if traits.scores_videos else data.test

    def _decided(self, run: Caller, data: FoldData, videos: Sequence[Video]) -> FoldData:
        assert self.stage
        answers = [spotted_in(run, self.stage.traits, video) for video in videos]
        named = all(own.label for answer in answers for own in answer.intervals)
        if self.stage.traits.recognises and run.context.classes and not named:
            raise contracts.InvalidOutput("it declares `recognises`, so each of its intervals needs a `label`")
        return _answered(data, self.target, answers)


def _decision(stage: Any) -> dict[str, Any]:
    """As its constructor sets them."""
    instance = stage.build()
    return {name: getattr(instance, name) for name in stage.traits.decision_parameters}


def _answered(data: FoldData, target: Intervals, answers: Sequence[Spotted]) -> FoldData:
    texts = [as_json(target.told_apart(answer.intervals, answer.fps)) for answer in answers]
    return replace(data, outputs={"predictions": np.array(texts, dtype=str)})
