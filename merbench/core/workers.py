"""The worker processes of this machine, from joblib's loky."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from joblib.externals.loky import ProcessPoolExecutor as ProcessPoolExecutor
from joblib.externals.loky import process_executor

from merbench.core.plugin_files import PluginFile

_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")


def start_pool(workers: int, plugin_files: Sequence[PluginFile]) -> ProcessPoolExecutor:
    """Workers that have loaded the plugin files, and use one thread each."""
    variables = {f"{name}_NUM_THREADS": "1" for name in _THREAD_VARIABLES} | {"OPENCV_FOR_THREADS_NUM": "1"}
    # glibc would hand each large array back to the system when it is freed, and fault its pages in again.
    variables |= {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}
    setup = (tuple(plugin_files), os.getpid())
    return ProcessPoolExecutor(workers, initializer=_start_worker, initargs=setup, env=variables)


def _start_worker(plugin_files: Sequence[PluginFile], parent: int) -> None:
    # loky would take a worker's bounded caches, or the import of PyTorch, for a leak, and restart it.
    process_executor._MAX_MEMORY_LEAK_SIZE = 2**62
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, args=(parent,), daemon=True).start()
    for file in plugin_files:
        with suppress(Exception, SystemExit):  # The parent has reported it, and no job uses it.
            file.load()


def _follow_parent(parent: int) -> None:
    """A parent that is killed outright can't stop its workers."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
