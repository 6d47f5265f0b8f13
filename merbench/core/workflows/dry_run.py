"""What a run would do, and how long it would take. Nothing is written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.cache.store import Cache
from merbench.core.data.devices import resolve_device
from merbench.core.data.progress import Progress
from merbench.core.engine.fold_work import FoldJob
from merbench.core.engine.planner import Planner
from merbench.core.evaluation.rows import known_jobs
from merbench.core.experiment.schema import Experiment
from merbench.core.experiment.study import Row, prepare
from merbench.core.methods.registry import Registry
from merbench.core.workflows.recompute import methods_named
from merbench.core.workflows.timing import Timing

_NOUNS = {
    "intervals": "spotted videos",
    "spot": "apexes",
    "flow": "flows",
    "sequence": "flow sequences",
    "features": "features",
    "fold": "fits",
}


@dataclass(frozen=True)
class Plan:
    """`work` maps each sort of result to (how many are needed, how many are cached).

    `seconds` is a rough time for the rest on one core, without the methods that are `untimed`.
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


def plan(
    experiment: Experiment, registry: Registry, out: Path, device: str, recompute: Iterable[str], progress: Progress
) -> Plan:
    cache = Cache.open(out / "cache", read_only=True)
    study = prepare(experiment, registry, Fingerprinter(cache), progress)
    cache = cache.renew(methods_named(recompute, study))
    hardware = resolve_device(device, used=study.uses_device)
    planner = Planner(study, hardware)
    rows: list[dict[str, str | int]] = []
    fits: dict[str, FoldJob] = {}
    for row in study.rows:
        own = _fits(planner, row, cache)
        rows.append({**row.identity, "fits": len(own), "cached": sum(map(cache.has, own))})
        fits |= own
    pipelines = (pipeline for variant in study.variants for pipeline in variant.grid.values())
    clip_plans = list(dict.fromkeys(planner.evaluated(p, seed) for p in pipelines for seed in experiment.seeds))
    needed = set(fits)
    for clip_plan in clip_plans:
        for job in clip_plan.jobs:
            step = job.step
            while step.parent:
                needed.add(step.key)
                step = step.parent
    total = Counter(key.partition("/")[0] for key in needed)
    cached = Counter(key.partition("/")[0] for key in needed if cache.has(key))
    work = {noun: (total[stage], cached[stage]) for stage, noun in _NOUNS.items() if total[stage]}
    rehearsal = Timing(planner, cache, hardware)
    seconds = rehearsal.seconds(clip_plans, [job for key, job in fits.items() if not cache.has(key)])
    broken = dict.fromkeys(refusal.message for row in study.rows if (refusal := study.refusal(row)))
    folds = sum(len(task.splits) for task in study.tasks)
    notes = [*registry.problems, *broken, *rehearsal.errors, *study.notes]
    untimed = sorted(rehearsal.untimed)
    return Plan(experiment.name, study.synthetic, len(study.samples), folds, rows, work, notes, seconds, untimed)


def _fits(planner: Planner, row: Row, cache: Cache) -> dict[str, FoldJob]:
    study = planner.study
    if study.evaluates != "classifier" or not row.variant.grid:
        return {}
    jobs = list(known_jobs(planner, row))
    for split in row.task.splits if row.variant.selection == "nested" else ():
        for seed in study.experiment.seeds:
            # Which point a nested fold refits is not known yet. One that was refitted before is the likely choice.
            final = [planner.fold_job(pipeline, split, seed) for pipeline in row.variant.grid.values()]
            jobs.append(max(final, key=lambda job: cache.has(job.key)))
    return {job.key: job for job in jobs}
