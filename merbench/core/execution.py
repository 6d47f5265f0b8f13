"""Runs jobs in this process or in joblib's workers. A job leaves its result in the cache."""

from __future__ import annotations

import os
import pickle
import signal
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, Protocol

import cloudpickle
from joblib.externals.loky import ProcessPoolExecutor as ProcessPoolExecutor
from joblib.externals.loky import process_executor
from threadpoolctl import threadpool_limits

from merbench.core.cache import Cache
from merbench.core.devices import Device
from merbench.core.errors import MethodError, describe
from merbench.core.plugin_files import PluginFile
from merbench.core.workspace import Workspace, global_generators_kept

MAX_BATCH = 32
_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")
_CRASH = (
    "the worker process died. Either compiled code crashed, or memory ran out, in which case fewer --jobs may help."
)


class Job(Protocol):
    @property
    def key(self) -> str: ...

    @property
    def group(self) -> str:
        """Jobs of one group share work, so they travel together."""

    @property
    def divisible(self) -> bool:
        """Whether that work is cheap enough to repeat, for the sake of keeping every worker busy."""

    @property
    def title(self) -> str:
        """The methods that the job calls, and on what."""

    def run(self, workspace: Workspace, shared: dict[Any, Any]) -> None: ...


Outcome = tuple[Job, MethodError | None]


class Executor:
    """A context manager. Workers start at the first job that needs them, so a cached run starts none."""

    def __init__(self, jobs: int, cache: Cache, device: Device, plugin_files: Sequence[PluginFile]) -> None:
        self._workers = jobs
        self._plugin_files = plugin_files
        self._workspace = Workspace(cache, device)
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Executor:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._stop(kill=error_type is not None)

    def run(self, jobs: Sequence[Job], wanted: Callable[[Job], bool]) -> Iterator[Outcome]:
        """Yield each job as it ends. One that is no longer `wanted` when its turn comes is passed over."""
        queue = deque(self._batches(jobs))
        if self._workers > 1:
            yield from self._in_workers(queue, wanted)
        elif queue:
            with one_thread(), global_generators_kept():
                for batch in queue:
                    shared: dict[Any, Any] = {}
                    yield from ((job, _attempt(job, self._workspace, shared)) for job in batch if wanted(job))

    def _batches(self, jobs: Sequence[Job]) -> Iterator[list[Job]]:
        groups = defaultdict(list)
        for job in jobs:
            groups[job.group].append(job)
        share = MAX_BATCH * 32 if len(groups) >= 4 * self._workers else min(MAX_BATCH, -(-len(jobs) // self._workers))
        for group in groups.values():
            size = share if group[0].divisible else len(group)
            yield from (group[start : start + size] for start in range(0, len(group), size))

    def _in_workers(self, queue: deque[list[Job]], wanted: Callable[[Job], bool]) -> Iterator[Outcome]:
        running: dict[Future[Any], list[Job]] = {}
        while queue or running:
            while queue and len(running) < 2 * self._workers:
                if batch := [job for job in queue.popleft() if wanted(job)]:
                    running[self._submit(batch)] = batch
            done = wait(running, return_when=FIRST_COMPLETED).done
            if any(isinstance(future.exception(), BrokenProcessPool) for future in done):
                self._stop(kill=True)
                yield from self._one_by_one([job for batch in running.values() for job in batch], wanted)
                running.clear()
                continue
            for future in done:
                yield from zip(running.pop(future), future.result(), strict=True)

    def _one_by_one(self, suspects: list[Job], wanted: Callable[[Job], bool]) -> Iterator[Outcome]:
        """After a worker has died, only a job that kills one on its own is to blame."""
        for job in filter(wanted, suspects):
            try:
                yield job, self._submit([job]).result()[0]
            except BrokenProcessPool:
                self._stop(kill=True)
                yield job, MethodError(f"{job.title}: {_CRASH}")

    def _submit(self, batch: list[Job]) -> Future[Any]:
        if self._pool is None:
            self._pool = start_pool(self._workers, self._plugin_files)
        future: Future[Any] = Future()
        try:
            # Packed by hand, so that a worker unpacks the plugins' classes only after it has loaded their files.
            payload = cloudpickle.dumps(batch)
        except (pickle.PicklingError, TypeError) as error:
            future.set_result(
                [MethodError(f"{job.title} can't be sent to a worker: {describe(error)}") for job in batch]
            )
            return future
        try:
            return self._pool.submit(_run_batch, payload, self._workspace.cache, self._workspace.device)
        except BrokenProcessPool as error:
            future.set_exception(error)
            return future

    def _stop(self, *, kill: bool) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=True, kill_workers=kill)
            self._pool = None


def _attempt(job: Job, workspace: Workspace, shared: dict[Any, Any]) -> MethodError | None:
    try:
        job.run(workspace, shared)
    except MethodError as error:
        return error
    return None


@contextmanager
def one_thread() -> Iterator[None]:
    """As in a worker: the order of a threaded sum, and so its last bits, depend on the number of threads."""
    import cv2
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded in order to be limited)

    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(threads)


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


_workspace_for = lru_cache(1)(Workspace)


def _run_batch(payload: bytes, cache: Cache, device: Device) -> list[MethodError | None]:
    shared: dict[Any, Any] = {}
    return [_attempt(job, _workspace_for(cache, device), shared) for job in pickle.loads(payload)]
