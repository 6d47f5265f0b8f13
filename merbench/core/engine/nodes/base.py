"""What all nodes have in common."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

from merbench.core.cache.keys import digest
from merbench.core.data.context import Context
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import Traits


class Caller(Protocol):
    """Calls the methods of one built stage. The executor's also gives it copies, and the blame for errors."""

    @property
    def context(self) -> Context: ...

    @property
    def instance(self) -> Any: ...

    def __call__(self, method: str, *args: Any, **options: Any) -> Any: ...


@dataclass(frozen=True, eq=False)
class Node:
    """A configured stage, or a step of merbench's own, and the nodes that it reads.

    Attributes
    ----------
    label : str
        What its results are called in the cache.
    stored : bool
        Whether they are always put there.
    """

    label: ClassVar[str]
    stored: ClassVar[bool] = False

    inputs: tuple[Node, ...] = ()
    stage: Stage[Traits] | None = None

    def settings(self) -> list[Any]:
        """Give what else its result depends on, as plain values."""
        return []

    @cached_property
    def signature(self) -> str:
        """Equal for two nodes only if they compute the same from the same data."""
        return digest(
            self.label, [own.signature for own in self.inputs], self.stage and self.stage.key, self.settings()
        )

    def walk(self) -> Iterator[Node]:
        """Give all the nodes that it reads, in the order of their work, and then itself. Some may come twice."""
        for own in self.inputs:
            yield from own.walk()
        yield self

    def own_stages(self) -> list[Stage[Traits]]:
        """List those that it calls itself."""
        return [self.stage] if self.stage else []

    def stages(self) -> list[Stage[Traits]]:
        return list(dict.fromkeys(stage for node in self.walk() for stage in node.own_stages()))
