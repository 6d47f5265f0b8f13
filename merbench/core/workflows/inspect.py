"""Looks at an experiment's data, and finds everything that would stop a run, in one pass."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.cache.store import Cache
from merbench.core.data.clips import Array, Clip, Flow
from merbench.core.data.errors import InputError, MethodError, located
from merbench.core.data.progress import Progress
from merbench.core.data.samples import Sample
from merbench.core.engine.clip_jobs import ClipJob, ClipWork
from merbench.core.engine.graph import clip_of, flow_of, frames_of
from merbench.core.engine.nodes.per_clip import ClipSource, Start
from merbench.core.engine.workspace import Workspace
from merbench.core.experiment import corpus
from merbench.core.experiment.checking import study_of
from merbench.core.experiment.contents import Content
from merbench.core.experiment.dataset_tables import corpus_of
from merbench.core.experiment.pipeline import Input
from merbench.core.experiment.reading import Experiment
from merbench.core.experiment.resolver import Resolver
from merbench.core.methods.registry import Registry
from merbench.core.methods.seeds import global_generators_kept
from merbench.core.targets.known import target_of_protocol


@dataclass(frozen=True)
class Preview:
    """One clip as the first pipeline sees it. `frames` are its onset and apex, and `apex` is on the source's scale."""

    sample: Sample
    flow: Flow
    frames: tuple[Array, ...] = ()
    apex: float | None = None
    spotted: bool = False


def preview(work: ClipWork, source: ClipSource, sample: Sample, part: Input, seed: int = 0) -> Preview:
    """Compute the onset-to-apex flow of one clip. For frames, `part` must have an estimator, and no extractor."""
    flow = work.value(ClipJob.of(flow_of(part), source, seed))
    if sample.form == "flow":
        return Preview(sample, flow)
    clip, spotted = work.value(ClipJob.of(clip_of(part), source, seed)), bool(part.spotter) or source.apex is None
    return Preview(sample, flow, (clip.frames[0], clip.frames[clip.apex]), clip.times[clip.apex], spotted)


@dataclass
class Inspection:
    """`problems` and `frames` are by clip id. `faults` are what else would stop a run."""

    name: str
    corpus: corpus.Corpus
    frames: dict[str, int] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Inspector:
    def __init__(self, experiment: Experiment, registry: Registry, out: Path, progress: Progress) -> None:
        self._experiment, self._progress = experiment, progress
        self._cache = Cache.open(out / "cache", read_only=True)
        self._resolver = Resolver(experiment, registry, Fingerprinter(self._cache))
        with located(experiment.source):
            self._variants = self._resolver.variants()
            self._corpus = corpus_of(self._resolver, target := target_of_protocol(self._resolver.protocol.traits))
        pipelines = (pipeline for variant in self._variants for pipeline in variant.pipelines())
        # A spotter of long videos need not find the apex that a preview shows.
        parts = (
            replace(part, spotter=None) if target.on_videos else part
            for pipeline in pipelines
            for part in ([pipeline.spotting] if pipeline.spotting else pipeline.inputs)
        )
        self._inputs = [part for part in parts if not part.view] or [Input()]

    def inspect(self, *, quick: bool) -> Inspection:
        """Unless `quick`, every frame is decoded, and each clip goes through each pipeline's preprocessing."""
        found = Inspection(self._experiment.name, self._corpus)
        found.problems = {sample.id: sample.problem for sample in self._corpus.samples if sample.problem}
        usable = [sample for sample in self._corpus.samples if not sample.problem]
        if not found.problems and self._variants:
            try:
                study_of(self._resolver, self._progress, self._variants)
            except InputError as error:
                found.faults.append(str(error))
        found.faults += dict.fromkeys(variant.broken.message for variant in self._variants if variant.broken)
        # Threads suffice for decoding. Stages and plugin files run in one, since they need not be safe in several.
        threads = 1 if any(source.stage.plugin for source in self._corpus.sources.values()) else 4
        with self._progress.phase("Reading clips", len(usable)) as advance, ThreadPoolExecutor(threads) as pool:
            for sample, outcome in zip(usable, pool.map(lambda s: self._read(s, quick=quick), usable), strict=True):
                if isinstance(outcome, int):
                    found.frames[sample.id] = outcome
                elif outcome:
                    found.problems[sample.id] = outcome
                advance()
        chains = {Input(preprocess=part.preprocess) for part in self._inputs}
        if not quick and not found.faults:
            self._preprocess([sample for sample in usable if sample.id in found.frames], chains, found)
        found.notes = [
            *self._corpus.absences(),
            *corpus.left_out_notes(self._corpus.left_out),
            *corpus.remarks(usable, limit=None),
        ]
        return found

    def previews(self, samples: Sequence[Sample]) -> list[Preview]:
        if samples and samples[0].form == "features":
            raise InputError("--preview: the data holds features, so there is nothing to show")
        first = self._inputs[0]
        if samples and samples[0].form == "clip":
            flow, spotter = first.flow or self._resolver.default("flow"), self._resolver.default("spotter")
            first = replace(first, flow=flow, features=None, span=None, fallback_spotter=spotter)
        previews = []
        with self._progress.phase("Preview", len(samples)) as advance, global_generators_kept():
            for sample in samples:
                with located(sample.id):
                    previews.append(preview(*self._work(sample, own_steps=True), sample, first))
                advance()
        return previews

    def _read(self, sample: Sample, *, quick: bool) -> int | str | None:
        """The number of frames, or what is wrong."""
        work, start = self._work(sample)
        try:
            content = work.value(ClipJob.of(Start(), start))
            if not isinstance(content, Clip):
                return None
            for t in range(0 if quick else len(content)):
                content.frames[t]
        except InputError as error:
            return str(error)
        return len(content)

    def _preprocess(self, samples: list[Sample], chains: set[Input], found: Inspection) -> None:
        with self._progress.phase("Preprocessing", len(samples)) as advance, global_generators_kept():
            for sample in samples:
                work, start = self._work(sample, own_steps=True)
                try:
                    for part in chains:
                        work.value(ClipJob.of(frames_of(part), start))
                except (InputError, MethodError) as error:
                    found.problems[sample.id] = str(error)
                advance()

    def _work(self, sample: Sample, *, own_steps: bool = False) -> tuple[ClipWork, ClipSource]:
        # No run has such a key, so nothing is taken from the cache.
        known = Content.unkeyed(sample.id, self._corpus.sources[self._corpus.tables[sample.id]].stage.plugin)
        steps = self._corpus.own_steps(sample) if own_steps else ()
        return ClipWork(Workspace(self._cache)), ClipSource(
            sample.id, sample.form, sample.content, known, steps, sample.apex
        )
