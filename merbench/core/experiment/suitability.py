"""Checks that a pipeline's stages suit the data, the target and each other."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from merbench.core.data.errors import InputError, suggest
from merbench.core.experiment.choices import SLOTS
from merbench.core.experiment.pipeline import INHERITED, ON_WHOLE_VIDEOS, Input, Pipeline
from merbench.core.experiment.schema import PipelineTable
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import ExtractorTraits, LearnerTraits, PreprocessorTraits, Traits
from merbench.core.targets.base import MeasuredTarget, Target, TrainedTarget

Until = Literal["clips", "features", "predictions"]
_CONTENT = {"clip": "frames", "flow": "flow", "features": "features"}


def suited_inputs(
    inputs: Iterable[Input],
    forms: Mapping[str, str],
    target: Target,
    postflow: Mapping[str, Sequence[Stage[PreprocessorTraits]]],
    until: Until,
) -> tuple[Input, ...]:
    """Give each input the steps that the data needs, and none that it only inherited and can't use.

    Parameters
    ----------
    inputs : iterable of Input
    forms : dict
        Where the data of each view enters.
    target : Target
    postflow : dict
        The steps that the datasets declare for each view.
    until : "clips", "features" or "predictions"
        How far its pipeline must lead.

    Raises
    ------
    InputError
        It starts with the key at fault.
    """
    suited = []
    for part in inputs:
        try:
            check_steps(part, forms)
            suited.append(_suited_input(part, forms[part.view], target, postflow[part.view], until))
        except InputError as error:
            raise InputError(f"inputs.{part.name}.{error}" if part.name else str(error)) from None
    return tuple(suited)


def check_suits(
    pipeline: Pipeline,
    forms: Mapping[str, str],
    target: Target,
    postflow: Mapping[str, Sequence[Stage[PreprocessorTraits]]],
    until: Until,
) -> None:
    """Refuse a pipeline whose other stages don't suit the data, the target or its `suited_inputs`."""
    if isinstance(target, MeasuredTarget):
        others = {"inputs": pipeline.inputs[0].name, "threshold": pipeline.threshold}
        if unused := [*pipeline.slots(), *(key for key, given in others.items() if given)]:
            raise InputError(f"{unused[0]}: this protocol scores {target.scored}. Remove this stage.")
    elif until == "predictions" and not (pipeline.classifier or pipeline.adapter):
        raise missing("classifier", "nothing predicts")
    elif until != "clips":
        _check_augmenters(pipeline, forms)
        _check_mirror(pipeline, postflow)
        _check_labels(pipeline, target, until)


def check_keys_reach_an_input(table: PipelineTable, pipelines: Sequence[Pipeline]) -> None:
    """Refuse a key of a pipeline that has no effect, since its rows would claim a stage that never ran.

    Parameters
    ----------
    table : PipelineTable
    pipelines : sequence of Pipeline
        Those at the points of its sweep and its tune. A command for one variant has only some.
    """
    inputs = [part for pipeline in pipelines for part in pipeline.inputs]
    if len(pipelines) < max(table.sweep.size * table.tune.size, 1) or not all(part.name for part in inputs):
        return
    for slot in (own for own in INHERITED if not (pipelines[0].spotting and own in ON_WHOLE_VIDEOS)):
        havers = [part for part in inputs if slot in part.slots() | part.details()]
        searched = sorted(key for key in table.sweep.keys | table.tune.keys if key.partition(".")[0] == slot)
        if searched and not any(slot in part.inherited for part in havers):
            raise InputError(
                f'"{searched[0]}" reaches no input, since each has its own or none. Write inputs.NAME.{searched[0]}.'
            )
        if dict(table)[slot] and not havers and any(slot in part.inherited for part in inputs):
            raise InputError(f'"{slot}" reaches no input, since none can use it. Remove it.')


def check_savable(pipeline: Pipeline) -> None:
    """Refuse a pipeline that can't be saved as a model."""
    if pipeline.transductive:
        raise InputError("a transductive adapter needs all the test clips at once, so it can't be saved")
    if pipeline.classifier is None and (pipeline.adapter or not pipeline.spotting):
        raise InputError("a model needs a classifier")
    spotter = pipeline.spotting and pipeline.spotting.spotter
    extractors = [part.features for part in pipeline.inputs if part.features and part.features.traits.learns]
    learners: list[Stage[LearnerTraits]] = [*extractors, *pipeline.adapters]
    learners += filter(None, [spotter if spotter and spotter.traits.learns else None, pipeline.classifier])
    for stage in learners:
        if lacking := [f"{call}()" for call in stage.traits.lacks_for_saving]:
            raise InputError(f"{stage.title} can't be saved, since it has no {' or '.join(lacking)}")


