"""An experiment after every check that can be made before the work starts: its clips, its tasks and its rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.data.clips import Array
from merbench.core.data.errors import InputError, MethodError, count, essential, located
from merbench.core.data.progress import Progress
from merbench.core.data.samples import Sample
from merbench.core.experiment import corpus
from merbench.core.experiment.contents import Content, contents_of
from merbench.core.experiment.copies import Copies, find_copies
from merbench.core.experiment.dataset_tables import corpus_of
from merbench.core.experiment.folds import Split, Task, evaluated_stage, tasks_of
from merbench.core.experiment.lineage import Lineage, starting_weights
from merbench.core.experiment.needs import check_needs
from merbench.core.experiment.schema import Choice, Experiment
from merbench.core.experiment.selection_rules import INNER_FOLDS, inner_splits
from merbench.core.experiment.variants import Resolver, Variant, check_limits
from merbench.core.methods.registry import Registry
from merbench.core.methods.stage import Stage

MAX_FITS = 10_000_000


@dataclass(frozen=True, eq=False)
class Row:
    """One line of the leaderboard."""

    variant: Variant
    task: Task

    @property
    def identity(self) -> dict[str, str]:
        variant = self.variant
        return {
            "pipeline": variant.pipeline,
            "variant": variant.name,
            "task": self.task.name,
            "selection": variant.selection,
        }


@dataclass
class Study:
    """`contents` has the fingerprint of each sample's content."""

    experiment: Experiment
    data: corpus.Corpus
    protocol: Stage
    evaluates: str
    samples: list[Sample]
    contents: list[Content]
    copies: Copies
    tasks: list[Task]
    variants: list[Variant]
    notes: list[str]
    left_out: dict[str, list[str]]
    _inner: dict[Split, list[Split]] = field(default_factory=dict)

    @cached_property
    def rows(self) -> list[Row]:
        return [Row(variant, task) for variant in self.variants for task in self.tasks]

    @cached_property
    def labels(self) -> Array:
        return np.array([sample.label for sample in self.samples])

    @cached_property
    def synthetic(self) -> bool:
        return any(sample.synthetic for sample in self.samples)

    @cached_property
    def stages(self) -> list[Stage]:
        used = {stage: None for v in self.variants for pipeline in v.grid.values() for stage in pipeline.stages()}
        return [
            *(stage for source in self.data.sources.values() for stage in (source.stage, *source.preprocess)),
            self.protocol,
            *used,
        ]

    @property
    def uses_device(self) -> bool:
        return any("device" in stage.traits.uses for stage in self.stages)

    def weights_of(self, row: Row) -> dict[Path, Lineage]:
        """The files of weights that a row's parameters name."""
        return starting_weights(stage for pipeline in row.variant.grid.values() for stage in pipeline.stages())

    def refusal(self, row: Row, weights: Mapping[Path, Lineage] | None = None) -> MethodError | None:
        """Why a row can't run: a plugin is broken, or its weights were trained on someone whom it tests."""
        for file, lineage in (self.weights_of(row) if weights is None else weights).items():
            for split in row.task.splits:
                if seen := lineage.overlap(self.samples, self.copies.marks, split.test.tolist()):
                    return MethodError(
                        f'{file} was trained on {seen}, and fold "{split.name}" tests on that. Start from a model of '
                        "other people. If these are other people with the same ids, give their dataset another name."
                    )
        return row.variant.broken

    def evidence(self, row: Row, split: Split) -> list[Split]:
        """The splits that a row's selection rule may look at, in order to choose for one fold."""
        if row.variant.selection == "fixed":
            return []
        if row.variant.selection != "nested":
            return [split]
        if split not in self._inner:
            self._inner[split] = inner_splits(split, self.samples)
            for inner in self._inner[split]:
                self.copies.check(inner, self.samples)
        return self._inner[split]


def protocol_of(experiment: Experiment, resolver: Resolver) -> tuple[Stage, str]:
    """The protocol, and the stage that it evaluates."""
    with essential("protocol"):
        choice = experiment.protocol
        protocol = resolver.stage("protocol", choice) if choice else resolver.default("protocol")
        with protocol.blamed():
            return protocol, evaluated_stage(protocol.build())


