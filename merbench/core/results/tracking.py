"""Mirrors an ``--out`` folder into MLflow, and asks MLflow only when something has changed."""

from pathlib import Path
from typing import Any

from merbench.core.data.errors import count, describe
from merbench.core.data.progress import Progress
from merbench.core.data.storage import locked
from merbench.core.results.mlflow_client import all_pages, connect, is_embedded, tracking_uri, without_password
from merbench.core.results.outbox import Outbox
from merbench.core.results.pending_runs import methods_experiment
from merbench.core.results.receipts import Mirrored, Receipts
from merbench.core.results.refusals import Refusals
from merbench.core.results.stored_experiments import signature, stored_experiments
from merbench.core.results.uploader import Illustrator, Uploader, views_key


def mirror(out: Path, illustrator: Illustrator, progress: Progress, just_run: str) -> None:
    """Call `synchronise` after the experiment named `just_run`, and turn any error into a warning."""
    try:
        synchronise(out, illustrator, progress, just_run)
    except Exception as error:  # The results are on disk, and no fault of MLflow's may fail the run.
        uri, waiting = tracking_uri(out), len(list(Outbox(out).folder.glob("*.json")))
        problem = "is not up to date. The next run with this --out tries again."
        if waiting:
            problem = (
                f"did not take {count(waiting, 'row')}. They are kept, and the next run with this --out sends them."
            )
        progress.warn(
            f"MLflow at {without_password(uri, uri)} {problem} {without_password(describe(error), uri)[:400]}"
        )


def synchronise(
    out: Path, illustrator: Illustrator, progress: Progress, just_run: str | None = None
) -> dict[str, dict[str, str]]:
    """Empty the outbox into MLflow, add what it lacks of the result folders, and store the views.

    Parameters
    ----------
    out : Path
        The ``--out`` folder.
    illustrator : Illustrator
    progress : Progress
        It is told of each row that MLflow refuses, and of each damaged folder.
    just_run : str, optional
        The name of the experiment that has just been run. Without one, everything is checked and tried afresh.

    Returns
    -------
    dict
        For each experiment, its links by title. They are relative to the server's address.
    """
    with locked(out / ".mlflow.lock"):
        refusals = Refusals(out, afresh=just_run is None)
        try:
            return _synchronise(out, illustrator, progress, refusals, just_run)
        finally:
            refusals.save()
            for warning in (warnings := refusals.warnings()):
                progress.warn(warning)
            if warnings:
                progress.warn("The result files are not affected. merbench ui tries again, and names what is left.")


def _synchronise(
    out: Path, illustrator: Illustrator, progress: Progress, refusals: Refusals, just_run: str | None
) -> dict[str, dict[str, str]]:
    outbox, receipts, embedded = Outbox(out), Receipts(out), is_embedded(out)
    # A server may have changed at any time.
    known = receipts.read() if embedded and just_run else Mirrored()
    outbox.discard(known.runs)
    waiting = [path for path in outbox.waiting() if refusals.is_due(path.stem)]
    stored, damaged = stored_experiments(out)
    signatures = {name: signature(folders) for name, folders in stored.items()}
    if embedded or just_run is None:
        changed = [
            name
            for name, folders in stored.items()
            if signatures[name] != known.signatures.get(name)
            or refusals.any_due([views_key(name), *(key for own in folders for key in own.rows | own.methods)])
        ]
        for label, reason in damaged.items():
            refusals.add(f"folder {label}", f"the folder {out / label}", reason)
    else:  # Whoever runs one experiment doesn't expect all the others to go to a server.
        changed = [just_run] if just_run in stored else []
    if not (waiting or changed):
        return known.links

    receipts.clear()
    uploader = Uploader(client := connect(out), out, stored, illustrator, refusals, progress)
    uploader.send(waiting)
    names = [*changed, *uploader.experiments]
    if embedded and not known.signatures:  # Also those whose folders are gone may have names without their mark.
        names += [experiment.name for experiment in all_pages(client.search_experiments)]
    for name in dict.fromkeys(name.removesuffix(methods_experiment("")) for name in names):
        known.links[name] = uploader.bring_up_to_date(name, just_run=name == just_run)
    known.links = {name: known.links[name] for name in stored if known.links.get(name)}
    known.signatures = signatures
    for experiment in uploader.experiments.values():
        known.runs |= {run.fingerprint: run.id for run in experiment.runs if run.complete}
    # Someone may delete a run in the UI at any time. Before this line MLflow reports it, and after it the state does.
    state = receipts.database_state()
    deleted = _deleted_runs(client) if embedded else set()
    known.runs = {fingerprint: run for fingerprint, run in known.runs.items() if run not in deleted}
    receipts.write(known, state)
    return known.links


def _deleted_runs(client: Any) -> set[str]:
    from mlflow.entities import ViewType

    ids = [experiment.experiment_id for experiment in all_pages(client.search_experiments, ViewType.ALL)]
    return {run.info.run_id for run in all_pages(client.search_runs, ids, "", ViewType.DELETED_ONLY)}