def check_steps(part: Input, forms: Mapping[str, str]) -> None:
    """Refuse a view that isn't among the `forms`, and a step that is listed under the wrong key."""
    if part.view not in forms:
        advice = suggest(part.view, filter(None, forms))
        raise InputError(f'view: no dataset has a view "{part.view}". {advice} Add it under `views` there.')
    for slot, stages, wanted, other in (
        ("preprocess", part.preprocess, "clip", "postflow"),
        ("postflow", part.postflow, "flow", "preprocess"),
    ):
        for stage in stages:
            if stage.traits.consumes != wanted:
                raise InputError(f'{slot}: "{stage.name}" works on a {stage.traits.consumes}. List it under {other}.')


def check_spotter_of_videos(part: Input, form: str) -> None:
    """Refuse a spotter that can't take long videos of that `form`."""
    assert part.spotter
    name, traits, held = part.spotter.name, part.spotter.traits, "clip" if form == "clip" else "scores"
    if not traits.finds_intervals:
        raise InputError(f'spotter: "{name}" finds an apex, and this protocol needs intervals()')
    if traits.consumes not in (None, held):
        wanted, there = ("frames", "scores") if held == "scores" else ("a score for each frame", "frames")
        raise InputError(f'spotter: "{name}" needs {wanted}, and the data holds {there} (merbench list spotter)')
    if part.preprocess and held == "scores":
        raise InputError("preprocess: the data holds scores, and no frames. Remove this stage.")


def _suited_input(
    part: Input, form: str, target: Target, postflow: Sequence[Stage[PreprocessorTraits]], until: Until
) -> Input:
    if target.on_videos and part.spotter:
        check_spotter_of_videos(part, form)
        if part.spotter.traits.learns:
            raise InputError(
                f'spotter: "{part.spotter.name}" learns, and a protocol with its own measure() can\'t train'
            )
    elif part.spotter and not part.spotter.traits.finds_apex:
        raise InputError(
            f'spotter: "{part.spotter.name}" finds intervals in long videos, and an apex is needed here. Choose '
            'another, or the protocol "interval-spotting" or "spot-then-recognise".'
        )
    if isinstance(target, MeasuredTarget) and target.stage not in part.slots():
        raise missing(target.stage, f"this protocol scores {target.scored}")
    dropped: dict[str, Any] = {}
    for key, reason in _useless(part, form, target):
        if key in part.inherited and key != "features":
            dropped[key] = () if key in ("preprocess", "postflow") else None
        elif key in part.slots() or key in part.details():
            raise InputError(f"{key}: {reason}. Remove this stage.")
    part = replace(part, **dropped)
    if not isinstance(target, MeasuredTarget) and form != "features" and until != "clips":
        if part.features is None:
            raise missing("features", f"the data holds {_CONTENT[form]}")
        if form == "flow" and part.consumes != "flow":
            raise InputError(
                f'features: "{part.features.name}" needs frames, and the data holds flow. Choose one that takes a flow.'
            )
        if form == "clip" and part.consumes != "clip" and part.flow is None:
            raise missing("flow", f'"{part.features.name}" reads flow, and the data holds frames')
    if part.exact_postflow or part.consumes == "clip":
        return part
    lacking = [step for step in postflow if step.name not in (own.name for own in part.postflow)]
    return replace(part, postflow=(*lacking, *part.postflow))


def _useless(part: Input, form: str, target: Target) -> Iterator[tuple[str, str]]:
    """The keys that would have no effect, each with the reason."""
    if isinstance(target, MeasuredTarget):
        later = list(SLOTS)[list(SLOTS).index(target.stage) + 1 :]
        for key in (*target.unused, *later, "span"):
            if (target.stage, key) != ("flow", "postflow"):
                yield key, f"this protocol scores {target.scored}"
    if target.on_videos:
        return
    if form == "flow":
        yield from ((key, "the data holds flow, and no frames") for key in ("preprocess", "spotter", "flow"))
        yield "span", "the data holds one flow for each clip. Another is read through a `view`"
    elif form == "features":
        keys = ("preprocess", "spotter", "flow", "postflow", "features", "span")
        yield from ((key, "the data holds features already") for key in keys)
    elif part.features:
        if part.consumes == "clip":
            yield from ((key, f'"{part.features.name}" reads frames, not flow') for key in ("flow", "postflow"))
        if not part.needs_apex:
            yield "spotter", f'"{part.features.name}" makes no use of an apex'


