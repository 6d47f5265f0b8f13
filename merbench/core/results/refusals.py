"""Remembers what could not be put into MLflow, so that it is named once, and tried less and less often."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from merbench.core.data.errors import InputError, some
from merbench.core.data.storage import write_whole
from merbench.core.results.receipts import destination

MAX_WARNINGS = 10


class Refusals:
    """The record of one ``--out`` folder. Each refused thing has a key, such as a row's fingerprint.

    Parameters
    ----------
    out : Path
    afresh : bool
        Whether to try everything, and to name everything that fails.
    """

    def __init__(self, out: Path, *, afresh: bool) -> None:
        self._file, self._destination = out / ".mlflow-refused.json", destination(out)
        self._runs_since: dict[str, int] = {}
        self._new: dict[str, list[str]] = defaultdict(list)
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            stored = {} if afresh else json.loads(self._file.read_bytes())[self._destination]
            self._runs_since = {key: int(runs) + 1 for key, runs in stored.items()}

    def is_due(self, key: str) -> bool:
        """Whether to try it now. What was refused is tried by the 1st, 2nd, 4th, 8th, … run after that."""
        return self._runs_since.get(key, 1).bit_count() == 1

    def any_due(self, keys: Iterable[str]) -> bool:
        """Whether one of those `keys` was refused, and is to be tried again now."""
        return any(key in self._runs_since and self.is_due(key) for key in keys)

    def add(self, key: str, title: str, reason: str) -> None:
        """Note a refusal. The `title` names the thing in the warning."""
        if key not in self._runs_since:
            self._runs_since[key] = 0
            self._new[reason].append(title)

    def remove(self, key: str) -> None:
        """Note that it has gone through."""
        self._runs_since.pop(key, None)

    def warnings(self) -> list[str]:
        """Give a message for each reason that has new refusals."""
        messages = [f"MLflow is without {some(titles)}: {reason}" for reason, titles in self._new.items()]
        if rest := [title for titles in list(self._new.values())[MAX_WARNINGS:] for title in titles]:
            messages[MAX_WARNINGS:] = [f"MLflow is also without {some(rest)}."]
        return messages

    def save(self) -> None:
        """Write the record."""
        with suppress(InputError, OSError):  # Without the record, the next run only says it all again.
            if self._runs_since:
                write_whole(self._file, json.dumps({self._destination: self._runs_since}).encode())
            else:
                self._file.unlink(missing_ok=True)
