"""Remembers which rows the embedded MLflow database has, so that an identical rerun need not ask MLflow.

Importing MLflow takes longer than all the rest of such a rerun. The record counts only while the database is unchanged.
"""

import json
from contextlib import suppress
from pathlib import Path

from merbench.core.cache.keys import digest, stamp_of
from merbench.core.data.errors import InputError
from merbench.core.data.storage import write_whole


class Receipts:
    """The record of one ``--out`` folder.

    Parameters
    ----------
    out : Path
        The folder that holds ``mlflow.db``.
    """

    def __init__(self, out: Path) -> None:
        self._out = out
        self._file = out / ".mlflow-receipts.json"

    def database_state(self) -> str:
        """Return a text that changes whenever the database is written to, replaced or deleted."""
        # If someone has switched the database to SQLite's WAL mode, a change goes to the second file first.
        return digest([stamp_of(self._out / name) for name in ("mlflow.db", "mlflow.db-wal")])

    def read(self) -> dict[str, str]:
        """Return the ids of the finished runs by fingerprint, or nothing if the database has changed since."""
        try:
            stored = json.loads(self._file.read_bytes())
            return dict(stored["runs"]) if stored["database"] == self.database_state() else {}
        except (OSError, ValueError, KeyError, TypeError):
            return {}

    def write(self, runs: dict[str, str], database_state: str) -> None:
        """Replace the record.

        Parameters
        ----------
        runs : dict
            The ids of finished runs, by fingerprint.
        database_state : str
            The state in which the database had those runs.
        """
        with suppress(InputError):  # Without the record, the next run is only slower.
            write_whole(self._file, json.dumps({"database": database_state, "runs": runs}).encode())
