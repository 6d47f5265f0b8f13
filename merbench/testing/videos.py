"""Takes a spotter of long videos through its steps, on one video that it first learns from."""

from typing import Any

import numpy as np

from merbench import Array, Clip, Interval
from merbench.core.data.intervals import as_json, from_json
from merbench.core.engine.fold_data import FoldData, FoldRows
from merbench.core.engine.nodes.base import Caller
from merbench.core.engine.nodes.per_video import PrepareVideo, Stretches, scored, spotted_in
from merbench.core.engine.nodes.spotting import LearnIntervals
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import SpotterTraits
from merbench.core.targets.intervals import Intervals
from merbench.testing import inputs


def fold_of_one_video(classes: tuple[str, ...]) -> FoldRows:
    """The video is on the training side twice, as that of two people, and on the test side once."""
    events = [Interval(*own, kind="micro") for own in inputs.long_video_events()]
    named = [[own.replace(label=classes[i - row]) for i, own in enumerate(events)] for row in range(2)]
    y, sides = np.array(list(map(as_json, named))), (np.zeros(2, int), np.zeros(1, int))
    return FoldRows("check", Intervals(), *sides, y, classes, np.arange(2), np.zeros(2, int))


def spotted(run: Caller, stage: Stage[SpotterTraits], content: Clip | Array, *, learn: bool = True) -> list[Any]:
    """Give all that is known of each interval that it finds. Unless it may `learn`, it must have learnt already."""
    video = Stretches(fps=25).compute(run, content)
    if stage.traits.prepares:
        video = PrepareVideo((), stage).compute(run, video)
    if not stage.traits.learns:
        found = list(spotted_in(run, stage.traits, scored(run, stage.traits, video)).intervals)
    else:
        node = LearnIntervals(stage=stage, target=Intervals())
        data = FoldData.of(fold_of_one_video(run.context.classes), [video] * 2, [video])
        found = from_json((node.fit_apply if learn else node.apply)(run, data).outputs["predictions"][0])
    return [[*own, own.kind, own.label, own.apex, own.strength] for own in found]
