"""One experiment, from its file to its results."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.cache.store import Cache
from merbench.core.data.devices import resolve_device
from merbench.core.data.progress import Progress
from merbench.core.data.storage import safe_name
from merbench.core.engine.backends.dask import DaskWorkers
from merbench.core.engine.backends.dispatch import Executor, Setup
from merbench.core.engine.planner import Planner
from merbench.core.engine.scheduler import Scheduler
from merbench.core.evaluation.rows import Evaluation, Outcome
from merbench.core.experiment.clip_lengths import long_clip_notes
from merbench.core.experiment.schema import Experiment
from merbench.core.experiment.study import Study, prepare
from merbench.core.methods.registry import Registry
from merbench.core.results import tracking
from merbench.core.results.files import IDENTITY, Results
from merbench.core.results.keeping import check_folder, keep, place_of
from merbench.core.results.outbox import Outbox, PendingRun, figures
from merbench.core.results.summary import summarise
from merbench.core.workflows.illustration import Illustrator, add_domain_pictures, add_flow_pictures
from merbench.core.workflows.recompute import methods_named

# Each of MLflow's runs holds its own copy of the report.
ROWS_WITH_REPORT = 50


def run(
    experiment: Experiment,
    registry: Registry,
    out: Path,
    jobs: int,
    device: str,
    cluster: str | None,
    recompute: Iterable[str],
    progress: Progress,
    illustrator: Illustrator,
) -> Results:
    cache = Cache.open(out / "cache")
    study = prepare(experiment, registry, Fingerprinter(cache), progress)
    cache = cache.renew(methods_named(recompute, study))
    hardware = resolve_device(device, used=study.uses_device)
    folder = out / experiment.name
    check_folder(folder, place_of(experiment, folder))
    for problem in (*registry.problems, *long_clip_notes(study.samples)):
        progress.warn(problem)

    planner = Planner(study, hardware)
    place = None if cluster == "none" else cluster or experiment.cluster
    setup = Setup(cache, hardware, registry.files, study.stages, experiment.timeout)
    with Executor(jobs, setup, progress, DaskWorkers(place, setup, progress) if place else None) as executor:
        scheduler = Scheduler(planner, cache, executor, progress)
        outcomes = Evaluation(planner, scheduler).outcomes()
    add_flow_pictures(outcomes, planner, cache, illustrator)
    add_domain_pictures(outcomes, study.labels, illustrator)
    results = summarise(study, outcomes, scheduler.failures, folder, hardware)
    report = ""
    try:
        report = illustrator.report(results) if outcomes else ""
    finally:  # No fault in a page may cost the results.
        results = _store(study, outcomes, results, report, out, progress)
    tracking.mirror(out, illustrator.row, progress)
    return results


def _store(
    study: Study, outcomes: list[Outcome], results: Results, report: str, out: Path, progress: Progress
) -> Results:
    best = set(
        results.leaderboard.sort_values("rank")[IDENTITY].head(ROWS_WITH_REPORT).itertuples(index=False, name=None)
    )
    pictures = {}
    # Into the outbox first: from there a row reaches MLflow even if a later run replaces the result files.
    for outcome, row in zip(outcomes, results.run["rows"], strict=True):
        Outbox(out).add(
            PendingRun.of(study, outcome, row["fingerprint"], report * (tuple(outcome.row.identity.values()) in best))
        )
        variant = outcome.row.variant
        folder = f"figures/{safe_name(f'{variant.pipeline} {variant.name}')}-{row['fingerprint'][:8]}"
        for path, png in (figures(outcome, private=False) | figures(outcome, private=True)).items():
            pictures[f"{folder}/{path}"] = png
    return keep(results, report, pictures, progress)
