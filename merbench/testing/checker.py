"""Runs the checks in a worker process, so that a method that hangs or crashes is reported like any other."""

from __future__ import annotations

import pickle
import traceback
from collections.abc import Mapping
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from merbench.core.cache.modules.scopes import dumps, entered
from merbench.core.data.errors import InputError, MethodError, describe
from merbench.core.engine.backends.local import ProcessPoolExecutor, start_pool
from merbench.core.methods.registry import Entry, Registry
from merbench.testing.checks import checks_for
from merbench.testing.trials import Candidate, Failure, NotDeclared, Skip

TIME_LIMIT = 60.0
_PACKAGE = Path(__file__).parents[1]

Status = Literal["passed", "failed", "skipped"]


class Verdict(NamedTuple):
    """The outcome of one check.

    Attributes
    ----------
    check : str
        What was checked, in words.
    status : "passed", "failed" or "skipped"
        The outcome.
    reason : str
        Why it failed or was skipped.
    """

    check: str
    status: Status
    reason: str = ""


@dataclass(frozen=True)
class Report:
    """The outcomes of all checks of one method.

    Attributes
    ----------
    title : str
        The method's kind, name and provider.
    verdicts : list of Verdict
        One for each check, in order.
    """

    title: str
    verdicts: list[Verdict]

    @property
    def status(self) -> Status:
        """One of "passed", "failed" and "skipped". It is skipped only if none of the behaviour could be checked."""
        statuses = [verdict.status for verdict in self.verdicts]
        return "failed" if "failed" in statuses else "passed" if "passed" in statuses[1:] else "skipped"

    def __str__(self) -> str:
        passed = sum(verdict.status == "passed" for verdict in self.verdicts)
        if self.status == "skipped":
            return f"skipped {self.title}: {self.verdicts[-1].reason}"
        lines = [f"{self.status:<7} {self.title}: {passed} of {len(self.verdicts)} checks pass"]
        lines += [f"    {v.status}: {v.check}. {v.reason}" for v in self.verdicts if v.status != "passed"]
        return "\n".join(lines)


class Checker:
    """Checks methods in a worker process. Use it in a ``with`` block, which keeps one worker for all of them.

    Parameters
    ----------
    registry : Registry
        The methods on offer.
    time_limit : float
        The seconds that each check may take.
    """

    def __init__(self, registry: Registry, time_limit: float = TIME_LIMIT) -> None:
        self._registry = registry
        self._time_limit = time_limit
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Checker:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def check(self, entry: Entry, parameters: Mapping[str, Any] | None = None) -> Report:
        """Run every check on one method, and give its `Report`.

        Parameters
        ----------
        entry : Entry
            The method, as the registry has it.
        parameters : dict, optional
            The parameters to build it with.
        """
        if problem := self._registry.error_of(entry):
            return Report(entry.title, [Verdict("can be found and imported", "failed", problem)])
        verdicts = []
        for position, name in enumerate(checks_for(entry.kind)):
            if (verdict := self._attempt(entry, dict(parameters or {}), name)) is None:
                continue
            verdicts.append(verdict)
            # Every later check rests on the first two: that it builds, and that it answers at all.
            if verdict.status != "passed" and (position < 2 or verdict.check != name):
                break
        return Report(entry.title, verdicts)

    def _attempt(self, entry: Entry, parameters: dict[str, Any], name: str) -> Verdict | None:
        try:
            payload = dumps((entry, parameters, Path.cwd()))
        except (pickle.PicklingError, TypeError) as error:
            cause = "Its class holds a lock, a file or the like. Create that inside a method."
            return Verdict("survives being sent to a worker", "failed", f"{describe(error)}. {cause}")
        try:
            if self._pool is None:
                self._pool = start_pool(1, self._registry.files)
                self._pool.submit(_warm_up).result()
            return self._pool.submit(_run_check, payload, name).result(self._time_limit)
        except TimeoutError:
            reason = (
                f"It was expected to end within {self._time_limit:g} s on a small input, while checking that it "
                f"{name}. The usual cause is a loop that waits for convergence and has no cap. A method that is just "
                "slow can "
                'declare smaller settings, such as check_parameters = {"steps": 2}.'
            )
            verdict = Verdict("ends within the time limit", "failed", reason)
        except BrokenProcessPool:
            reason = f"Its process died while checking that it {name}. Compiled code crashed, or memory ran out."
            verdict = Verdict("runs without a crash", "failed", reason)
        self._stop()
        return verdict

    def _stop(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=True, kill_workers=True)
            self._pool = None


def _warm_up() -> None:
    """Starting the worker and importing this module don't count against a method's time."""


def _run_check(payload: bytes, name: str) -> Verdict | None:
    try:
        entry, parameters, folder = pickle.loads(payload)
        with entered(entry.plugin):
            checks_for(entry.kind)[name](Candidate(entry, parameters, folder))
    except NotDeclared:
        return None
    except Skip as skip:
        return Verdict(name, "skipped", str(skip))
    except (Failure, InputError, MethodError) as error:
        return Verdict(name, "failed", str(error))
    except (Exception, SystemExit) as error:
        return Verdict(name, "failed", f"It raised {describe(error)}{_where(error)}")
    return Verdict(name, "passed")


def _where(error: BaseException) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not Path(f.filename).is_relative_to(_PACKAGE)]
    return f" ({frames[0].filename}, line {frames[0].lineno})" if frames else ""
