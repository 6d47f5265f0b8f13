"""What one process needs in order to call stages: the cache, the device, and its memory of recent results."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from cachetools import LRUCache

from merbench.core.cache.store import Cache
from merbench.core.data.context import Context, Records
from merbench.core.data.devices import Device
from merbench.core.data.errors import MethodError
from merbench.core.methods.isolation.watching import Watcher
from merbench.core.methods.seeds import derive_seed, seeded
from merbench.core.methods.stage import Stage

T = TypeVar("T")
MEMORY_BYTES = 512 * 2**20
_GIVE_ARRAYS = ("extract", "transform", "adapt", "pairwise")


@dataclass
class Running:
    """A built stage with its context."""

    stage: Stage
    instance: Any
    context: Context
    trusted: set[Stage] | None

    def __call__(self, method: str, *args: Any, **options: Any) -> Any:
        output = self.stage.call(self.instance, method, *args, context=self.context, **options)
        # It may be a buffer in the method's module, which the next call fills again and the runner resets.
        return copy.deepcopy(output) if self.stage.code.own_modules and method in _GIVE_ARRAYS else output

    def check_code(self) -> None:
        """By the end of its first call a stage has imported its code, which must be what its key describes."""
        if self.trusted is not None and self.stage not in self.trusted:
            if edited := self.stage.code.edited_file():
                raise MethodError(f"{self.stage.title}: {edited} was edited during the run. Run again.")
            self.trusted.add(self.stage)


@dataclass
class Workspace:
    """`verified` says that the code was compared by content, as on a machine where its files lie elsewhere."""

    cache: Cache
    device: Device = field(default_factory=Device)
    warmed_up: set[Stage] = field(default_factory=set)
    verified: bool = False
    _trusted: set[Stage] = field(default_factory=set)
    _memory: LRUCache[str, tuple[Any, int]] = field(default_factory=lambda: LRUCache(MEMORY_BYTES, lambda e: e[1]))

    @cached_property
    def watcher(self) -> Watcher:
        return Watcher(self.cache)

    def recall(self, key: str, make: Callable[[], T], size: Callable[[T], int]) -> T:
        """`make()`, unless its result is still in memory."""
        if key not in self._memory:
            value = make()
            self._memory[key] = (value, min(size(value), MEMORY_BYTES))
        return self._memory[key][0]

    @contextmanager
    def running(
        self, stage: Stage, seed: int, place: str, records: Records, *, in_fold: bool = True, **context: Any
    ) -> Iterator[Running]:
        """Build a stage for one clip or fold. Whatever goes wrong inside is blamed on it."""
        uses = stage.uses(in_fold=in_fold)
        derived = derive_seed(seed if "seed" in uses else None, place, stage.kind)
        given = Context(derived, *self.device, uses=uses, records=records, name=stage.name, **context)
        with (
            stage.blamed(),
            self.watcher.isolating(stage.watched, stage.target, stage.arguments, records, in_fold=in_fold),
            seeded(stage, derived, records, counts="seed" in uses),
        ):
            run = Running(stage, stage.build(derived), given, None if self.verified else self._trusted)
            yield run
        run.check_code()
