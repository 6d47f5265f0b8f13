"""Runs jobs in this process, in joblib's workers, or on a cluster. A job leaves its result in the cache."""

from __future__ import annotations

import pickle
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any, Protocol

from merbench.core.cache.modules.plugin_files import PluginFile
from merbench.core.cache.modules.scopes import dumps
from merbench.core.cache.store import Cache
from merbench.core.data.devices import Device
from merbench.core.data.errors import InputError, MethodError, describe
from merbench.core.data.progress import Progress
from merbench.core.engine.alarm import DEFAULT_SECONDS
from merbench.core.engine.backends.local import ProcessPoolExecutor, start_pool
from merbench.core.engine.backends.other_processes import SentMethod, first_that_differs
from merbench.core.engine.jobs import Job, attempt, one_thread, run_batch
from merbench.core.engine.workspace import Workspace
from merbench.core.methods.seeds import global_generators_kept
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import Traits

MAX_BATCH = 1024
_CRASH = (
    "the worker process died. Either compiled code crashed, or memory ran out, in which case fewer --jobs may help."
)

Outcome = tuple[Job, MethodError | None]


@dataclass(frozen=True)
class Setup:
    """What a process needs for a run's jobs. `timeout` is the seconds for one job, if the user has set it."""

    cache: Cache
    device: Device
    plugin_files: tuple[PluginFile, ...]
    stages: Sequence[Stage[Traits]]
    timeout: float | None = None


class Workers(Protocol):
    """Other processes. A future fails with `BrokenProcessPool` if its batch may have killed one."""

    def count(self) -> int:
        """How many there are now. It is asked every few seconds, and may raise if they are lost for good."""

    def submit(self, payload: bytes) -> Future[Any]: ...

    def recover(self) -> None:
        """Get ready for more after a crash."""

    def close(self, *, kill: bool) -> None: ...


class LocalWorkers:
    """They start at the first job, so a cached run starts none."""

    def __init__(self, number: int, setup: Setup) -> None:
        self._number, self._setup = number, setup
        self._pool: ProcessPoolExecutor | None = None

    def count(self) -> int:
        return self._number

    def submit(self, payload: bytes) -> Future[Any]:
        setup = self._setup
        return self.call(run_batch, payload, setup.cache, setup.device, setup.timeout or DEFAULT_SECONDS)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._pool = self._pool or start_pool(self._number, self._setup.plugin_files)
        try:
            return self._pool.submit(function, *arguments)
        except BrokenProcessPool as error:
            broken: Future[Any] = Future()
            broken.set_exception(error)
            return broken

    def recover(self) -> None:
        self.close(kill=True)

    def close(self, *, kill: bool) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=True, kill_workers=kill)
            self._pool = None


class Dispatcher:
    """A context manager. With one job, no `timeout` and no `cluster`, the stages run in this process."""

    def __init__(self, jobs: int, setup: Setup, progress: Progress, cluster: Workers | None = None) -> None:
        self._setup, self._progress = setup, progress
        self._workers = cluster or (LocalWorkers(jobs, setup) if jobs > 1 or setup.timeout else None)
        self._workspace = Workspace(setup.cache, setup.device)
        self._unchecked = [stage for stage in setup.stages if stage.code.own_modules and stage.kind != "dataset"]

    def __enter__(self) -> Dispatcher:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._workers:
            self._workers.close(kill=error_type is not None)
        self._workspace.watcher.release()
        self._setup.cache.close()

    def run(self, jobs: Sequence[Job], wanted: Callable[[Job], bool]) -> Iterator[Outcome]:
        """Yield each job as it ends. One that is no longer `wanted` when its turn comes is passed over."""
        self._check_workers()
        if self._workers:
            queue = deque(_batches(jobs, self._workers.count()))
            yield from _in_workers(self._workers, queue, wanted, self._setup.timeout or DEFAULT_SECONDS)
            return
        with one_thread(), global_generators_kept():
            for batch in _batches(jobs, 1):
                shared: dict[Any, Any] = {}
                yield from ((job, attempt(job, self._workspace, shared)) for job in batch if wanted(job))

    def _check_workers(self) -> None:
        """A result is cached under the key that was made here, so the workers must have the very same method."""
        stages, self._unchecked = self._unchecked, []
        if not self._workers or not stages:
            return
        fresh = self._workers if isinstance(self._workers, LocalWorkers) else LocalWorkers(1, self._setup)
        try:
            difference = fresh.call(first_that_differs, SentMethod.all_of(stages)).result()
        except BrokenProcessPool:  # The job that imports it will be blamed.
            fresh.recover()
            return
        if difference or fresh is not self._workers:
            fresh.close(kill=True)
        if difference and (fresh is not self._workers or self._setup.timeout):
            raise InputError(f"{difference}. Make that value a parameter, or set it in the file.")
        if difference:
            self._progress.warn(f"{difference}. So the run uses this process alone. A parameter would avoid that.")
            self._workers = None


def _batches(jobs: Sequence[Job], workers: int) -> Iterator[list[Job]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[job.group].append(job)
    share = MAX_BATCH if len(groups) >= 4 * workers else min(MAX_BATCH, -(-len(jobs) // (4 * workers)))
    for group in groups.values():
        size = share if group[0].divisible else len(group)
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _in_workers(
    workers: Workers, queue: deque[list[Job]], wanted: Callable[[Job], bool], timeout: float
) -> Iterator[Outcome]:
    running: dict[Future[Any], list[Job]] = {}
    while queue or running:
        room = 2 * workers.count()
        while queue and len(running) < room:
            if batch := [job for job in queue.popleft() if wanted(job)]:
                running[_submit(workers, batch)] = batch
        done = wait(running, 2, FIRST_COMPLETED).done
        if any(isinstance(future.exception(), BrokenProcessPool) for future in done):
            workers.recover()
            suspects = [job for batch in running.values() for job in batch]
            yield from ((job, _alone(workers, job, timeout)) for job in suspects if wanted(job))
            running.clear()
            continue
        for future in done:
            yield from zip(running.pop(future), future.result(), strict=True)


def _alone(workers: Workers, job: Job, timeout: float) -> MethodError | None:
    """After a worker has died, only a job that kills one on its own is to blame.

    If that took as long as `timeout`, it may have been the alarm, which only the next worker can tell.
    """
    for _ in range(2):
        began, future = time.monotonic(), _submit(workers, [job])
        while not wait([future], 2).done:
            workers.count()
        try:
            return future.result()[0]
        except BrokenProcessPool:
            workers.recover()
        if time.monotonic() - began < timeout:
            break
    return MethodError(f"{job.title}: {_CRASH}")


def _submit(workers: Workers, batch: list[Job]) -> Future[Any]:
    try:
        # Packed by hand, so that a worker unpacks the plugins' classes only after it has loaded their files.
        payload = dumps(batch)
    except (pickle.PicklingError, TypeError) as error:
        refused: Future[Any] = Future()
        refused.set_result([MethodError(f"{job.title} can't be sent to a worker: {describe(error)}") for job in batch])
        return refused
    return workers.submit(payload)
