"""Starts MLflow's server for the stored runs, and links to the views that are of use."""

import http.client
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from merbench.core.cache.keys import digest
from merbench.core.data.errors import InputError, describe
from merbench.core.data.progress import Progress
from merbench.core.data.storage import writing
from merbench.core.results import tracking
from merbench.core.results.mlflow_client import ENVIRONMENT, tracking_uri, without_password
from merbench.core.results.receipts import Receipts, destination
from merbench.core.results.relocation import ARTIFACTS
from merbench.report import tethered

HOST = "127.0.0.1"
DEFAULT_PORT = 5000
START_SECONDS = 180


def views(out: Path, progress: Progress | None = None) -> dict[str, dict[str, str]]:
    """Bring MLflow up to date with an ``--out`` folder.

    Parameters
    ----------
    out : Path
    progress : Progress, optional
        It is told of damaged folders and refused rows.

    Returns
    -------
    dict
        For each experiment, its links by title. They are relative to the server's address.
    """
    from merbench.report.plots import Illustrator

    if not any(out.glob("*/run.json")):
        raise InputError(f"there are no results in {out}. Run an experiment first, or give its --out.")
    try:
        links = tracking.synchronise(out, Illustrator(), progress or Progress())
    except Exception as error:
        uri = tracking_uri(out)
        message = without_password(f"MLflow at {uri} does not answer: {describe(error)}", uri)
        raise InputError(message[:500]) from None
    if not links:
        raise InputError(f"MLflow has none of the results in {out}. Run an experiment again to send them.")
    return links


def live_links(out: Path, experiment: str) -> dict[str, str]:
    """Give the whole links, by title, of an `experiment` that has just been run in `out`, if a server shows it."""
    links = Receipts(out).read().links.get(experiment, {})
    address = links and (_others_address(out) or _own_address(out))
    return {title: f"{address}{link}" for title, link in links.items()} if address else {}


@contextmanager
def serving(
    out: Path, port: int | None, starting: Callable[[], None]
) -> Iterator[tuple[str, Callable[[], int] | None]]:
    """Yields the server's address and, unless it is somebody else's server, a function that waits for its end."""
    if address := _others_address(out):
        yield address, None
        return
    port = _free_port(port)
    starting()
    # One worker and no job runner start in a quarter of the time, and take a sixth of the memory.
    command = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts"]
    command += ["--default-artifact-root", (out / ARTIFACTS).as_uri()]
    command += ["--host", HOST, "--port", str(port), "--workers", "1"]
    environment = ENVIRONMENT | dict(os.environ) | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    # Every user of the machine can read a command line, and the URI may hold a password.
    environment["MLFLOW_BACKEND_STORE_URI"] = tracking_uri(out)
    log = out / ".mlflow-server.log"
    with writing(log), log.open("wb") as stream:
        server = tethered.start(command, environment, stream)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise InputError(f"MLflow's server did not start. Its output is in {log}.")
            time.sleep(0.2)
        with ExitStack() as stack:
            # The system frees a lock when its process dies, so a record that is left behind misleads no one.
            with suppress(OSError, NotImplementedError):
                record = out / f"{_record_prefix(out)}{port}"
                stack.callback(record.unlink, missing_ok=True)
                stack.enter_context(FileLock(record, timeout=5))
            yield f"http://{HOST}:{port}", server.wait
    finally:
        tethered.stop(server)


def _others_address(out: Path) -> str:
    """The address of the server at MLFLOW_TRACKING_URI, without a login. It is empty if that is no server."""
    scheme, _, rest = tracking_uri(out).partition("://")
    place = rest.rpartition("@")[2].partition("?")[0].rstrip("/")
    return f"{scheme}://{place}" if scheme in ("http", "https") else ""


def _own_address(out: Path) -> str:
    """The address at which `merbench ui` is serving that folder. It is empty if none is."""
    for record in out.glob(f"{_record_prefix(out)}*"):
        try:
            with FileLock(record, timeout=0):
                pass
        except Timeout:
            if (port := record.name.rpartition("-")[2]).isdecimal() and _answers(int(port)):
                return f"http://{HOST}:{port}"
        except (OSError, NotImplementedError):  # Some network file systems have no locks.
            pass
    return ""


def _record_prefix(out: Path) -> str:
    """A record doesn't count in a folder that was moved, or on another machine that shares the folder."""
    return f".mlflow-ui-{digest(socket.gethostname(), str(out), destination(out))[:12]}-"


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