def _check_augmenters(pipeline: Pipeline, forms: Mapping[str, str]) -> None:
    for position, stage in enumerate(pipeline.augmenter):
        if stage.traits.apex_offsets and position:
            raise InputError(f'augmenter: "{stage.name}" reads the frames of real clips, so list it first')
        for part in pipeline.inputs:
            whose = f' (input "{part.name}")' if part.name else ""
            if stage.traits.apex_offsets and forms[part.view] != "clip":
                raise InputError(f'augmenter: "{stage.name}" needs frames, and the data holds none{whose}')
            if stage.traits.apex_offsets and part.span == "onset-offset":
                raise InputError(f'augmenter: "{stage.name}" moves the apex, and the span has none{whose}')
            if part.features is None:
                raise InputError(f"augmenter: the data holds features already{whose}. Remove this stage.")
            if part.consumes != "flow":
                reads = "frames, not flow" if part.consumes == "clip" else "a sequence of flows"
                raise InputError(
                    f'augmenter: "{part.features.name}" reads {reads}{whose}, and an augmenter makes single flows. '
                    "Remove this stage."
                )


def check_takes_several_labels(stages: Iterable[Stage[Traits]], noun: str) -> None:
    """Refuse a stage that is given the labels, and needs one class for each clip."""
    for stage in stages:
        learns = stage.traits.learns if isinstance(stage.traits, ExtractorTraits) else stage.traits.works_in_folds
        if learns and not stage.traits.multilabel:
            raise InputError(
                f'{stage.kind}: "{stage.name}" needs one class for each clip, and the labels are {noun}. Choose '
                "another. If it is yours and copes with a column for each label, declare multilabel = True."
            )


def _check_labels(pipeline: Pipeline, target: Target, until: Until) -> None:
    assert isinstance(target, TrainedTarget)
    if not target.multilabel:
        if pipeline.threshold is not None:
            raise InputError(f"threshold: it is for action units, and the labels are {target.noun}. Remove it.")
        return
    if target.sided_labels and pipeline.classifier and pipeline.classifier.traits.wants_mirror_images:
        raise InputError(
            f"classifier: mirror: {target.sided_labels[0]} has a side, which a mirror changes. Remove one."
        )
    check_takes_several_labels(replace(pipeline, classifier=None).stages(), target.noun)
    if until == "predictions" and not pipeline.classifier:
        raise missing("classifier", f"an adapter predicts no {target.noun}")
    if pipeline.threshold is not None and pipeline.classifier and not pipeline.classifier.traits.scorer:
        raise InputError(f'threshold: "{pipeline.classifier.name}" has no predict_scores(X) to hold against it')


def _check_mirror(pipeline: Pipeline, postflow: Mapping[str, Sequence[Stage[PreprocessorTraits]]]) -> None:
    """A mirror image is made of a clip or a flow, before the extractor. So that must be there, and be true motion."""
    for part in pipeline.inputs if pipeline.classifier and pipeline.classifier.traits.wants_mirror_images else ():
        whose = f' (input "{part.name}")' if part.name else ""
        if part.features is None:
            raise InputError(
                f"classifier: mirror: the data holds features already{whose}, and it isn't known what they mean. Give "
                "it frames or flow, or set mirror = false."
            )
        steps = [own.name for own in part.postflow]
        if lacking := [step.name for step in postflow[part.view] if step.name not in steps and part.consumes != "clip"]:
            raise InputError(
                f'classifier: mirror: without "{lacking[0]}"{whose}, this data\'s planes are not motion with a sign. '
                "Keep that step under postflow, or set mirror = false."
            )


def missing(slot: str, reason: str) -> InputError:
    """Give the error for a stage that must be there."""
    return InputError(f'{slot}: {reason}. Add {slot} = "NAME" (merbench list {SLOTS[slot]}).')
