"""What a run would do, and how long it would take. Nothing is written."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from merbench.core.engine.fold_jobs import FoldJob
from merbench.core.engine.nodes.each_label import AllLabels, Threshold
from merbench.core.engine.nodes.spotting import CollectIntervals
from merbench.core.engine.planner import ClipPlan, Planner
from merbench.core.evaluation.selection import Selection
from merbench.core.experiment.checking import study_of
from merbench.core.experiment.reading import Experiment
from merbench.core.experiment.study import Row
from merbench.core.targets.base import MeasuredTarget
from merbench.core.workflows.joins import refuse_obstacles
from merbench.core.workflows.session import Options, Session
from merbench.core.workflows.timing import Timing


@dataclass(frozen=True)
class Plan:
    """`work` maps each sort of result to (how many are needed, how many are cached).

    `seconds` is a rough time for the rest on one core, without the methods that are `untimed`. `item` is what
    the `clips` are called.
    """

    name: str
    synthetic: bool
    clips: int
    folds: int
    rows: list[dict[str, str | int]]
    work: dict[str, tuple[int, int]]
    notes: list[str]
    seconds: float
    untimed: list[str]
    item: str = "clip"


def plan(experiment: Experiment, options: Options) -> Plan:
    """Check an experiment, count its work, and time a little of it."""
    resolver = options.resolver(experiment, read_only=True)
    session = Session(study := study_of(resolver, options.progress), resolver, options)
    planner, cache, timing = session.planner, session.cache, Timing(session.planner, session.cache, session.device)
    refuse_obstacles(planner, timing.shape_of)
    by_row, fits = _fits(session), dict[str, FoldJob]()
    rows: list[dict[str, str | int]] = []
    for row in study.rows:
        rows.append({**row.identity, "fits": len(by_row[row]), "cached": sum(map(cache.has, by_row[row]))})
        fits |= by_row[row]
    clip_plans = _clip_plans(planner)
    jobs = (own for clip_plan in clip_plans for job in clip_plan.jobs for own in job.walk())
    needed = {job.key: job.node.noun for job in jobs if job.node.noun} | dict.fromkeys(fits, "fits")
    cached = Counter(noun for key, noun in needed.items() if cache.has(key))
    work = {noun: (total, cached[noun]) for noun, total in Counter(needed.values()).items()}
    seconds = timing.seconds(clip_plans, [job for key, job in fits.items() if not cache.has(key)])
    broken = dict.fromkeys(refusal.message for row in study.rows if (refusal := study.refusal(row)))
    folds = sum(len(task.splits) for task in study.tasks)
    notes = [*options.registry.problems, *broken, *timing.errors, *study.notes]
    untimed = sorted(timing.untimed)
    sizes = len(study.samples), folds
    return Plan(experiment.name, study.synthetic, *sizes, rows, work, notes, seconds, untimed, study.target.item)


def _fits(session: Session) -> dict[Row, dict[str, FoldJob]]:
    """The stored jobs of each row, by key."""
    study, selection = session.study, Selection(session.planner)
    fits: dict[Row, dict[str, FoldJob]] = {row: {} for row in study.rows}
    for row in () if isinstance(study.target, MeasuredTarget) else sorted(fits, key=lambda row: row.variant.depth):
        if row.variant.grid:
            selection.guess(row, session.cache.has)
            queue = [job for seed in study.experiment.seeds for job in selection.final_jobs(row, seed)]
            queue += selection.trial_jobs(row)
            while queue:
                job = queue.pop()
                # These only put answers together.
                if not isinstance(job.node, AllLabels | Threshold | CollectIntervals):
                    fits[row][job.key] = job
                queue += job.prerequisites()
    return fits


def _clip_plans(planner: Planner) -> list[ClipPlan]:
    study, plans = planner.study, []
    for pipeline in dict.fromkeys(pipeline for variant in study.variants for pipeline in variant.pipelines()):
        for seed in study.experiment.seeds:
            if isinstance(study.target, MeasuredTarget):
                plans.append(planner.clip_plan(*planner.measured(pipeline), seed))
            else:
                plans += planner.clip_plans(planner.graph(pipeline), seed)
    return list(dict.fromkeys(plans))
