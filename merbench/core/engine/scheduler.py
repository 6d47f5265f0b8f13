"""Gets the results that the rows need, from the cache or by running jobs, and keeps track of the rows that fail."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from merbench.core.cache.store import Cache, Stored
from merbench.core.data.errors import MethodError
from merbench.core.data.progress import Progress
from merbench.core.engine.backends.dispatch import Dispatcher
from merbench.core.engine.clip_jobs import ClipJob
from merbench.core.engine.fold_data import without_states
from merbench.core.engine.fold_jobs import FoldJob, merged
from merbench.core.engine.jobs import Job
from merbench.core.engine.planner import ClipPlan, Planner
from merbench.core.experiment.study import Row

J = TypeVar("J", bound=Job)


class Scheduler:
    """Each method takes what is needed, with the row that needs it. A job that fails takes its rows with it."""

    def __init__(self, planner: Planner, cache: Cache, dispatcher: Dispatcher, progress: Progress) -> None:
        self.failures: dict[Row, MethodError] = {}
        self.planner = planner
        self.cache = cache
        self._dispatcher = dispatcher
        self._progress = progress
        self._finished: set[str] = set()
        self._answers: dict[str, Stored] = {}
        self._warned: set[str] = set()

    def fail(self, rows: Iterable[Row], error: MethodError) -> None:
        for row in rows:
            if self.failures.setdefault(row, error) is error and error.message not in self._warned:
                self._warned.add(error.message)
                self._progress.warn(error.message)

    def raise_failure(self) -> None:
        for error in self.failures.values():
            raise error

    def run_clips(self, needs: Iterable[tuple[ClipPlan, Row]]) -> None:
        plans = defaultdict(set)
        for plan, row in needs:
            plans[plan].add(row)
        self._run("Clips", ((job, rows) for plan, rows in plans.items() for job in plan.jobs))

    def run_first_clips(self, needs: Iterable[tuple[ClipJob, Row]]) -> None:
        self._run("First clip", ((job, {row}) for job, row in needs if not self.cache.has(job.key)))

    def run_folds(self, title: str, needs: Iterable[tuple[FoldJob, Row]]) -> None:
        missing = [(job, row) for job, row in needs if row not in self.failures and not self._found(job.key)]
        self.run_clips((plan, row) for job, row in missing for plan in self.planner.needed_by(job))
        if first := [(own, row) for job, row in missing for own in job.prerequisites()]:
            self.run_folds("Parts of the folds", first)
        matrices = ((own.pairwise, {row}) for job, row in missing for own in job.walk() if own.pairwise)
        self._run("Pairwise matrices", matrices)
        self._run(title, ((job, {row}) for job, row in missing), merged)

    def fold(self, job: FoldJob) -> Stored:
        """Give a finished job's result, without the states of a model, which may be large."""
        if job.key not in self._answers:
            self._answers[job.key] = without_states(self.read(job))
        return self._answers[job.key]

    def read(self, job: Job) -> Stored:
        return self.cache.expect(job.key)

    def _found(self, key: str) -> bool:
        if key not in self._answers and (stored := self.cache.get(key)):
            self._answers[key] = without_states(stored)
        return key in self._answers

    def _run(self, title: str, needs: Iterable[tuple[J, set[Row]]], merge: Callable[[list[J]], list[J]] = list) -> None:
        jobs: dict[str, J] = {}
        owners: Mapping[str, set[Row]] = defaultdict(set)
        for job, rows in needs:
            if job.key not in self._finished:
                jobs.setdefault(job.key, job)
                owners[job.key].update(rows)

        def wanted(job: Job) -> bool:
            return any(row not in self.failures for key in job.answered for row in owners[key])

        if not (queue := merge([job for job in jobs.values() if wanted(job)])):
            return
        with self._progress.phase(title, len(queue)) as advance:
            for done, error in self._dispatcher.run(queue, wanted):
                for key in done.answered:
                    # A fit that fails late has stored its earlier checkpoints.
                    if error and (key == done.key or not self._found(key)):
                        self.fail(owners[key], error)
                    else:
                        self._finished.add(key)
                advance()
