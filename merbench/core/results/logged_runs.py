"""Reads and writes the runs of one of MLflow's experiments."""

import base64
import colorsys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from merbench.core.results.mlflow_client import all_pages, is_embedded, tracking_uri
from merbench.core.results.outbox import PendingRun
from merbench.core.results.pending_runs import marked
from merbench.core.results.relocation import ARTIFACTS

FINGERPRINT_TAG = "merbench.fingerprint"
_MAX_NAME = 250
_MAX_VALUE = 6000


@dataclass
class LoggedRun:
    """One of merbench's runs, as MLflow has it. `metrics` has the last value of each key."""

    id: str
    name: str
    start_time: int
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]
    complete: bool

    @property
    def fingerprint(self) -> str:
        """That of its row."""
        return self.tags[FINGERPRINT_TAG]


class LoggedExperiment:
    """One of MLflow's experiments. It is made when the first run is added.

    Parameters
    ----------
    client : MlflowClient
    out : Path
        The ``--out`` folder.
    name : str

    Attributes
    ----------
    id : str
        Empty while the experiment is missing or deleted.
    runs : list of LoggedRun
        Those that aren't deleted.
    """

    def __init__(self, client: Any, out: Path, name: str) -> None:
        self._client, self._out, self._name = client, out, name
        self._read()

    def lacks(self, fingerprint: str) -> bool:
        """Whether that row has no complete run, though the user has deleted neither its run nor the experiment."""
        if run := self._by_fingerprint.get(fingerprint):
            return not run.complete
        return fingerprint not in self._deleted and bool(self.id or self._found is None)

    def has(self, fingerprint: str) -> bool:
        """Whether that row has a complete run. A deleted experiment is restored first."""
        if self._found is not None and not self.id:
            self._client.restore_experiment(self._found.experiment_id)
            self._read()
        return fingerprint in self._by_fingerprint and self._by_fingerprint[fingerprint].complete

    def add(self, pending: PendingRun, pictures: Mapping[str, bytes]) -> None:
        """Log the `pending` run, with more `pictures` by file name. A run that was cut short is completed."""
        from mlflow.entities import Metric, Param, RunTag

        run = self._by_fingerprint.get(pending.fingerprint) or self._create_run(pending)
        params = {key: value[:_MAX_VALUE] for key, value in pending.params.items() if key not in run.params}
        tags = {key: value[:_MAX_VALUE] for key, value in pending.tags.items() if key not in run.tags}
        self._client.log_batch(
            run.id,
            metrics=[Metric(key, value, run.start_time, step) for key, value, step in pending.metrics],
            params=[Param(key, value) for key, value in params.items()],
            tags=[RunTag(key, value) for key, value in tags.items()],
            synchronous=True,
        )
        run.params |= params
        run.tags |= tags
        run.metrics |= {key: value for key, value, _ in pending.metrics}
        texts = {"predictions.csv": pending.predictions, "report.html": pending.report}
        files = {name: text.encode() for name, text in texts.items() if text} | dict(pictures)
        files |= {f"figures/{path}": base64.b64decode(png) for path, png in pending.figures.items()}
        if files:
            with tempfile.TemporaryDirectory() as folder:
                for path, content in files.items():
                    Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
                    Path(folder, path).write_bytes(content)
                self._client.log_artifacts(run.id, folder)
        self._client.set_terminated(run.id, end_time=int(time.time() * 1000))
        run.complete = True

    def update(self, run: LoggedRun, tags: Mapping[str, str]) -> None:
        """Give a `run` those `tags`, and the mark † if its name should have it. Nothing is written needlessly."""
        for key, value in tags.items():
            if run.tags.get(key) != value:
                self._client.set_tag(run.id, key, value)
                run.tags[key] = value
        if (name := marked(run.name, run.tags.get("selection", ""))) != run.name:
            self._client.update_run(run.id, name=name[:_MAX_NAME])
            run.name = name[:_MAX_NAME]

    def set_tags(self, tags: Mapping[str, str]) -> None:
        """Give the experiment those `tags`. Nothing is written needlessly."""
        for key, value in tags.items():
            if self._found.tags.get(key) != value:
                self._client.set_experiment_tag(self.id, key, value)

    def _read(self) -> None:
        from mlflow.entities import ViewType

        self._found = self._client.get_experiment_by_name(self._name)
        self.id = str(self._found.experiment_id) if self._found and self._found.lifecycle_stage == "active" else ""
        found = all_pages(self._client.search_runs, [self.id], "", ViewType.ALL) if self.id else ()
        own = [run for run in found if FINGERPRINT_TAG in run.data.tags]
        self._deleted = {run.data.tags[FINGERPRINT_TAG] for run in own if run.info.lifecycle_stage == "deleted"}
        self.runs = [self._logged(run) for run in own if run.info.lifecycle_stage != "deleted"]
        self._by_fingerprint = {run.fingerprint: run for run in sorted(self.runs, key=lambda run: run.complete)}

    def _logged(self, run: Any) -> LoggedRun:
        info, data = run.info, run.data
        # Someone may have copied mlflow.db without its artifacts. Only the run of a row has any.
        files = self._out / ARTIFACTS / info.run_id / "artifacts"
        lost = "pipeline" in data.params and info.artifact_uri == files.as_uri() and not files.exists()
        complete = info.status == "FINISHED" and not (lost and is_embedded(self._out))
        return LoggedRun(info.run_id, info.run_name, info.start_time, data.tags, data.params, data.metrics, complete)

    def _create_run(self, pending: PendingRun) -> LoggedRun:
        if not self.id:
            # A server stores artifacts where it sees fit. A database would put them under the working directory.
            has_server = tracking_uri(self._out).startswith(("http", "databricks"))
            location = None if has_server else (self._out / ARTIFACTS).as_uri()
            self._client.create_experiment(self._name, location, {"mlflow.experimentKind": "custom_model_development"})
            self._read()
        name = marked(pending.name, pending.tags["selection"])[:_MAX_NAME]
        tags = {FINGERPRINT_TAG: pending.fingerprint, "mlflow.runColor": _colour(len(self.runs))}
        run = self._logged(self._client.create_run(self.id, tags=tags, run_name=name))
        self.runs.append(run)
        self._by_fingerprint[run.fingerprint] = run
        return run


def _colour(number: int) -> str:
    """Only its colour tells which run a bar is, and MLflow's own choice often gives two runs the same."""
    # Steps of the golden angle keep any few hues far apart.
    parts = colorsys.hls_to_rgb((0.6 + 0.382 * number) % 1, (0.45, 0.62, 0.33)[number % 3], 0.65)
    return "#" + "".join(f"{round(255 * part):02x}" for part in parts)
