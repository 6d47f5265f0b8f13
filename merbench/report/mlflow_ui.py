"""Starts MLflow's server for the stored runs, and links to the views that are of use."""

import http.client
import json
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from merbench.core.data.errors import InputError, describe
from merbench.core.data.storage import writing
from merbench.core.results import tracking
from merbench.core.results.files import IDENTITY, Results, load
from merbench.report import tethered

HOST = "127.0.0.1"
DEFAULT_PORT = 5000
MAX_COMPARED = 20
START_SECONDS = 180
VIEW = "merbench"


def views(out: Path) -> dict[str, dict[str, str]]:
    """For each experiment in `out`, links that are relative to the server's address."""
    folders = sorted(file.parent for file in out.glob("*/run.json"))
    if not folders:
        raise InputError(f"there are no results in {out}. Run an experiment first, or give its --out.")
    stored, links = {folder.name: load(folder) for folder in folders}, {}
    try:
        client = tracking.connect(out)
        for name, results in stored.items():
            if experiment := client.get_experiment_by_name(name):
                number = experiment.experiment_id
                tag, view = f"mlflow.sharedViewState.{VIEW}", _table_view(results)
                # Any write to the database makes the next rerun ask MLflow again, which is slow.
                if experiment.tags.get(tag) != view:
                    client.set_experiment_tag(number, tag, view)
                links[name] = _links(results, number, tracking.finished_runs(client, number))
    except Exception as error:
        uri = tracking.tracking_uri(out)
        message = tracking.without_password(f"MLflow at {uri} does not answer: {describe(error)}", uri)
        raise InputError(message[:500]) from None
    if not links:
        raise InputError(f"MLflow has none of the results in {out}. Run an experiment again to send them.")
    return links


@contextmanager
def serving(
    out: Path, port: int | None, starting: Callable[[], None]
) -> Iterator[tuple[str, Callable[[], int] | None]]:
    """Yields the server's address and, unless it is somebody else's server, a function that waits for its end."""
    uri = tracking.tracking_uri(out)
    if uri.startswith("http"):
        yield tracking.without_password(uri, uri).rstrip("/"), None
        return
    port = _free_port(port)
    starting()
    # One worker and no job runner start in a quarter of the time, and take a sixth of the memory.
    command = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts"]
    command += ["--default-artifact-root", (out / "mlflow-artifacts").as_uri()]
    command += ["--host", HOST, "--port", str(port), "--workers", "1"]
    environment = tracking.ENVIRONMENT | dict(os.environ) | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    # Every user of the machine can read a command line, and the URI may hold a password.
    environment["MLFLOW_BACKEND_STORE_URI"] = uri
    log = out / ".mlflow-server.log"
    with writing(log), log.open("wb") as stream:
        server = tethered.start(command, environment, stream)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise InputError(f"MLflow's server did not start. Its output is in {log}.")
            time.sleep(0.2)
        yield f"http://{HOST}:{port}", server.wait
    finally:
        tethered.stop(server)


def _table_view(results: Results) -> str:
    """MLflow takes a table's columns from a shared view alone, and without one shows no score."""
    scores = [
        name
        for name in (*results.run["columns"], *(f"{results.target.ranks_by}_{end}" for end in ("low", "high")))
        if name in results.leaderboard
    ]
    columns = [*(f"metrics.`{name}`" for name in scores), "params.`variant`", "tags.`selection`"]
    score, better = next(iter(results.run["columns"].items()))
    return json.dumps({"orderByKey": f"metrics.`{score}`", "orderByAsc": better == "low", "selectedColumns": columns})


def _links(results: Results, experiment_id: str, runs: dict[str, str]) -> dict[str, str]:
    fingerprints = {tuple(row[key] for key in IDENTITY): row["fingerprint"] for row in results.run["rows"]}
    ranked = (fingerprints.get(tuple(row)) for row in results.leaderboard[IDENTITY].to_numpy())
    best = [runs[fingerprint] for fingerprint in ranked if fingerprint in runs][:MAX_COMPARED]
    table = f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    links = {
        "Runs": f"{table}&viewStateShareKey={VIEW}",
        "Charts": f"{table}&compareRunsMode=CHART",
    }
    if best:
        compared, experiments = (quote(json.dumps(ids, separators=(",", ":"))) for ids in (best, [experiment_id]))
        links["Compare"] = f"/#/compare-runs?runs={compared}&experiments={experiments}"
    return links


def _free_port(wanted: int | None) -> int:
    for port in (wanted,) if wanted else (DEFAULT_PORT, 0):
        with suppress(OSError), socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise InputError(f"--port {wanted} is in use. Choose another, or leave it out.")


def _answers(port: int) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False
