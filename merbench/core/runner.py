"""One experiment, from its file to its results."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from merbench.core import tracking
from merbench.core.cache import Cache
from merbench.core.devices import resolve_device
from merbench.core.errors import InputError
from merbench.core.evaluation import Evaluation, Outcome, known_jobs
from merbench.core.execution import Executor
from merbench.core.experiment import Experiment
from merbench.core.fingerprints import Fingerprinter
from merbench.core.illustration import Illustrator, add_flow_pictures
from merbench.core.outbox import Letter, Outbox, figures
from merbench.core.planning import Planner
from merbench.core.progress import Progress
from merbench.core.registry import Registry
from merbench.core.results import Results
from merbench.core.scheduler import Scheduler
from merbench.core.storage import safe_name, write_whole
from merbench.core.study import Row, prepare
from merbench.core.summary import summarise


@dataclass(frozen=True)
class Plan:
    """What a run would do. `work` maps each sort of result to (how many are needed, how many are cached)."""

    name: str
    synthetic: bool
    clips: int
    folds: int
    rows: list[dict[str, str | int]]
    work: dict[str, tuple[int, int]]
    notes: list[str]


def run(
    experiment: Experiment,
    registry: Registry,
    out: Path,
    jobs: int,
    device: str,
    progress: Progress,
    illustrator: Illustrator,
) -> Results:
    cache = Cache(out / "cache")
    study = prepare(experiment, registry, Fingerprinter(cache), progress)
    hardware = resolve_device(device, used=study.uses_device)
    folder = out / experiment.name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--out: can't create {folder}: {error.strerror}. Choose another folder.") from None
    for problem in registry.problems:
        progress.warn(problem)

    planner = Planner(study, hardware)
    with Executor(jobs, cache, hardware, registry.files) as executor:
        scheduler = Scheduler(planner, cache, executor, progress)
        outcomes = Evaluation(planner, scheduler).outcomes()
    add_flow_pictures(outcomes, planner, cache, illustrator)
    results = summarise(study, outcomes, scheduler.failures, folder, hardware)
    # Into the outbox first: from there a row reaches MLflow even if a later run replaces the result files.
    for outcome, row in zip(outcomes, results.run["rows"], strict=True):
        Outbox(out).add(Letter.of(study, outcome, row["fingerprint"]))
        _save_figures(outcome, folder, row["fingerprint"])
    results.save()
    tracking.mirror(out, illustrator.row, progress)
    return results


def plan(experiment: Experiment, registry: Registry, out: Path, device: str, progress: Progress) -> Plan:
    cache = Cache(out / "cache", read_only=True)
    study = prepare(experiment, registry, Fingerprinter(cache), progress)
    planner = Planner(study, resolve_device(device, used=study.uses_device))
    rows: list[dict[str, str | int]] = []
    needed: set[str] = set()
    for row in study.rows:
        fits = _fits(planner, row, cache)
        rows.append({**row.identity, "fits": len(fits), "cached": sum(map(cache.has, fits))})
        needed |= fits
    pipelines = (pipeline for variant in study.variants for pipeline in variant.grid.values())
    for clip_plan in {planner.evaluated(pipeline, seed) for pipeline in pipelines for seed in experiment.seeds}:
        for job in clip_plan.jobs:
            step = job.step
            while step.parent:
                needed.add(step.key)
                step = step.parent
    total = Counter(key.partition("/")[0] for key in needed)
    cached = Counter(key.partition("/")[0] for key in needed if cache.has(key))
    nouns = {"spot": "apexes", "flow": "flows", "sequence": "flow sequences", "features": "features", "fold": "fits"}
    work = {noun: (total[stage], cached[stage]) for stage, noun in nouns.items() if total[stage]}
    broken = dict.fromkeys(variant.broken.message for variant in study.variants if variant.broken)
    folds = sum(len(task.splits) for task in study.tasks)
    notes = [*registry.problems, *broken, *study.notes]
    return Plan(experiment.name, study.synthetic, len(study.samples), folds, rows, work, notes)


def _fits(planner: Planner, row: Row, cache: Cache) -> set[str]:
    study = planner.study
    if study.evaluates != "classifier" or not row.variant.grid:
        return set()
    keys = {job.key for job in known_jobs(planner, row)}
    for split in row.task.splits:
        for seed in study.experiment.seeds:
            # Which point a nested fold refits is not known yet. One that was refitted before is the likely choice.
            final = [planner.fold_job(pipeline, split, seed).key for pipeline in row.variant.grid.values()]
            keys.add(max(final, key=cache.has))
    return keys


def _save_figures(outcome: Outcome, folder: Path, fingerprint: str) -> None:
    variant = outcome.row.variant
    row_folder = folder / "figures" / f"{safe_name(f'{variant.pipeline} {variant.name}')}-{fingerprint[:8]}"
    for path, png in (figures(outcome, private=False) | figures(outcome, private=True)).items():
        write_whole(row_folder / path, png)
