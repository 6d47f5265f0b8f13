"""Makes a study of an experiment. The quick checks come first, and reading the data last."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from merbench.core.data.errors import InputError, essential, located
from merbench.core.data.progress import Progress
from merbench.core.data.samples import Sample
from merbench.core.experiment import corpus
from merbench.core.experiment.contents import contents_of
from merbench.core.experiment.copies import Copies, find_copies
from merbench.core.experiment.dataset_tables import corpus_of
from merbench.core.experiment.extra_data import with_extra_data
from merbench.core.experiment.folds import Split, Task, tasks_of
from merbench.core.experiment.needs import check_needs
from merbench.core.experiment.reading import check_limit
from merbench.core.experiment.resolver import Resolver
from merbench.core.experiment.selection_rules import INNER_FOLDS
from merbench.core.experiment.study import Study
from merbench.core.experiment.suitability import Until
from merbench.core.experiment.training_sides import check_labels, check_validation_subjects, unseen_label_notes
from merbench.core.experiment.variant_checks import (
    check_defaults,
    pretraining_notes,
    suited_variants,
    with_fallback_spotter,
)
from merbench.core.experiment.variants import Variant
from merbench.core.experiment.video_checks import check_training_side, learns, target_of_videos
from merbench.core.experiment.views import View, samples_of_view
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import ProtocolTraits
from merbench.core.targets.base import Target, TrainedTarget
from merbench.core.targets.intervals import Intervals
from merbench.core.targets.known import target_of_labels, target_of_protocol

MAX_FITS = 10_000_000


def study_of(
    resolver: Resolver,
    progress: Progress,
    variants: list[Variant] | None = None,
    *,
    whole: bool = False,
    until: Until = "predictions",
) -> Study:
    """Check an experiment, and raise `InputError` for whatever would stop its run.

    Parameters
    ----------
    resolver : Resolver
    progress : Progress
    variants : list of Variant, optional
        By default, all the experiment's.
    whole : bool
        In place of the protocol's folds, there is one that trains on all the clips.
    until : "clips", "features" or "predictions"
        How far the pipelines must lead.
    """
    experiment = resolver.experiment
    with located(experiment.source):
        if not experiment.variants:
            raise InputError("pipelines: add at least one table, headed [pipelines.NAME]")
        variants = resolver.variants() if variants is None else variants
        protocol, target = resolver.protocol, target_of_protocol(resolver.protocol.traits)
        read = {part.view for variant in variants for pipeline in variant.pipelines() for part in pipeline.inputs}
        data = corpus_of(resolver, target, read)
        data.raise_problems()
        if isinstance(target, TrainedTarget):
            with located("datasets"):
                target = target_of_labels([sample for sample in data.samples if sample.role != "pretrain"])
        with essential("protocol"):
            samples, tasks, unused = _folded(data.samples, None if whole else protocol)
        if isinstance(target, Intervals):
            with located("datasets"):
                target = target_of_videos(target, samples)
        views = {"": samples} | _other_views(samples, data, target)
        variants = suited_variants(variants, views, data, target, resolver, until=until)
        check_defaults(experiment, variants)
        check_needs(variants, data, views)
        for own in () if target.on_videos else views.values():
            _check_lengths(own)
        _check_size(variants, tasks, len(experiment.seeds))
        left_out = data.left_out | ({"The protocol puts them in no fold": unused} if unused else {})
        notes = corpus.left_out_notes(left_out)
        if isinstance(target, TrainedTarget) and until != "clips":
            check_labels(samples, tasks, target)
            notes += unseen_label_notes(samples, tasks, target)
            notes += pretraining_notes(variants, samples, tasks) if until == "predictions" else []
        if not target.on_videos:
            variants = with_fallback_spotter(variants, views, resolver, notes)
        known = {
            name: View(own, contents_of(own, data, name, resolver.prints, progress)) for name, own in views.items()
        }
        learners = [own for own in variants if not target.on_videos or learns(own)]
        copies = _copies(known, tasks if learners else [], resolver, progress)
        notes += [*data.departures(), *corpus.remarks(samples)]
        study = Study(experiment, data, protocol, target, known, copies, tasks, variants, notes, left_out)
        splits = [split for task in tasks for split in task.splits]
        with located("datasets"):
            for split in splits:
                copies.check(split, samples)
        if isinstance(target, Intervals) and learners:
            with located(f"pipelines.{learners[0].pipeline}"):
                for split in splits:
                    check_training_side(split, samples, target)
        for variant in {variant.rule: variant for variant in variants}.values():
            with located(f"pipelines.{variant.pipeline}.tune"):
                for split in splits:
                    study.evidence(variant, split)
        if until == "predictions":
            check_validation_subjects(study, splits)
    return study


def _folded(
    listed: Sequence[Sample], protocol: Stage[ProtocolTraits] | None
) -> tuple[list[Sample], list[Task], list[str]]:
    """The samples that take part, the tasks, and the names of the clips that the protocol puts in no fold."""
    tested = [sample for sample in listed if sample.role == "test"]
    whole = Task("all", (Split("all", np.arange(len(tested)), np.arange(0)),), False)
    tasks = tasks_of(protocol, tested) if protocol else [whole]
    used = np.unique(np.concatenate([side for task in tasks for s in task.splits for side in (s.train, s.test)]))
    samples = [tested[i] for i in used] + [sample for sample in listed if sample.role != "test"]
    extra = np.arange(len(used), len(samples))

    def renumbered(split: Split) -> Split:
        split = replace(split, train=used.searchsorted(split.train), test=used.searchsorted(split.test))
        return with_extra_data(split, extra, samples)

    unused = [tested[i].id for i in np.setdiff1d(np.arange(len(tested)), used)]
    return samples, [replace(task, splits=tuple(map(renumbered, task.splits))) for task in tasks], unused


def _other_views(samples: list[Sample], data: corpus.Corpus, target: Target) -> dict[str, list[Sample]]:
    names = dict.fromkeys(name for source in data.sources.values() for name in source.views)
    with essential("datasets", name_key=False):
        return {name: samples_of_view(name, samples, data, videos=target.on_videos) for name in names}


def _copies(views: Mapping[str, View], tasks: list[Task], resolver: Resolver, progress: Progress) -> Copies:
    if not any(split.train.size for task in tasks for split in task.splits):
        return Copies([""] * len(views[""].samples), [])
    split_people = any(task.shares_people for task in tasks)
    found = [
        find_copies(view.samples, view.contents, resolver.prints.cache, progress, split_people=split_people)
        for view in views.values()
    ]
    return Copies(found[0].marks, [group for copies in found for group in copies.groups])


def _check_size(variants: list[Variant], tasks: list[Task], seeds: int) -> None:
    check_limit("sweep", "rows", {name: n * len(tasks) for name, n in Counter(v.pipeline for v in variants).items()})
    per_fold = sum(len(v.grid) * INNER_FOLDS + 1 if v.rule == "nested" else len(v.grid) for v in variants)
    if (fits := per_fold * seeds * sum(len(task.splits) for task in tasks)) > MAX_FITS:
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
