"""Opens a cluster, and closes it however the run ends."""

from __future__ import annotations

import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from merbench.core.data.errors import InputError, located
from merbench.core.data.progress import Progress
from merbench.core.engine.backends.cluster.batch_jobs import BatchJobs
from merbench.core.engine.backends.cluster.batch_systems import BatchSystem
from merbench.core.engine.backends.cluster.dask import Connection
from merbench.core.engine.backends.cluster.job_scripts import JobScripts, check_table, size_of
from merbench.core.engine.backends.cluster.patience import Patience
from merbench.core.experiment.choices import Choice


@contextmanager
def opened(
    place: str | Choice, logs: Path, progress: Progress, patience: Patience
) -> Iterator[tuple[Connection, BatchJobs | None]]:
    """Connect to a scheduler's address. For a ``[cluster]`` table, start a scheduler and give its batch jobs too."""
    if isinstance(place, str):
        with closing(Connection(place, patience)) as connection:
            yield connection, None
        return
    with ExitStack() as stack:
        with located("cluster"):
            check_table(place)
            size, system = size_of(place), BatchSystem(place.use, patience.answer)
            if not shutil.which(command := system.submit_command):
                raise InputError(f"there is no {command} here. Run on the cluster's login node, or add --cluster none.")
            scripts = JobScripts(place, logs)
        stack.enter_context(scripts.cluster)
        connection = stack.enter_context(closing(Connection(scripts.cluster, patience)))
        stack.enter_context(_signals_as_exits())
        yield connection, stack.enter_context(closing(BatchJobs(system, scripts.write, *size, progress, patience)))


@contextmanager
def _signals_as_exits() -> Iterator[None]:
    """`kill` and a closed terminal would end Python at once, and leave the jobs in the queue."""

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    with ExitStack() as stack:
        for name in ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ():
            if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, leave))
        yield
