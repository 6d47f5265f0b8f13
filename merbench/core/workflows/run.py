"""One experiment, from its file to its results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from merbench.core.evaluation.outcomes import Outcome
from merbench.core.evaluation.rows import Evaluation
from merbench.core.experiment.checking import study_of
from merbench.core.experiment.clip_lengths import long_clip_notes
from merbench.core.experiment.reading import Experiment
from merbench.core.experiment.study import Study
from merbench.core.results import tracking
from merbench.core.results.files import Results
from merbench.core.results.folders import FileContent
from merbench.core.results.keeping import check_folder, keep, place_of
from merbench.core.results.outbox import Outbox
from merbench.core.results.pending_runs import distinct_keys, row_runs
from merbench.core.results.summary import row_folder, summarise
from merbench.core.targets.base import TrainedTarget
from merbench.core.workflows.event_files import event_files
from merbench.core.workflows.illustration import Illustrator, add_domain_pictures, add_flow_pictures
from merbench.core.workflows.kept import kept_files
from merbench.core.workflows.rerun import StoredRun
from merbench.core.workflows.session import Options, Session


def run(
    experiment: Experiment, options: Options, illustrator: Illustrator, earlier: StoredRun | None = None
) -> Results:
    """Run an experiment and store its results. If it repeats an `earlier` run, they say what differs."""
    resolver = options.resolver(experiment)
    session = Session(study := study_of(resolver, options.progress), resolver, options)
    folder = options.out / experiment.name
    check_folder(folder, place_of(experiment, folder))
    for problem in (*options.registry.problems, *long_clip_notes(study.samples)):
        options.progress.warn(problem)

    with session.scheduler() as scheduler:
        evaluation = Evaluation(scheduler)
        outcomes = evaluation.outcomes()
    add_flow_pictures(outcomes, session.planner, session.cache, illustrator)
    # Sets of labels are too many for a colour each.
    several = isinstance(study.target, TrainedTarget) and study.target.multilabel
    add_domain_pictures(outcomes, np.full(len(study.labels), "any label") if several else study.labels, illustrator)
    results = summarise(study, outcomes, scheduler.failures, folder, session.device)
    if earlier:
        results.run["repeats"] = {"of": str(earlier.file), "differences": earlier.differences(results)}
    kept = kept_files(session, evaluation.selection, outcomes) | event_files(session, evaluation.selection, outcomes)
    return publish(study, options, outcomes, results, illustrator, kept)


def publish(
    study: Study,
    options: Options,
    outcomes: Sequence[Outcome],
    results: Results,
    illustrator: Illustrator,
    kept: Mapping[str, FileContent],
) -> Results:
    """Write the result files with their report, and mirror them into MLflow."""
    report = ""
    try:
        report = illustrator.report(results) if outcomes else ""
    finally:  # No fault in a page may cost the results.
        pictures = _figure_files(outcomes, results)
        # Into the outbox first: from there a row reaches MLflow even if a later run replaces the result files.
        for pending in row_runs(results, report, pictures) if outcomes else ():
            Outbox(options.out).add(pending)
        results = keep(results, report, {**kept, **pictures}, options.progress)
    tracking.mirror(options.out, illustrator, options.progress, results.run["name"])
    return results


def _figure_files(outcomes: Sequence[Outcome], results: Results) -> dict[str, bytes]:
    """Give the stages' pictures by their paths, and note in ``run.json`` which of them can't show a face."""
    files: dict[str, bytes] = {}
    for outcome, row in zip(outcomes, results.run["rows"], strict=True):
        folder = f"figures/{row_folder(outcome.row)}-{row['fingerprint'][:8]}"
        shared, private = _figures(outcome, folder, private=False), _figures(outcome, folder, private=True)
        row["shared_figures"] = [path for path in shared if path not in private]
        files |= shared | private
    return files


def _figures(outcome: Outcome, folder: str, *, private: bool) -> dict[str, bytes]:
    found = {
        (name, place): png
        for place, records in outcome.reports.items()
        for name, png in (records.private_figures if private else records.figures).items()
    }
    return {f"{folder}/{path}.png": png for path, png in distinct_keys(found, "/").items()}
