"""The worker processes of this machine, from joblib's loky."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from joblib.externals.loky import ProcessPoolExecutor as ProcessPoolExecutor

from merbench.core.cache.modules.plugin_files import PluginFile
from merbench.core.engine.backends.loky_restarts import keep_this_worker

_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")


def start_pool(workers: int, plugin_files: Sequence[PluginFile]) -> ProcessPoolExecutor:
    """Workers that have loaded the plugin files, and use one thread each."""
    variables = {f"{name}_NUM_THREADS": "1" for name in _THREAD_VARIABLES} | {"OPENCV_FOR_THREADS_NUM": "1"}
    # glibc would hand each large array back to the system when it is freed, and fault its pages in again.
    variables |= {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}
    setup = (tuple(plugin_files), _lifeline()[0])
    return ProcessPoolExecutor(workers, initializer=_start_worker, initargs=setup, env=variables)


def _start_worker(plugin_files: Sequence[PluginFile], lifeline: Connection) -> None:
    keep_this_worker()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, args=(lifeline,), daemon=True).start()
    for file in plugin_files:
        with suppress(Exception, SystemExit):  # The parent has reported it, and no job uses it.
            file.load()


@cache
def _lifeline() -> tuple[Connection, Connection]:
    """Nothing is sent through this pipe. Only this process has its writing end, which closes when the process dies."""
    return Pipe(duplex=False)


def _follow_parent(lifeline: Connection) -> None:
    """A parent that is killed outright can't stop its workers, and on Windows they keep its process id."""
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(1)
