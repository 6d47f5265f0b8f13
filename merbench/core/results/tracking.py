"""Mirrors finished rows into MLflow: the embedded SQLite database, or the server at ``MLFLOW_TRACKING_URI``."""

from __future__ import annotations

import base64
import logging
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from merbench.core.data.errors import count, describe
from merbench.core.data.progress import Progress
from merbench.core.data.storage import locked
from merbench.core.results.outbox import Outbox, PendingRun
from merbench.core.results.receipts import Receipts

FINGERPRINT_TAG = "merbench.fingerprint"
ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # The outbox retries at the next run, so a server that is down need not hold this one up for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
_MAX_VALUE = 6000

RowPictures = Callable[[PendingRun], dict[str, bytes]]


def tracking_uri(out: Path) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or _sqlite_uri(out / "mlflow.db")


def without_password(text: str, uri: str) -> str:
    """Take the tracking URI's secrets out of any text, such as that URI itself or an error that quotes it."""
    scheme, _, rest = uri.partition("://")
    # Not by a URL parser, since a password with / or # in it is the likeliest cause of the error.
    login = "" if scheme == "sqlite" else rest.rpartition("@")[0]
    secrets = [login.partition(":")[2], *re.findall(r"(?i)(?:password|passwd|pwd|token|secret)(?:=|%3D)([^&;]+)", rest)]
    text = text.replace(f"{login}@", "") if login else text
    forms = {form for secret in secrets if secret for form in (secret, unquote(secret), quote(secret, safe=""))}
    parts = {part for form in forms for part in re.split(r"[/?#@]", form) if len(part) > 2}
    for form in sorted(forms | parts, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", "***", text)
    return text


def connect(out: Path) -> Any:
    """An ``MlflowClient``."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.ERROR)
    uri = tracking_uri(out)
    if uri == _sqlite_uri(out / "mlflow.db") and not (out / "mlflow.db").exists():
        _create_database(out)
    return MlflowClient(uri)


def finished_runs(client: Any, experiment_id: str) -> dict[str, str]:
    """Run ids by fingerprint."""
    return {key: run.run_id for key, run in _runs(client, experiment_id).items() if run.status == "FINISHED"}


def mirror(out: Path, illustrate: RowPictures, progress: Progress) -> None:
    """Empty the outbox into MLflow. What can't be delivered stays there, with a warning."""
    outbox = Outbox(out)
    receipts = None if os.environ.get("MLFLOW_TRACKING_URI") else Receipts(out)
    with locked(out / ".mlflow.lock"):
        delivered = receipts.read() if receipts else {}
        outbox.discard(set(delivered))
        if not (waiting := outbox.waiting()):
            return
        try:
            with progress.phase("MLflow", len(waiting)) as advance:
                client = connect(out)
                uploader = _Uploader(client, out, illustrate)
                for path in waiting:
                    outbox.hand_over(path, uploader.deliver)
                    advance()
            if receipts:
                _record(receipts, delivered | uploader.finished, client)
        except Exception as error:  # The results are on disk, and no fault of MLflow's may fail the run.
            uri = tracking_uri(out)
            reason = without_password(describe(error), uri)
            progress.warn(
                f"MLflow at {without_password(uri, uri)} did not take {count(len(outbox.waiting()), 'row')}. "
                f"They are kept, and the next run with this --out sends them. {reason[:400]}"
            )


def _record(receipts: Receipts, runs: dict[str, str], client: Any) -> None:
    from mlflow.entities import ViewType

    # Someone may delete a run in the UI at any time. Before this line MLflow reports it, and after it the state does.
    state = receipts.database_state()
    experiments = _all_pages(client.search_experiments, ViewType.ALL)
    ids = [experiment.experiment_id for experiment in experiments]
    deleted = {run.info.run_id for run in _all_pages(client.search_runs, ids, "", ViewType.DELETED_ONLY)}
    receipts.write({fingerprint: run for fingerprint, run in runs.items() if run not in deleted}, state)


class _Uploader:
    """`finished` has the ids of the runs that it has found or made, by fingerprint."""

    def __init__(self, client: Any, out: Path, illustrate: RowPictures) -> None:
        self.finished: dict[str, str] = {}
        self._client = client
        self._out = out
        self._illustrate = illustrate
        self._experiments: dict[str, tuple[str, dict[str, Any]]] = {}

    def deliver(self, pending: PendingRun) -> None:
        from mlflow.entities import Metric, Param, RunTag

        if pending.experiment not in self._experiments:
            experiment_id = self._experiment_id(pending.experiment)
            self._experiments[pending.experiment] = experiment_id, _runs(self._client, experiment_id)
        experiment_id, runs = self._experiments[pending.experiment]
        run = runs.get(pending.fingerprint)
        if run is not None and run.status == "FINISHED":
            self.finished[pending.fingerprint] = run.run_id
            return
        # A run that was cut short is completed, so that it leaves no duplicate.
        logged = set() if run is None else set(self._client.get_run(run.run_id).data.params)
        if run is None:
            tags = {FINGERPRINT_TAG: pending.fingerprint}
            run = self._client.create_run(experiment_id, tags=tags, run_name=pending.name[:250]).info
        self._client.log_batch(
            run.run_id,
            metrics=[Metric(key, value, run.start_time, step) for key, value, step in pending.metrics],
            params=[Param(key, value[:_MAX_VALUE]) for key, value in pending.params.items() if key not in logged],
            tags=[RunTag(key, value[:_MAX_VALUE]) for key, value in pending.tags.items()],
            synchronous=True,
        )
        files = {"predictions.csv": pending.predictions.encode(), **self._illustrate(pending)}
        files |= {"report.html": pending.report.encode()} if pending.report else {}
        files |= {f"figures/{path}": base64.b64decode(png) for path, png in pending.figures.items()}
        with tempfile.TemporaryDirectory() as folder:
            for path, content in files.items():
                Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, path).write_bytes(content)
            self._client.log_artifacts(run.run_id, folder)
        self._client.set_terminated(run.run_id, end_time=int(time.time() * 1000))
        self.finished[pending.fingerprint] = run.run_id

    def _experiment_id(self, name: str) -> str:
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            # A server stores artifacts where it sees fit. A database would put them under the working directory.
            has_server = tracking_uri(self._out).startswith(("http", "databricks"))
            location = None if has_server else (self._out / "mlflow-artifacts").as_uri()
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return str(self._client.create_experiment(name, location, tags))
        if experiment.lifecycle_stage == "deleted":
            self._client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)


def _runs(client: Any, experiment_id: str) -> dict[str, Any]:
    runs = _all_pages(client.search_runs, [experiment_id])
    return {run.data.tags[FINGERPRINT_TAG]: run.info for run in runs if FINGERPRINT_TAG in run.data.tags}


def _all_pages(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    token = None
    while True:
        page = search(*arguments, max_results=1000, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _sqlite_uri(path: Path) -> str:
    return "sqlite:///" + path.as_posix().replace("%", quote("%")).replace("?", quote("?"))


def _create_database(out: Path) -> None:
    """Under a temporary name: a database whose creation is interrupted never opens again."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with tempfile.TemporaryDirectory(prefix=".mlflow-", dir=out) as folder:
        fresh = Path(folder, "mlflow.db")
        SqlAlchemyStore(_sqlite_uri(fresh), (out / "mlflow-artifacts").as_uri()).engine.dispose()
        fresh.rename(out / "mlflow.db")
