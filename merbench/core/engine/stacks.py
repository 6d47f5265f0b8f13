"""The per-clip results of a whole experiment as one array, which a worker reads from the cache by their keys."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from merbench.core.cache.keys import make_key
from merbench.core.cache.store import Stored
from merbench.core.data.clips import Array
from merbench.core.data.context import Records
from merbench.core.data.errors import DataError, MethodError
from merbench.core.engine.packing import unpack
from merbench.core.engine.workspace import Workspace
from merbench.core.methods import contracts
from merbench.core.methods.registry import BUILT_IN
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import ClassifierTraits, Traits


class Rows(Protocol):
    """One result for each clip. `groups` is the region of each feature, if the dataset says."""

    @property
    def key(self) -> str: ...

    @property
    def groups(self) -> Array | None: ...

    def array(self, workspace: Workspace) -> Array: ...

    def records(self, workspace: Workspace) -> Records:
        """New records for a result that is made from these rows."""

    def member(self, position: int, workspace: Workspace) -> Any: ...


@dataclass(frozen=True)
class GivenRows:
    """Rows that are at hand: those of a new clip, or stand-ins."""

    rows: Array
    groups: Array | None = None
    key: str = ""

    def array(self, workspace: Workspace) -> Array:
        return self.rows

    def records(self, workspace: Workspace) -> Records:
        return Records()

    def member(self, position: int, workspace: Workspace) -> Any:
        return self.rows[position]


@dataclass(frozen=True)
class Stack:
    """Rows in the cache. `author` is the stage to blame if they differ in shape; without one, the data is."""

    key: str
    members: tuple[str, ...] = field(compare=False)
    names: tuple[str, ...] = field(compare=False)
    author: Stage[Traits] | None = field(compare=False)
    groups: Array | None = field(compare=False, default=None)

    def array(self, workspace: Workspace) -> Array:
        return self._recalled(workspace)[0]

    def records(self, workspace: Workspace) -> Records:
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


def matrix_of(classifier: Stage[ClassifierTraits]) -> tuple[str, str | None]:
    """Give what is equal for two classifiers whose pairwise matrices are."""
    # Only for a built-in method is it certain that the name says all that the matrix depends on.
    method = classifier.code.digest if classifier.provider == BUILT_IN else classifier.key
    return method, classifier.traits.pairwise_name


@dataclass(frozen=True)
class PairwiseJob:
    """A classifier's pairwise matrix over all clips, which every fold and every value of C then slices."""

    key: str
    features: Stack = field(compare=False)
    classifier: Stage[ClassifierTraits] = field(compare=False)

    @classmethod
    def of(cls, features: Stack, classifier: Stage[ClassifierTraits]) -> PairwiseJob:
        return cls(make_key("pairwise", features.key, matrix_of(classifier)), features, classifier)

    @property
    def group(self) -> str:
        return self.key

    @property
    def divisible(self) -> bool:
        return False

    @property
    def title(self) -> str:
        return self.classifier.title

    @property
    def answered(self) -> list[str]:
        return [self.key]

    @property
    def uses_device(self) -> bool:
        return "device" in self.classifier.uses(in_fold=True)

    def run(self, workspace: Workspace, shared: dict[Any, Any]) -> None:
        if workspace.cache.get(self.key) is None:
            X, records = self.features.array(workspace), self.features.records(workspace)
            X = X.reshape(len(X), -1)
            with workspace.running(self.classifier, 0, "pairwise", records) as run:
                # A third party's method may write to what it is given. For a built-in one, a copy would cost time.
                run.copies = self.classifier.provider != BUILT_IN
                matrix = contracts.finite_array(run("pairwise", X, X), "the pairwise matrix")
                if matrix.shape != (len(X), len(X)):
                    raise contracts.InvalidOutput(
                        f"pairwise() must return the shape {(len(X), len(X))}, not {matrix.shape}"
                    )
            workspace.cache.put(self.key, Stored({"matrix": matrix}, records))

    def stored(self, workspace: Workspace) -> Stored:
        return workspace.recall(self.key, lambda: workspace.cache.expect(self.key), lambda s: s.arrays["matrix"].nbytes)
