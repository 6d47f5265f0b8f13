"""Surrounds each call of a method: records what it uses, and undoes what it would pass on to the next call."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from merbench.core.cache.audit import Call, auditing, ledger
from merbench.core.cache.code import Code
from merbench.core.cache.modules.scopes import entered
from merbench.core.cache.store import Cache
from merbench.core.cache.usage import Usage
from merbench.core.data.context import Records
from merbench.core.methods.isolation.fold_files import SharedFile, check_files
from merbench.core.methods.isolation.memory import Memory, undone


@dataclass(frozen=True)
class Watched:
    """A method, or the function that loads a dataset's clip.

    Attributes
    ----------
    name : str
        What ``--recompute`` calls it.
    code : Code
    plugin : Path or None
        The ``--plugin`` file that offers it.
    clip_files : frozenset of str, optional
        For a loader, the files that the clip's key covers already.
    """

    name: str
    code: Code
    plugin: Path | None = None
    clip_files: frozenset[str] | None = None


class Watcher:
    """Serves one run in one process. Built-in methods use nothing beyond their keys, and cost next to nothing here."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._usages: dict[Code, tuple[int, Usage]] = {}
        self._records: dict[tuple[str, Code | None], tuple[int, str]] = {}
        self._memories: dict[tuple[Code, bool], tuple[Path | None, Memory]] = {}

    @contextmanager
    def recording(self, watched: Watched, records: Records) -> Iterator[Call | None]:
        """Add the record of what is used inside to `records`."""
        audit = auditing(self._cache.began_ns, watched.clip_files) if watched.code.own_modules else nullcontext()
        with entered(watched.plugin):
            with audit as call:
                yield call
            records.used.add(self._record(watched))
        if call and call.dependencies:
            records.used.add(self._cache.record(watched.name, call.dependencies))

    @contextmanager
    def isolating(
        self, watched: Watched, target: type, arguments: dict[str, Any], records: Records, *, in_fold: bool
    ) -> Iterator[None]:
        """As `recording`, and nothing that the method learns inside is left for its next call."""
        with ExitStack() as stack:
            call = stack.enter_context(self.recording(watched, records))
            stack.enter_context(_undone_if_mutable(arguments))
            if call:
                memory = self._memory(watched, target, in_fold=in_fold)
                stack.enter_context(memory.wiped_afterwards(call) if in_fold else memory.loaded_once(call))
            yield
        if call and in_fold:
            try:
                with entered(watched.plugin):
                    check_files(call, self._usage(watched.code).named_files, self._cache)
            except SharedFile:
                self._cache.renew([watched.name])
                raise

    def release(self) -> None:
        """End the run, and leave own modules as they were before it."""
        for (_, in_fold), (plugin, memory) in reversed(self._memories.items()):
            if not in_fold:
                with entered(plugin):
                    memory.release()
        self._memories.clear()

    def _usage(self, code: Code) -> Usage:
        if code not in self._usages or self._usages[code][0] != ledger.version:
            self._usages[code] = (ledger.version, Usage.of(code, self._cache.began_ns))
        return self._usages[code][1]

    def _record(self, watched: Watched) -> str:
        own = bool(watched.code.own_modules)
        memo, version = (watched.name, watched.code if own else None), ledger.version * own
        if memo not in self._records or self._records[memo][0] != version:
            # Anew, since the files that the call has just written are no longer taken for its input.
            self._usages.pop(watched.code, None)
            used = self._usage(watched.code).dependencies if own else set()
            self._records[memo] = (version, self._cache.record(watched.name, used))
        return self._records[memo][1]

    def _memory(self, watched: Watched, target: type, *, in_fold: bool) -> Memory:
        def roots() -> list[tuple[str, Any]]:
            names = self._usage(watched.code).own_modules
            return [(target.__name__, target), *((name, sys.modules[name]) for name in names if name in sys.modules)]

        return self._memories.setdefault((watched.code, in_fold), (watched.plugin, Memory(roots)))[1]


def _undone_if_mutable(arguments: dict[str, Any]) -> AbstractContextManager[None]:
    plain = all(value is None or isinstance(value, str | int | float) for value in arguments.values())
    return nullcontext() if plain else undone((f"the parameter {name}", value) for name, value in arguments.items())
