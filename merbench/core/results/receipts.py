"""Remembers what MLflow has, so that an identical rerun need not ask it.

Importing MLflow takes longer than all the rest of such a rerun. The record counts only while the database is unchanged.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from merbench.core.cache.keys import digest, stamp_of
from merbench.core.data.errors import InputError
from merbench.core.data.storage import write_whole
from merbench.core.results.mlflow_client import is_embedded, tracking_uri, without_password


@dataclass
class Mirrored:
    """What MLflow has.

    Attributes
    ----------
    runs : dict
        The ids of the finished runs, by fingerprint.
    signatures : dict
        The state of each experiment's folders when they were mirrored, by the experiment's name.
    links : dict
        For each experiment, its links by title. They are relative to the server's address.
    """

    runs: dict[str, str] = field(default_factory=dict)
    signatures: dict[str, str] = field(default_factory=dict)
    links: dict[str, dict[str, str]] = field(default_factory=dict)


def destination(out: Path) -> str:
    """Give a text that stands for the place to which the runs of `out` go. Nothing of a password is in it."""
    return digest(without_password(uri := tracking_uri(out), uri))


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
        """Return a text that changes whenever the embedded database is written to, replaced, moved or deleted."""
        # If someone has switched the database to SQLite's WAL mode, a change goes to the second file first.
        files = ("mlflow.db", "mlflow.db-wal") if is_embedded(self._out) else ()
        return digest(destination(self._out), [stamp_of(self._out / name) for name in files])

    def read(self) -> Mirrored:
        """Return the record, or an empty one if the database has changed since."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(self._file.read_bytes())
            if stored["database"] == self.database_state():
                return Mirrored(dict(stored["runs"]), dict(stored["signatures"]), dict(stored["links"]))
        return Mirrored()

    def write(self, mirrored: Mirrored, database_state: str) -> None:
        """Replace the record.

        Parameters
        ----------
        mirrored : Mirrored
        database_state : str
            The state in which the database had all that.
        """
        with suppress(InputError):  # Without the record, the next run is only slower.
            write_whole(self._file, json.dumps({"database": database_state, **asdict(mirrored)}).encode())

    def clear(self) -> None:
        """Forget everything."""
        self._file.unlink(missing_ok=True)
