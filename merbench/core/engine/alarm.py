"""Ends a worker whose job takes too long, even if it hangs in compiled code, and says where it hung."""

import faulthandler
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from merbench.core.data.errors import MethodError

if TYPE_CHECKING:
    from merbench.core.engine.jobs import Job

DEFAULT_SECONDS = 24 * 3600


class Alarm:
    """For one batch in one worker.

    Python's fault handler writes the stack below the job's key and ends the process. The job is then sent to another
    worker, as after any crash, and that one finds the file in `folder` and gives up at once.
    """

    def __init__(self, folder: Path, seconds: float) -> None:
        self._seconds = seconds
        self._stacks = {}
        folder.mkdir(parents=True, exist_ok=True)
        for file in folder.iterdir():
            with suppress(FileNotFoundError):
                key, _, stack = file.read_text(errors="replace").partition("\n")
                if "Timeout" in stack:  # A worker that was killed beside a crash leaves its job's key alone.
                    self._stacks[key.strip()] = stack
        self._file = folder / uuid.uuid4().hex
        self._stream = self._file.open("wb", buffering=0)

    def close(self) -> None:
        """Leave nothing behind."""
        self._stream.close()
        self._file.unlink(missing_ok=True)

    def error_of(self, job: "Job") -> MethodError | None:
        """The failure of a job that has run out of time before."""
        if job.key not in self._stacks:
            return None
        return MethodError(
            f"{job.title} did not end within {self._seconds:g} s. If it is just slow, raise `timeout`.",
            self._stacks[job.key],
        )

    @contextmanager
    def set_for(self, key: str) -> Iterator[None]:
        """Time one job."""
        self._stream.seek(0)
        self._stream.write(f"{key:<80}\n".encode())
        faulthandler.dump_traceback_later(self._seconds, file=self._stream, exit=True)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
