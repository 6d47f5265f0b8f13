"""Lays out the work that is done once per clip as a chain of keyed steps. Nothing here sees a label."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from merbench.core.cache.keys import make_key
from merbench.core.data.devices import Device
from merbench.core.data.samples import Sample
from merbench.core.experiment.contents import Content
from merbench.core.experiment.pipeline import Pipeline
from merbench.core.methods.stage import Stage


@dataclass(frozen=True)
class Step:
    """One operation on its parent's result. `clip_work` has a method for each `operation`."""

    key: str
    operation: str = field(compare=False)
    root: str = field(compare=False)
    parent: Step | None = field(default=None, compare=False)
    stage: Stage | None = field(default=None, compare=False)
    argument: Any = field(default=None, compare=False)
    seed: int = field(default=0, compare=False)

    @classmethod
    def first(cls, sample: Sample, content: Content, salt: str, own_steps: tuple[Stage, ...] = ()) -> Step:
        """What every pipeline starts from. `salt` stands for the versions of the runner and the numeric libraries."""
        # Seeds follow from `root`, which therefore stays the same across versions.
        key = make_key("data", content.digest, content.loader.code.digest, salt)
        loading = cls(key, "load", content.digest, argument=(sample.form, sample.content, content.loader))
        return Chain(Pipeline(own_steps), 0, Device()).preprocessed(loading)

    def stages(self) -> list[Stage]:
        return [*(self.parent.stages() if self.parent else []), *([self.stage] if self.stage else [])]


@dataclass(frozen=True)
class Chain:
    """Builds the steps of one pipeline, for one seed and device."""

    pipeline: Pipeline
    seed: int
    device: Device

    def preprocessed(self, start: Step) -> Step:
        for stage in self.pipeline.preprocess:
            start = self._then(start, "preprocess", stage)
        return start

    def spotted(self, start: Step, apex: float | None) -> Step:
        """The preprocessed clip, with its apex if the pipeline needs one."""
        step = self.preprocessed(start)
        if not self.pipeline.needs_apex:
            return step
        if self.pipeline.spotter is None and apex is not None:
            return self._then(step, "annotate", argument=float(apex))
        return self._then(step, "spot", self.pipeline.spotter or self.pipeline.fallback_spotter)

    def intervals(self, start: Step) -> Step:
        return self._then(self.preprocessed(start), "intervals", self.pipeline.spotter)

    def flow(self, start: Step, apex: float | None, *, timed: bool = False, beside: int = 0) -> Step:
        """The flow to the apex, or to the frame so far `beside` it; or the sequence, if the extractor takes one."""
        step, extractor = start, self.pipeline.features
        if self.pipeline.flow and extractor and extractor.traits.consumes == "flow-sequence":
            step = self._then(self.preprocessed(start), "sequence", self.pipeline.flow, extractor.traits.from_onset)
        elif self.pipeline.flow:
            step = self.spotted(start, apex)
            step = self._then(step, "beside", argument=beside) if beside else step
            step = self._then(step, "flow", self.pipeline.flow, timed)
        for stage in self.pipeline.postflow:
            step = self._then(step, "postflow", stage)
        return step

    def features(self, start: Step, apex: float | None, *, derive_strain: bool) -> Step:
        extractor = self.pipeline.features
        if extractor is None:
            return start
        source = self.spotted(start, apex) if extractor.traits.consumes == "clip" else self.flow(start, apex)
        return self._then(source, "features", extractor, derive_strain)

    def _then(self, parent: Step, operation: str, stage: Stage | None = None, argument: Any = None) -> Step:
        key = make_key(operation, parent.key, stage and stage.key_for(self.seed, self.device, in_fold=False), argument)
        return Step(key, operation, parent.root, parent, stage, argument, self.seed)
