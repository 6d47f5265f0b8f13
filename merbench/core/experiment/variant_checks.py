"""Fits all of an experiment's variants to its data, once that is listed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from merbench.core.data.errors import InputError, count, essential, located
from merbench.core.data.samples import Sample
from merbench.core.experiment import corpus
from merbench.core.experiment.choices import Choice
from merbench.core.experiment.extra_data import (
    check_pretraining,
)
from merbench.core.experiment.folds import Task
from merbench.core.experiment.pipeline import Input, Pipeline
from merbench.core.experiment.reading import Experiment
from merbench.core.experiment.resolver import Resolver
from merbench.core.experiment.suitability import (
    Until,
    check_keys_reach_an_input,
    check_savable,
    check_suits,
    check_takes_several_labels,
    suited_inputs,
)
from merbench.core.experiment.variants import Variant, changed
from merbench.core.experiment.video_checks import suited_to_videos
from merbench.core.targets.base import FoldTarget, Target
from merbench.core.targets.intervals import Intervals, NamedIntervals
from merbench.core.targets.known import target_of_labels


def suited_variants(
    variants: list[Variant],
    views: Mapping[str, list[Sample]],
    data: corpus.Corpus,
    target: Target,
    resolver: Resolver,
    *,
    until: Until,
) -> list[Variant]:
    """Give the variants with the steps that the data needs, or refuse one that doesn't suit it."""
    # A view that no input reads is not listed, and its name is wanted only for a suggestion.
    declared = (name for choice in resolver.experiment.datasets.values() for name in choice.options.get("views", ()))
    forms = dict.fromkeys(declared, "") | {name: own[0].form for name, own in views.items()}
    with essential("datasets"):
        steps = {
            view: [
                resolver.stage("preprocess", Choice(name))
                for name in dict.fromkeys(n for s in data.sources.values() for n in s.reader(view).traits.postflow)
            ]
            for view in views
        }

    apex_spotter = resolver.default("spotter") if isinstance(target, NamedIntervals) else None

    # The rows of a sweep over a classifier have the very same inputs.
    known: dict[int, tuple[Input, ...]] = {}

    def checked(variant: Variant, pipeline: Pipeline) -> Pipeline:
        try:
            if isinstance(target, Intervals):
                return suited_to_videos(pipeline, forms, target, apex_spotter)
            if (inputs := known.get(id(pipeline.inputs))) is None:
                inputs = suited_inputs(pipeline.inputs, forms, target, steps, until)
                known[id(pipeline.inputs)] = inputs = pipeline.inputs if inputs == pipeline.inputs else inputs
            pipeline = pipeline if inputs is pipeline.inputs else replace(pipeline, inputs=inputs)
            check_suits(pipeline, forms, target, steps, until)
            return pipeline
        except InputError as error:
            raise InputError(f"pipelines.{variant.pipeline}.{error}") from None

    for variant in variants:
        where = f"pipelines.{variant.pipeline}"
        if not isinstance(target, FoldTarget) and variant.rule != "fixed":
            raise InputError(f"{where}.tune: this protocol trains nothing, so nothing can be tuned. Use sweep.")
        if variant.keep:
            with located(f"{where}.keep"):
                _check_kept(variant, target)
    return changed(variants, checked)


def check_defaults(experiment: Experiment, variants: list[Variant]) -> None:
    """Refuse a pipeline's key that none of its inputs takes."""
    pipelines, tables = defaultdict[str, list[Pipeline]](list), experiment.pipelines
    for variant in variants:
        pipelines[variant.pipeline] += variant.pipelines()
    for name, own in pipelines.items():
        with located(f"pipelines.{name}"):
            check_keys_reach_an_input(tables[name], own)


def _check_kept(variant: Variant, target: Target) -> None:
    if not isinstance(target, FoldTarget):
        raise InputError("this protocol trains nothing, so there is nothing to keep")
    if (other := "embeddings" if target.on_videos else "submission") in variant.keep:
        raise InputError(f'"{other}" is for a protocol on {"clips" if target.on_videos else "long videos"}. Remove it.')
    if "embeddings" in variant.keep and variant.members:
        raise InputError("an ensemble has no embeddings. Keep those of its members.")
    for pipeline in variant.pipelines() if "models" in variant.keep else ():
        check_savable(pipeline)


def with_fallback_spotter(
    variants: list[Variant], views: Mapping[str, list[Sample]], resolver: Resolver, notes: list[str]
) -> list[Variant]:
    """Give a spotter to each input that meets a clip without an apex, and say so in `notes`."""
    unannotated = {name: [s.id for s in own if s.form == "clip" and s.apex is None] for name, own in views.items()}
    if not any(unannotated.values()):
        return variants
    spotter, spotted = resolver.default("spotter"), {}

    def with_fallback(_: Variant, pipeline: Pipeline) -> Pipeline:
        inputs = list(pipeline.inputs)
        for position, part in enumerate(inputs):
            if unannotated[part.view] and part.needs_apex and not part.spotter:
                inputs[position], spotted[part.view] = replace(part, fallback_spotter=spotter), unannotated[part.view]
        return replace(pipeline, inputs=tuple(inputs))

    variants = changed(variants, with_fallback)
    if clips := list(dict.fromkeys(clip for own in spotted.values() for clip in own)):
        notes.append(
            f"{spotter.name} finds the apex of {count(len(clips), 'clip')} without an annotated one: "
            + corpus.naming(clips, views[""], 20)
        )
    return variants


def pretraining_notes(variants: list[Variant], samples: list[Sample], tasks: list[Task]) -> list[str]:
    """A baseline that can't pretrain may stand beside a network that does."""
    if not (tables := [sample.domain for sample in samples if sample.role == "pretrain"]):
        return []
    with located("datasets"):
        target = target_of_labels([sample for sample in samples if sample.role == "pretrain"])
    able: dict[bool, dict[str, None]] = {True: {}, False: {}}
    for variant in (variant for variant in variants if not variant.members):
        for pipeline in variant.pipelines():
            able[pretrains := bool(pipeline.classifier and pipeline.classifier.traits.pretrains)][variant.pipeline] = (
                None
            )
            if pretrains and target.multilabel:
                try:
                    check_takes_several_labels(
                        replace(pipeline, augmenter=()).stages(), f"{target.noun} in {tables[0]}"
                    )
                except InputError as error:
                    raise InputError(f"pipelines.{variant.pipeline}.{error}") from None
            if pretrains and pipeline.transductive:
                raise InputError(
                    f"pipelines.{variant.pipeline}.adapter: a transductive adapter needs test clips, and pretraining "
                    'has none. Use one that learns from the training side alone, such as "standardise".'
                )
    if not able[True] and not any(variant.broken for variant in variants):
        raise InputError(
            f"datasets.{tables[0]}.role: no pipeline has a network to pretrain. For a classifier such as the SVM, "
            'write role = "train".'
        )
    for task in tasks:
        for split in task.splits:
            check_pretraining(split, samples, target)
    return [f"{name} has no network, so it makes no use of {tables[0]}" for name in able[False]]
