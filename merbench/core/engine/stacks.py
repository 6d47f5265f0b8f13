"""The per-clip results of a whole experiment as one array, which a worker reads from the cache by their keys."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from merbench.core.cache.keys import make_key
from merbench.core.cache.store import Stored
from merbench.core.data.clips import Array
from merbench.core.data.context import Records
from merbench.core.data.errors import DataError, MethodError
from merbench.core.engine.clip_work import unpack
from merbench.core.engine.workspace import Workspace
from merbench.core.methods import contracts
from merbench.core.methods.registry import BUILT_IN
from merbench.core.methods.stage import Stage


@dataclass(frozen=True)
class Stack:
    """`author` is the stage to blame if the rows differ in shape; without one, they came so from the data."""

    key: str
    members: tuple[str, ...] = field(compare=False)
    names: tuple[str, ...] = field(compare=False)
    author: Stage | None = field(compare=False)

    def array(self, workspace: Workspace) -> Array:
        return self._recalled(workspace)[0]

    def records(self, workspace: Workspace) -> Records:
        """New records for a result that is made from these rows."""
        return workspace.cache.joined([self._recalled(workspace)[1]])

    def member(self, position: int, workspace: Workspace) -> Any:
        key = self.members[position]
        return workspace.recall(
            key, lambda: unpack(workspace.cache.expect(key)), lambda value: np.asarray(value).nbytes
        )

    def _recalled(self, workspace: Workspace) -> tuple[Array, Records]:
        return workspace.recall(self.key, lambda: self._read(workspace), lambda both: both[0].nbytes)

    def _read(self, workspace: Workspace) -> tuple[Array, Records]:
        entries = [workspace.cache.expect(key) for key in self.members]
        rows = [np.asarray(unpack(entry)) for entry in entries]
        for name, row in zip(self.names, rows, strict=True):
            if row.shape != rows[0].shape:
                problem = (
                    f"every clip must give one shape, but {self.names[0]} gives {rows[0].shape} and {name} {row.shape}"
                )
                if self.author is None:
                    raise DataError(problem)
                raise MethodError(f"{self.author.title}: {problem}. If the faces differ in size, add a resizing step.")
        stacked = np.stack(rows)
        stacked.flags.writeable = False
        return stacked, workspace.cache.joined(entry.records for entry in entries)


class Rows(np.lib.mixins.NDArrayOperatorsMixin):
    """Some rows of a stack, read only if they are used. A classifier that is given the pairwise matrix seldom does."""

    def __init__(self, stack: Stack, positions: Array, shape: tuple[int, ...], workspace: Workspace) -> None:
        self.shape = (len(positions), *shape)
        self._read = cache(lambda: stack.array(workspace)[positions].reshape(self.shape))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._read(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*(np.asarray(x) if isinstance(x, Rows) else x for x in inputs), **options)

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._read(), name)


@dataclass(frozen=True)
class PairwiseJob:
    """A classifier's pairwise matrix over all clips, which every fold and every value of C then slices."""

    key: str
    features: Stack = field(compare=False)
    classifier: Stage = field(compare=False)

    @classmethod
    def of(cls, features: Stack, classifier: Stage) -> PairwiseJob:
        # Only for a built-in method is it certain that the name says all that the matrix depends on.
        method = classifier.code.digest if classifier.provider == BUILT_IN else classifier.key
        key = make_key("pairwise", features.key, method, classifier.traits.pairwise_name)
        return cls(key, features, classifier)

    @property
    def group(self) -> str:
        return self.key

    @property
    def divisible(self) -> bool:
        return False

    @property
    def title(self) -> str:
        return self.classifier.title

    def run(self, workspace: Workspace, shared: dict[Any, Any]) -> None:
        if workspace.cache.get(self.key) is None:
            X, records = self.features.array(workspace), self.features.records(workspace)
            # The stack is read-only, and a third party's method may write to what it is given.
            X = X.reshape(len(X), -1) if self.classifier.provider == BUILT_IN else X.reshape(len(X), -1).copy()
            with workspace.running(self.classifier, 0, "pairwise", records) as run:
                matrix = contracts.finite_array(run("pairwise", X, X), "the pairwise matrix")
                if matrix.shape != (len(X), len(X)):
                    raise contracts.InvalidOutput(
                        f"pairwise() must return the shape {(len(X), len(X))}, not {matrix.shape}"
                    )
            workspace.cache.put(self.key, Stored({"matrix": matrix}, records))

    def stored(self, workspace: Workspace) -> Stored:
        return workspace.recall(self.key, lambda: workspace.cache.expect(self.key), lambda s: s.arrays["matrix"].nbytes)
