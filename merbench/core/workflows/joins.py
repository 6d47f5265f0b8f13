"""Refuses, before the run, inputs whose shapes can't be joined. Those show only in features, so one clip's are made."""

from collections.abc import Callable, Iterator

import numpy as np

from merbench.core.data.errors import InputError
from merbench.core.engine.clip_jobs import ClipJob
from merbench.core.engine.fold_jobs import gathers
from merbench.core.engine.nodes.joining import Join
from merbench.core.engine.nodes.per_fold import Learner
from merbench.core.engine.packing import unpack
from merbench.core.engine.planner import Planner
from merbench.core.engine.scheduler import Scheduler
from merbench.core.experiment.study import Row


def check_joins(scheduler: Scheduler) -> None:
    """Raise `InputError` if some pipeline's inputs can't be joined."""
    planner = scheduler.planner
    scheduler.run_first_clips((job, row) for row, _, jobs in _joins(planner) for job in jobs)
    refuse_obstacles(
        planner, lambda job: np.shape(unpack(stored)) if (stored := scheduler.cache.get(job.key)) else None
    )


def refuse_obstacles(planner: Planner, shape_of: Callable[[ClipJob], tuple[int, ...] | None]) -> None:
    """As `check_joins`. `shape_of` gives None for features that can't be had."""
    for row, join, jobs in _joins(planner):
        shapes = [shape for job in jobs if (shape := shape_of(job)) is not None]
        if len(shapes) == len(jobs) and (obstacle := join.obstacle(shapes)):
            raise InputError(f"{planner.study.experiment.source}: pipelines.{row.variant.pipeline}.inputs: {obstacle}")


def _joins(planner: Planner) -> Iterator[tuple[Row, Join, list[ClipJob]]]:
    """Those that can fail, with the first clip's job for each input. What is learnt before one can't be foreseen."""
    seed = planner.study.experiment.seeds[0]
    for row in planner.study.rows:
        for pipeline in (
            pipeline for pipeline in row.variant.pipelines() if pipeline.classifier and pipeline.inputs[1:]
        ):
            for join in (node for node in planner.graph(pipeline).walk() if isinstance(node, Join) and node.for_stacks):
                if not any(isinstance(node, Learner) for node in join.walk()):
                    firsts = (gathers(own)[0] for own in join.inputs)
                    yield row, join, [planner.first_clip(own.source, own.view, seed) for own in firsts]
