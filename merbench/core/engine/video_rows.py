"""The long videos of an experiment, as a fold's job holds them and as a worker reads them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from merbench.core.data.clips import Array
from merbench.core.data.context import Records
from merbench.core.data.errors import DataError
from merbench.core.engine.clip_jobs import ClipJob, ClipWork, Result
from merbench.core.engine.packing import unpack
from merbench.core.engine.stacks import Stack
from merbench.core.engine.workspace import Workspace


@dataclass(frozen=True)
class VideoRows(Stack):
    """Frames never go into the cache, so for those it also holds the `jobs` that load them, and their `salt`."""

    jobs: tuple[ClipJob, ...] = field(compare=False, default=())
    salt: str = field(compare=False, default="")


class OpenVideos:
    """Reads videos for one job. `records` gathers what their results rest on."""

    def __init__(self, rows: VideoRows, workspace: Workspace) -> None:
        self.records = Records()
        self._rows, self._workspace = rows, workspace
        self._work = ClipWork(workspace)
        self._loaded: dict[int, Result] = {}
        self._positions: list[int] = []

    def side(self, positions: Array) -> Side:
        """Give the sequence of some videos."""
        self._positions += positions.tolist()
        return Side(self, positions.tolist())

    def value(self, position: int) -> Any:
        """Give one video's result."""
        if self._rows.jobs:
            return self._result(position).value
        key, workspace = self._rows.members[position], self._workspace
        stored = workspace.recall(
            f"stored {key}", lambda: workspace.cache.expect(key), lambda own: sum(a.nbytes for a in own.arrays.values())
        )
        self.records.inherit(stored.records)
        return unpack(stored)

    def open_all(self) -> None:
        """Run the steps before the frames now, so that none runs inside the call of another method."""
        for position in self._positions if self._rows.jobs else ():
            self._result(position)

    def note_use(self) -> None:
        """Add what those steps used, which is known only after their frames were read."""
        for result in self._loaded.values():
            for report in result.reports.values():
                self.records.inherit(report)

    def _result(self, position: int) -> Result:
        if position not in self._loaded:
            job = self._rows.jobs[position]
            try:
                self._loaded[position] = self._work.result(job)
            except DataError as error:
                raise DataError(f"{job.clip.name}: {error}") from None
        return self._loaded[position]


class Side(Sequence[Any]):
    """The videos on one side of a fold."""

    def __init__(self, videos: OpenVideos, positions: list[int]) -> None:
        self._videos, self._positions = videos, positions
        self.open_all, self.note_use = videos.open_all, videos.note_use

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, row: Any) -> Any:
        return self._videos.value(self._positions[row])
