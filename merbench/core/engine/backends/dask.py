"""Workers on Dask distributed: a scheduler that is running, or one that starts its workers through a batch system."""

from __future__ import annotations

import logging
import shutil
import time
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from merbench import __version__
from merbench.core.data.errors import InputError, describe, located, suggest
from merbench.core.data.progress import Progress
from merbench.core.data.storage import write_whole
from merbench.core.engine.alarm import DEFAULT_SECONDS
from merbench.core.engine.backends.dask_worker import RemoteSetup, run_remotely
from merbench.core.engine.backends.dispatch import Setup
from merbench.core.engine.backends.other_processes import SentMethod
from merbench.core.experiment.choices import Choice

CONNECT_SECONDS = 10
WAIT_QUIETLY_SECONDS = 15
_QUEUES = {"slurm": "SLURMCluster", "pbs": "PBSCluster", "sge": "SGECluster"}


def queue_cluster(table: Choice, folder: Path, *, submit: bool = True) -> Any:
    """A scheduler that takes only those who hold its one-off TLS key, which lies in a folder for this user alone."""
    import dask_jobqueue

    if table.use not in _QUEUES:
        raise InputError(f'no batch system "{table.use}". {suggest(table.use, _QUEUES)}')
    kind, options = getattr(dask_jobqueue, _QUEUES[table.use]), {"cores": 1, "memory": "4GB", **table.options}
    jobs = options.pop("jobs", 1)
    if type(jobs) is not int or jobs < 1 or type(options["cores"]) is not int or options["cores"] < 1:
        raise InputError("jobs and cores must be whole numbers from 1 up")
    if ours := {"security", "protocol", "processes", "n_workers"}.intersection(options):
        raise InputError(f"{min(ours)} is set by merbench. Remove it.")
    if submit and not shutil.which(command := kind.job_cls.submit_command):
        raise InputError(f"there is no {command} here. Run on the cluster's login node, or add --cluster none.")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"name": "merbench", "log_directory": str(folder), "shared_temp_directory": str(folder), **options}
    options["scheduler_options"] = quiet | options.get("scheduler_options", {})
    try:
        # A process for each core, with one thread.
        return kind(n_workers=jobs * options["cores"] * submit, processes=options["cores"], security=True, **options)
    except (TypeError, ValueError, RuntimeError, OSError) as error:
        raise InputError(f"the jobs could not be submitted: {describe(error)}") from None


class DaskWorkers:
    """`place` is a scheduler's address, or an experiment's ``[cluster]`` table, whose jobs start when there is work."""

    def __init__(self, place: str | Choice, setup: Setup, progress: Progress) -> None:
        if not find_spec("distributed") or not find_spec("dask_jobqueue"):
            raise InputError('a cluster needs Dask. In merbench\'s folder, run: pip install ".[cluster]"')
        self._place, self._progress, self._closing = place, progress, ExitStack()
        self._setup = RemoteSetup(
            setup.cache.scratch / "token", __version__, setup.cache, setup.device, setup.timeout or DEFAULT_SECONDS,
            setup.plugin_files, SentMethod.all_of(setup.stages),
        )  # fmt: skip
        self._client: Any = None
        self._pending: set[Any] = set()
        self._counted, self._counted_at, self._idle_since = 1, 0.0, time.monotonic()
        if isinstance(place, str):
            self._connect()

    def count(self) -> int:
        client, now = self._client or self._connect(), time.monotonic()
        if now - self._counted_at > 1:
            try:
                threads = client.nthreads() if client.status == "running" else None
            except OSError:
                threads = None
            if threads is None:
                raise self._lost()
            if threads:
                self._idle_since = now
            elif now - self._idle_since > WAIT_QUIETLY_SECONDS:
                self._idle_since = now + 600
                self._progress.warn("the cluster has no worker yet. The run waits for one; Ctrl-C loses nothing.")
            if any(number > 1 for number in threads.values()) and not self._counted_at:
                self._progress.warn(
                    "a worker uses one thread. Start them with: dask worker --nworkers CORES --nthreads 1"
                )
            self._counted, self._counted_at = max(len(threads), self._expected(), 1), now
        return self._counted

    def submit(self, payload: bytes) -> Future[Any]:
        from distributed import KilledWorker

        answer: Future[Any] = Future()

        def finish(task: Any) -> None:
            self._pending.discard(task)
            try:
                answer.set_result(task.result())
            except KilledWorker:  # Dask has already tried it on several.
                answer.set_exception(BrokenProcessPool())
            except InputError as error:
                answer.set_exception(error)
            except BaseException as error:
                failure = InputError(
                    f"a worker can't run merbench's tasks: {describe(error)}. Start it from this environment."
                )
                answer.set_exception(self._lost() if task.status == "cancelled" else failure)

        self._pending.add(task := self._client.submit(run_remotely, payload, self._setup, pure=False))
        task.add_done_callback(finish)
        return answer

    def recover(self) -> None:
        """Dask replaces dead workers itself."""

    def close(self, *, kill: bool) -> None:
        with suppress(OSError):
            self._closing.close()

    def _connect(self) -> Any:
        from distributed import Client

        logging.getLogger("distributed").setLevel(logging.ERROR)
        if isinstance(place := self._place, Choice):
            with located("cluster"):
                place = self._closing.enter_context(
                    queue_cluster(place, self._setup.cache.folder.parent / "cluster-logs")
                )
        try:
            self._client = self._closing.enter_context(Client(place, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            self.close(kill=True)
            raise InputError(
                f"--cluster {place}: no scheduler answers there. Start one with: dask scheduler. ({error})"
            ) from None
        write_whole(self._setup.token, b"")
        return self._client

    def _expected(self) -> int:
        """Jobs that are still queued count too, so that the work is cut finely enough for them."""
        return (
            0
            if isinstance(self._place, str)
            else self._place.options.get("jobs", 1) * self._place.options.get("cores", 1)
        )

    def _lost(self) -> InputError:
        return InputError(
            "the cluster's scheduler has gone. Finished work is cached, so the same command goes on from here."
        )
