"""Refuses, before the run, a stage whose declared `needs` the data can't meet."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from merbench.core.data.errors import InputError, describe
from merbench.core.data.samples import Sample
from merbench.core.experiment.corpus import Corpus
from merbench.core.experiment.pipeline import Pipeline
from merbench.core.experiment.variants import Variant

_CURES = {
    "landmarks": 'needs landmarks, and {clip} has none. Put "face-mesh" under preprocess before it (after: merbench '
    "fetch face-mesh), or give the dataset's `landmarks`.",
    "colour": "needs colour, and the frames of {clip} are grey. Use a colour camera's data, or another method.",
    "non-negative": "needs features without negative values, and {clip} has some. Use histograms, or another kernel.",
}


def check_needs(variants: Iterable[Variant], data: Corpus, views: Mapping[str, Sequence[Sample]]) -> None:
    """One clip of each dataset is looked at. The stage itself refuses any later one that falls short."""

    @cache
    def lacking(need: str, view: str) -> str | None:
        firsts = {sample.dataset: sample for sample in reversed(views[view])}.values()
        unhelped = (s for s in firsts if not any(need in step.traits.provides for step in data.own_steps(s, view)))
        return next((sample.id for sample in unhelped if _lacks(sample, need)), None)

    for variant in variants:
        for pipeline in (point for point in variant.grid.values() if isinstance(point, Pipeline)):
            for part in pipeline.inputs if any(stage.traits.needs for stage in pipeline.stages()) else ():
                # What an adapter makes of the features can't be foreseen.
                provided = {"non-negative"} if pipeline.adapter or part.adapter else set()
                whole = pipeline.spotting.slots() if pipeline.spotting else {}
                own = {f"inputs.{part.name}.{slot}" if part.name else slot: s for slot, s in part.slots().items()}
                for slot, stages in (*whole.items(), *own.items(), *pipeline.slots().items()):
                    for stage in stages:
                        for need in sorted(stage.traits.needs - provided):
                            if clip := lacking(need, part.view):
                                cure = _CURES[need].format(clip=clip)
                                raise InputError(f'pipelines.{variant.pipeline}.{slot}: "{stage.name}" {cure}')
                        provided |= stage.traits.provides


def _lacks(sample: Sample, need: str) -> bool:
    try:
        if need == "non-negative":
            return sample.form == "features" and bool(np.min(sample.load()) < 0)
        if need == "landmarks":
            return sample.form == "features" or sample.load().landmarks is None
        frame = sample.load().frames[0]
        return frame.ndim == 2 or not np.ptp(frame, axis=2).any()
    except Exception as error:
        raise InputError(f"datasets: {sample.id}: {describe(error)}") from None
