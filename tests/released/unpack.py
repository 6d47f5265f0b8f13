import sqlite3
import tarfile
from contextlib import closing

from released.make_files import OUT


def unpack_out(release, out):
    """Make the --out folder that the release stored, as if it had been written at `out`."""
    with tarfile.open(release / "mlflow.tar.xz") as archive:
        for member in archive:
            (out / member.name).parent.mkdir(parents=True, exist_ok=True)
            (out / member.name).write_bytes(archive.extractfile(member).read())
    with closing(sqlite3.connect(out / "mlflow.db")) as database:
        database.executescript((out / "mlflow.sql").read_text(encoding="utf-8").replace(OUT, out.as_uri()))
