"""What one process needs in order to call stages: the cache, the device, its memory of recent results, and seeds."""

from __future__ import annotations

import hashlib
import json
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache

from merbench.core.cache import Cache
from merbench.core.context import Context, Records
from merbench.core.devices import Device
from merbench.core.errors import MethodError
from merbench.core.stage import Stage

T = TypeVar("T")
MEMORY_BYTES = 512 * 2**20


def derive_seed(*parts: object) -> int:
    """The same on every machine and in every process, whatever was computed before."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:4]) >> 1


@contextmanager
def global_generators_kept() -> Iterator[None]:
    """Stages are run with the global generators seeded; the caller of `merbench.run` gets their own states back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


@dataclass
class Running:
    """A built stage with its context."""

    stage: Stage
    instance: Any
    context: Context
    trusted: set[Stage] | None

    def __call__(self, method: str, *args: Any, **options: Any) -> Any:
        return self.stage.call(self.instance, method, *args, context=self.context, **options)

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

    def recall(self, key: str, make: Callable[[], T], size: Callable[[T], int]) -> T:
        """`make()`, unless its result is still in memory."""
        if key not in self._memory:
            value = make()
            self._memory[key] = (value, min(size(value), MEMORY_BYTES))
        return self._memory[key][0]

    @contextmanager
    def running(self, stage: Stage, seed: int, place: str, records: Records, **context: Any) -> Iterator[Running]:
        """Build a stage for one clip or fold. Whatever goes wrong inside is blamed on it."""
        derived = derive_seed(seed if "seed" in stage.traits.uses else None, place, stage.kind)
        random.seed(derived)
        np.random.seed(derived)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            torch.manual_seed(derived)
        given = Context(derived, *self.device, uses=stage.traits.uses, records=records, name=stage.name, **context)
        with stage.blamed():
            run = Running(stage, stage.build(derived), given, None if self.verified else self._trusted)
            yield run
        run.check_code()
