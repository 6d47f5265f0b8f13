"""Trains one pipeline on all of an experiment's clips."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from merbench import __version__
from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.cache.store import Cache
from merbench.core.data.clips import Array
from merbench.core.data.devices import resolve_device
from merbench.core.data.errors import InputError, located, suggest
from merbench.core.data.model_files import SavedModel
from merbench.core.data.progress import Progress
from merbench.core.engine.backends.dispatch import Executor, Setup
from merbench.core.engine.clip_work import ClipWork
from merbench.core.engine.fold_work import FoldWork
from merbench.core.engine.jobs import one_thread
from merbench.core.engine.model_code import fingerprint
from merbench.core.engine.planner import Planner
from merbench.core.engine.scheduler import Scheduler
from merbench.core.engine.workspace import Workspace
from merbench.core.evaluation.provenance import Provenance
from merbench.core.evaluation.rows import known_jobs
from merbench.core.evaluation.selection import choose
from merbench.core.experiment import grids
from merbench.core.experiment.lineage import LEARNING_KINDS, Lineage, starting_weights
from merbench.core.experiment.pipeline import Pipeline
from merbench.core.experiment.schema import Experiment
from merbench.core.experiment.selection_rules import is_oracle
from merbench.core.experiment.study import prepare
from merbench.core.experiment.variants import Resolver
from merbench.core.methods.registry import Registry
from merbench.core.methods.seeds import global_generators_kept
from merbench.core.methods.stage import Stage


def one_row(experiment: Experiment, pipeline: str | None, variant: str | None) -> Experiment:
    """The experiment with that pipeline alone, at that point of its sweep, and its first seed."""
    name = _chosen("pipeline", pipeline, list(experiment.pipelines))
    table = experiment.pipelines[name]
    if grids.size(table.sweep) > grids.MAX_ROWS:
        raise InputError(f"pipelines.{name}.sweep is past the limit of {grids.MAX_ROWS:,} rows")
    points = {grids.name_of(point) or "default": point for point in grids.points(table.sweep)}
    point = points[_chosen("variant", variant, list(points))]
    if is_oracle(table.select):
        raise InputError(f'pipelines.{name}.select: a model has no test labels to pick by. Use "nested".')
    table = replace(table, sweep={key: [value] for key, value in point.items()})
    return replace(experiment, pipelines={name: table}, seeds=experiment.seeds[:1])


def fit(
    experiment: Experiment, registry: Registry, out: Path, jobs: int, device: str, progress: Progress
) -> SavedModel:
    """`experiment` has one row."""
    cache = Cache.open(out / "cache")
    prints = Fingerprinter(cache)
    resolver = Resolver(experiment, registry, prints)
    (variant,) = resolver.variants()
    if variant.broken:
        raise variant.broken
    with located(f"{experiment.source}: pipelines.{variant.pipeline}"):
        for pipeline in variant.grid.values():
            _check_savable(pipeline)
    study = prepare(experiment, registry, prints, progress, whole=True)
    hardware, (row,), (seed,) = resolve_device(device, used=study.uses_device), study.rows, experiment.seeds
    planner, grid, (split,) = Planner(study, hardware), row.variant.grid, row.task.splits
    with Executor(jobs, Setup(cache, hardware, registry.files, study.stages, experiment.timeout), progress) as executor:
        scheduler, point = Scheduler(planner, cache, executor, progress), next(iter(grid))
        if len(grid) > 1:
            scheduler.run_folds("Tuning", ((job, row) for job in known_jobs(planner, row)))
            scheduler.raise_failure()
            (point,) = choose(
                "nested", list(grid), [study.evidence(row, split)], study.labels,
                lambda name, inner: scheduler.fold(planner.fold_job(grid[name], inner, seed)).arrays["predictions"],
            )  # fmt: skip
        # The fold's machinery wants a row to answer for. Its answer is thrown away.
        job = replace(planner.fold_job(grid[point], replace(split, test=np.arange(1)), seed), pairwise=None)
        scheduler.run_clips((plan, row) for plan in planner.inputs(job))
        scheduler.raise_failure()
    states: dict[str, dict[str, Array]] = {}
    workspace = Workspace(cache, hardware)
    with progress.phase("Training", 1) as advance, one_thread(), global_generators_kept():
        records = FoldWork(job, workspace, states).finish()
        start = planner.start(0)
        size = ClipWork(workspace).result(start).value.frames[0].shape[:2] if study.samples[0].form == "clip" else None
        advance()
    lineage = Lineage.of_samples(study.samples, study.copies.marks)
    learners = {stage.name for stage in grid[point].stages() if stage.kind in LEARNING_KINDS}
    opened = Provenance.of(records.used, cache, learners).weights
    for earlier in (starting_weights(grid[point].stages()) | opened).values():
        lineage |= earlier
    pipeline = replace(grid[point], augmenter=None)
    if size and pipeline.needs_apex and not pipeline.spotter:
        pipeline = replace(pipeline, spotter=resolver.default("spotter"))
    header = {
        "merbench": __version__,
        "experiment": experiment.name,
        "pipeline": variant.pipeline,
        "tuned": point,
        "classes": list(job.training.classes),
        "clips": len(study.samples),
        "synthetic": study.synthetic,
        "form": study.samples[0].form,
        "frame_size": size,
        "feature_shape": job.features.array(workspace).shape[1:],
        "derive_strain": grid[point].augmenter is not None,
        "seed": seed,
        "trained_on": lineage.describe(),
        "stages": {
            slot: [_described(stage, cache) for stage in stages]
            for slot, stages in pipeline.slots()
            if slot != "fallback_spotter"
        },
    }
    return SavedModel(header, states)


def _chosen(what: str, name: str | None, names: list[str]) -> str:
    if name is None and len(names) == 1:
        return names[0]
    if name is None or name not in names:
        raise InputError(
            f"--{what}: "
            + (f'no {what} "{name}". ' if name else "name the one to train. ")
            + suggest(name or "", names)
        )
    return name


def _check_savable(pipeline: Pipeline) -> None:
    if pipeline.transductive:
        raise InputError("a transductive adapter needs all the test clips at once, so it can't be saved")
    if pipeline.classifier is None:
        raise InputError("a model needs a classifier")
    learners = [pipeline.features] if pipeline.features and pipeline.features.traits.learns else []
    for stage in (*learners, *pipeline.adapter, pipeline.classifier):
        answer = "predict_scores" if stage.kind == "classifier" else "transform"
        if missing := [f"{call}()" for call in ("state", "load_state", answer) if not hasattr(stage.target, call)]:
            raise InputError(f"{stage.title} can't be saved, since it has no {' or '.join(missing)}")


def _described(stage: Stage, cache: Cache) -> dict[str, Any]:
    """With every parameter, so that a later change of a default leaves the model alone."""
    settings = {k: v for k, v in stage.settings.items() if k not in getattr(stage.target, "training_only", ())}
    return {
        "use": stage.name,
        "provider": stage.provider.name,
        "version": stage.provider.version,
        "settings": settings,
        "fingerprint": fingerprint(stage, cache.began_ns),
    }
