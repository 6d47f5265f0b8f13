"""Writes what a pipeline makes of each clip, in files that the datasets ``manifest`` and ``feature-table`` read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from merbench.core.data.errors import InputError, located, some, suggest
from merbench.core.engine.clip_jobs import ClipWork
from merbench.core.engine.graph import apex_of, clip_of, features_of, flow_of
from merbench.core.engine.jobs import one_thread
from merbench.core.engine.nodes.per_clip import ClipNode
from merbench.core.engine.workspace import Workspace
from merbench.core.experiment.checking import study_of
from merbench.core.experiment.pipeline import Input
from merbench.core.experiment.reading import Experiment
from merbench.core.methods.seeds import global_generators_kept
from merbench.core.results.files import to_csv
from merbench.core.targets.known import target_of_protocol
from merbench.core.workflows.choosing import chosen, without_classifier
from merbench.core.workflows.export_files import FEATURES, TABLE, ClipFiles, appearing, names_of, write_features
from merbench.core.workflows.session import Options, Session

STAGES = ("apex", "frames", "flow", "features")
# A place with one of these endings is the one file that is wanted, and no folder.
_SINGLE_FILES = {"apex": (".csv",), "features": (".npz", ".csv")}


@dataclass(frozen=True)
class Exported:
    """What `merbench.export` returns.

    Attributes
    ----------
    table : Path
        The file that lists the clips.
    clips : int
        The number of clips that were written.
    dataset : dict or None
        A dataset's table that reads the files back. A bare table of apexes is for a database's option ``apexes``.
    """

    table: Path
    clips: int
    dataset: dict[str, Any] | None


def export(
    experiment: Experiment, stage: str, to: Path, choices: tuple[str | None, str | None, str | None], options: Options
) -> Exported:
    """`choices` name the pipeline, its variant and its input. Nothing that is at `to` is replaced."""
    if stage not in STAGES:
        raise InputError(f'--stage: no stage "{stage}". {suggest(stage, STAGES)}')
    single = to.suffix.lower() in _SINGLE_FILES.get(stage, ())
    if to.exists() and (single or not to.is_dir() or any(to.iterdir())):
        raise InputError(f"--to: {to} is there already. Name a new place, or remove that.")
    resolver = options.resolver(replace(without_classifier(experiment, *choices[:2]), seeds=experiment.seeds[:1]))
    if target_of_protocol(resolver.protocol.traits).on_videos:
        raise InputError("protocol: it takes long videos, and export writes clips. Remove it to export their events.")
    study = study_of(resolver, options.progress, whole=True, until="features" if stage == "features" else "clips")
    session, (row,) = Session(study, resolver, options), study.rows
    if row.variant.broken:
        raise row.variant.broken
    inputs = {part.key: part for part in next(row.variant.pipelines()).inputs}
    part = inputs[chosen("input", choices[2], inputs)]
    samples = [sample for sample in study.views[part.view].samples if sample.role == "test"]
    if len({sample.subject is None for sample in samples}) > 1:
        raise InputError("only some datasets have subjects, and one table can't hold both sorts. Export them apart.")
    if extra := sorted({sample.domain for sample in study.samples if sample.role != "test"}):
        options.progress.warn(f"{some(extra)} is only trained on, and is left out. Export it on its own.")
    with located(f"--stage {stage}"):
        node, costly = _nodes(stage, part, samples[0].form, session)
    with session.scheduler() as scheduler:
        scheduler.run_clips((session.planner.clip_plan(own, part.view, experiment.seeds[0]), row) for own in costly)
        scheduler.raise_failure()
    with appearing(to, single=single) as draft:
        values = _values(session, node, part.view, len(samples))
        table = pd.DataFrame(names_of(samples))
        if stage == "features":
            write_features(draft, table, values, single=single)
        else:
            files = ClipFiles(None if single else draft, key_frames=stage == "apex")
            table = table.join(pd.DataFrame(map(files.write, samples, values)))
            (draft if single else draft / TABLE).write_bytes(to_csv(table).encode())
            if files.masked:
                options.progress.warn("the files can't hold the clips' masks, so features made from them will differ")
    listing = to if single else to / TABLE
    dataset: dict[str, Any]
    if stage == "features":
        dataset = {"use": "feature-table", "path": str(to if single else to / FEATURES)}
    elif single or samples[0].subject is None:  # A manifest needs files and subjects.
        return Exported(listing, len(samples), None)
    else:
        dataset = {"use": "manifest", "path": str(listing)}
    if samples[0].units:
        dataset |= {"labels": "action-units", "units": list(samples[0].units)}
    groups = {sample.people for sample in samples}
    return Exported(
        listing, len(samples), dataset | ({"people": min(groups)} if len(groups) == 1 and all(groups) else {})
    )


def _nodes(stage: str, part: Input, form: str, session: Session) -> tuple[ClipNode, list[ClipNode]]:
    """The node to write, and those that the workers compute first."""
    if stage == "features":
        return (node := features_of(part)), [node]
    if form == "features" or (form == "flow" and stage != "flow"):
        raise InputError(f"the data holds {form}, and no frames")
    if stage == "flow" and form == "clip" and not part.flow:
        raise InputError("the pipeline estimates none. Add a `flow` to it.")
    # An apex and one flow are written also for an extractor that needs neither.
    spotter = part.fallback_spotter or session.resolver.default("spotter")
    part = replace(part, features=None, span=part.span if stage == "flow" else None, fallback_spotter=spotter)
    return ((node := flow_of(part)), [node]) if stage == "flow" else (clip_of(part), [apex_of(part)])


def _values(session: Session, node: ClipNode, view: str, clips: int) -> Iterator[Any]:
    workspace = Workspace(session.cache, session.device)
    jobs = session.planner.clip_plan(node, view, session.study.experiment.seeds[0]).jobs[:clips]
    try:
        with session.options.progress.phase("Writing", clips) as advance, one_thread(), global_generators_kept():
            for job in jobs:
                with located(job.clip.name):
                    yield ClipWork(workspace).value(job)
                advance()
    finally:
        workspace.watcher.release()
