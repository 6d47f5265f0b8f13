"""What a run would do, and how long it would take. Nothing is written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from merbench.core.data.errors import located
from merbench.core.engine.backends.cluster.job_scripts import check_table
from merbench.core.engine.nodes.each_label import AllLabels, Threshold
from merbench.core.engine.nodes.spotting import CollectIntervals
from merbench.core.engine.planner import ClipPlan, Planner
from merbench.core.evaluation.selection import Selection
from merbench.core.experiment.checking import study_of
from merbench.core.experiment.choices import Choice
from merbench.core.experiment.reading import Experiment
from merbench.core.experiment.study import Row
from merbench.core.targets.base import MeasuredTarget
from merbench.core.workflows.joins import refuse_obstacles
from merbench.core.workflows.session import Options, Session
from merbench.core.workflows.timing import Timing

# What the engine itself spends on a fit: slicing, keys and a file.
FIT_SECONDS = 0.001
_PUT_ANSWERS_TOGETHER = (AllLabels, Threshold, CollectIntervals)


@dataclass(frozen=True)
class Plan:
    """The work that a run would do. `merbench.dry_run` returns it.

    Attributes
    ----------
    name : str
        The experiment's name.
    synthetic : bool
        Whether the data is synthetic.
    clips, folds : int
        The number of clips, and of folds.
    rows : list of dict
        Each row of the leaderboard, with the number of its ``fits``, and how many of those are ``cached``.
    work : dict
        For each sort of result, how many are needed, and how many of those are cached.
    notes : list of str
        What the user should know before the run.
    seconds : float
        A rough time for the work that is not cached, on one core.
    untimed : list of str
        The methods that this time leaves out.
    item : str
        What the `clips` are called, such as "video".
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
    if isinstance(table := options.cluster_for(experiment), Choice):
        with located("cluster"):
            check_table(table)
    resolver = options.resolver(experiment, read_only=True)
    session = Session(study := study_of(resolver, options.progress), resolver, options)
    planner, has = session.planner, session.cache.finder()
    timing, selection = Timing(planner, session.cache, session.device, has), Selection(planner)
    refuse_obstacles(planner, timing.shape_of)
    rows: dict[Row, dict[str, str | int]] = {row: {} for row in study.rows}
    fits, clip_plans = set[str](), dict[ClipPlan, None]()
    for row in sorted(study.rows, key=lambda row: row.variant.depth):
        own = set[str]()
        if isinstance(study.target, MeasuredTarget):
            clip_plans |= dict.fromkeys(_measured(planner, row))
        elif row.variant.grid:
            selection.guess(row, has)
            for keys in (keys for last in selection.all_keys(row) for keys in last.walk()):
                clip_plans |= dict.fromkeys(planner.read_by(keys))
                if keys.node.stored and not isinstance(keys.node, _PUT_ANSWERS_TOGETHER):
                    own.update(keys.keys)
                    timing.expect(keys)
        rows[row] = {**row.identity, "fits": len(own), "cached": sum(map(has, own))}
        fits |= own
    jobs = (job for clip_plan in clip_plans for last in clip_plan.jobs for job in last.walk())
    nouns = {job.key: job.node.noun for job in jobs if job.node.noun}
    cached = Counter(noun for key, noun in nouns.items() if has(key))
    work = {noun: (total, cached[noun]) for noun, total in Counter(nouns.values()).items()}
    done = sum(map(has, fits))
    work |= {"fits": (len(fits), done)} if fits else {}
    seconds = timing.seconds(list(clip_plans)) + FIT_SECONDS * (len(fits) - done)
    broken = dict.fromkeys(refusal.message for row in study.rows if (refusal := study.refusal(row)))
    folds = sum(len(task.splits) for task in study.tasks)
    notes = [*options.registry.problems, *broken, *timing.errors, *study.notes]
    untimed = sorted(timing.untimed)
    sizes = len(study.samples), folds
    return Plan(
        experiment.name, study.synthetic, *sizes, list(rows.values()), work, notes, seconds, untimed, study.target.item
    )


def _measured(planner: Planner, row: Row) -> Iterator[ClipPlan]:
    for pipeline in row.variant.pipelines():
        for seed in planner.study.experiment.seeds:
            yield planner.clip_plan(*planner.measured(pipeline), seed)
