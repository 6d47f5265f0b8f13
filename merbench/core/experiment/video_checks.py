"""Checks that an experiment on long videos has the stages, the events and the subjects that it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from merbench.core.data.errors import InputError, count
from merbench.core.data.intervals import Interval
from merbench.core.data.samples import Sample
from merbench.core.experiment.folds import Split
from merbench.core.experiment.pipeline import Input, Pipeline
from merbench.core.experiment.suitability import (
    check_spotter_of_videos,
    check_steps,
    check_suits,
    missing,
    suited_inputs,
)
from merbench.core.experiment.variants import Variant
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import SpotterTraits
from merbench.core.targets.classes import CLASSES
from merbench.core.targets.intervals import Intervals, NamedIntervals


def target_of_videos(target: Intervals, videos: Sequence[Sample]) -> Intervals:
    """Give the target with the kinds and the classes that those videos have."""
    if not (events := [Interval.of(own) for video in videos if video.role == "test" for own in video.intervals]):
        raise InputError("no video has an annotated event")
    target = target.for_events(events)
    if target.kinds[1:] and (unknown := next((video for video in videos if not video.fps), None)):
        raise InputError(
            f"micro- and macro-expressions are told apart by their length, and {unknown.id} has no frame rate. Give "
            "the dataset's `fps`."
        )
    return target


def suited_to_videos(
    pipeline: Pipeline, forms: Mapping[str, str], target: Intervals, apex_spotter: Stage[SpotterTraits] | None
) -> Pipeline:
    """As `suited_inputs`. An interval that was spotted has no annotated apex, so the `apex_spotter` finds one."""
    part = pipeline.spotting
    assert part
    if not part.spotter:
        raise missing("spotter", "this protocol needs intervals")
    check_steps(part, forms)
    check_spotter_of_videos(part, forms[part.view])
    given = [key for own in pipeline.inputs for key in (own.slots() | own.details()) if key != "view"]
    given = ["inputs"] * bool(pipeline.inputs[0].name) + given + [*pipeline.slots()]
    given += ["threshold"] * (pipeline.threshold is not None)
    if not isinstance(target, NamedIntervals):
        if given:
            raise InputError(
                f"{given[0]}: this protocol scores the spotter's output. Remove this stage, or use the protocol "
                '"spot-then-recognise".'
            )
        return pipeline
    if not given:
        if not (part.spotter.traits.recognises and part.spotter.traits.learns):
            raise missing("classifier", f'"{part.spotter.name}" names no class')
        return pipeline
    if forms[part.view] != "clip":
        raise InputError(f"{given[0]}: the data holds scores, and no frames from which a class could be recognised")
    if other := next((own for own in pipeline.inputs if own.view != part.view), None):
        raise InputError(f"inputs.{other.name}.view: an interval is cut from the video that it was spotted in")
    steps = dict.fromkeys(forms, ())
    chain = replace(pipeline, inputs=suited_inputs(pipeline.inputs, forms, CLASSES, steps, "predictions"))
    check_suits(chain, forms, CLASSES, steps, "predictions")
    return replace(chain, inputs=tuple(_with_apex_spotter(own, apex_spotter) for own in chain.inputs))


def _with_apex_spotter(part: Input, spotter: Stage[SpotterTraits] | None) -> Input:
    return replace(part, fallback_spotter=spotter) if part.needs_apex and not part.spotter else part


def learns(variant: Variant) -> bool:
    """Whether a row on long videos makes any use of a training side."""
    spotters = (pipeline.spotting and pipeline.spotting.spotter for pipeline in variant.pipelines())
    chains = (pipeline.has_chain for pipeline in variant.pipelines())
    return variant.rule == "nested" or any(chains) or any(own and own.traits.learns for own in spotters)


def check_training_side(split: Split, videos: Sequence[Sample], target: Intervals) -> None:
    """Refuse a fold from whose training videos nothing can be learnt."""
    if not split.train.size:
        raise InputError(
            f'it learns from other people, and fold "{split.name}" has none to train on. Give the videos their '
            "subjects, two or more."
        )
    events = [event for i in split.train for event in target.training_events(map(Interval.of, videos[i].intervals))]
    if not events:
        raise InputError(f'fold "{split.name}" trains on {count(split.train.size, "video")} without any event')
    if isinstance(target, NamedIntervals) and len(classes := {event.label for event in events} - {""}) < 2:
        raise InputError(f'fold "{split.name}" trains on events of {count(len(classes), "class")}. Two are needed.')