def prepare(
    experiment: Experiment, registry: Registry, prints: Fingerprinter, progress: Progress, *, whole: bool = False
) -> Study:
    """The quick checks come first, and reading the data last. If `whole`, the one fold trains on all the clips."""
    resolver = Resolver(experiment, registry, prints)
    with located(experiment.source):
        if not experiment.pipelines:
            raise InputError("pipelines: add at least one table, headed [pipelines.NAME]")
        variants = resolver.variants()
        protocol, evaluates = protocol_of(experiment, resolver)
        found = corpus_of(experiment, registry, resolver, evaluates)
        found.raise_problems()
        samples, left_out = found.samples, found.left_out
        with essential("datasets"):
            names = (name for source in found.sources.values() for name in getattr(source.stage.target, "postflow", ()))
            steps = [resolver.stage("preprocess", Choice(name)) for name in dict.fromkeys(names)]
        variants = [v if experiment.pipelines[v.pipeline].exact_postflow else v.with_postflow(steps) for v in variants]
        for variant in variants:
            _check_fit(variant, samples[0].form, evaluates)
        check_needs(variants, found)
        _check_lengths(samples)
        with essential("protocol"):
            tasks = (
                [Task("all", (Split("all", np.arange(len(samples)), np.arange(0)),), False)]
                if whole
                else tasks_of(protocol, samples)
            )
        _check_size(experiment, variants, tasks)
        samples, tasks, unused = _without_unused(samples, tasks)
        left_out |= {"The protocol puts them in no fold": unused} if unused else {}
        notes = corpus.left_out_notes(left_out)
        if evaluates == "classifier":
            _check_classes(samples, tasks)
        unannotated = [sample.id for sample in samples if sample.form == "clip" and sample.apex is None]
        if unannotated and evaluates != "intervals":
            spotter = resolver.default("spotter")
            variants = [variant.with_fallback(spotter) for variant in variants]
            if any(pipeline.fallback_spotter for variant in variants for pipeline in variant.grid.values()):
                notes.append(
                    f"{spotter.name} finds the apex of {count(len(unannotated), 'clip')} without an annotated one: "
                    + corpus.naming(unannotated, samples, 20)
                )
        contents, copies = contents_of(samples, found, prints, progress), Copies([""] * len(samples), [])
        if any(split.train.size for task in tasks for split in task.splits):
            split_people = any(task.shares_people for task in tasks)
            copies = find_copies(samples, contents, prints.cache, progress, split_people=split_people)
        notes += [*found.departures(), *corpus.remarks(samples)]
        study = Study(
            experiment, found, protocol, evaluates, samples, contents, copies, tasks, variants, notes, left_out
        )
        with located("datasets"):
            for task in tasks:
                for split in task.splits:
                    copies.check(split, samples)
        for row in {(row.variant.selection, row.task): row for row in study.rows}.values():
            with located(f"pipelines.{row.variant.pipeline}.tune"):
                for split in row.task.splits:
                    study.evidence(row, split)
    return study


def _check_fit(variant: Variant, form: str, evaluates: str) -> None:
    try:
        if variant.selection != "fixed" and evaluates != "classifier":
            raise InputError("tune: this protocol trains nothing, so nothing can be tuned. Use sweep.")
        for pipeline in variant.grid.values():
            pipeline.check_fit(form, evaluates)
    except InputError as error:
        raise InputError(f"pipelines.{variant.pipeline}.{error}") from None


def _check_size(experiment: Experiment, variants: list[Variant], tasks: list[Task]) -> None:
    check_limits(experiment.pipelines, len(tasks))
    per_fold = sum(len(v.grid) * INNER_FOLDS + 1 if v.selection == "nested" else len(v.grid) for v in variants)
    fits = per_fold * len(experiment.seeds) * sum(len(task.splits) for task in tasks)
    if fits > MAX_FITS:
        raise InputError(f"pipelines: the experiment needs {fits:,} fits, and the limit is {MAX_FITS:,}. Split it up.")


def _check_lengths(samples: list[Sample]) -> None:
    shapes = {s.content.shape: s.id for s in reversed(samples) if isinstance(s.content, np.ndarray)}
    if len(shapes) > 1:
        found = " and ".join(f"{clip} has {'×'.join(map(str, shape))}" for shape, clip in shapes.items())
        raise InputError(f"datasets: the features differ in length: {found}. Extract them with the same settings.")
    orders = {sample.columns: sample.domain for sample in {s.domain: s for s in samples}.values() if sample.columns}
    if len(set(map(frozenset, orders))) < len(orders):
        raise InputError(
            f"datasets: {' and '.join(orders.values())} have the same feature columns in different orders. "
            "Give them one order, in the files or with x = [...]."
        )


def _check_classes(samples: list[Sample], tasks: list[Task]) -> None:
    for task in tasks:
        classes = {samples[i].label for split in task.splits for i in split.train}
        if len(classes) < 2:
            raise InputError(
                f'datasets: every training clip of {task.name} is "{min(classes)}". Two classes are needed.'
            )


def _without_unused(samples: list[Sample], tasks: list[Task]) -> tuple[list[Sample], list[Task], list[str]]:
    used = np.unique(np.concatenate([side for task in tasks for s in task.splits for side in (s.train, s.test)]))
    if len(used) == len(samples):
        return samples, tasks, []
    unused = [samples[i].id for i in np.setdiff1d(np.arange(len(samples)), used)]
    renumbered = [
        Task(
            t.name,
            tuple(replace(s, train=used.searchsorted(s.train), test=used.searchsorted(s.test)) for s in t.splits),
            t.shares_people,
        )
        for t in tasks
    ]
    return [samples[i] for i in used], renumbered, unused
