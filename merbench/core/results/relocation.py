"""Mends the embedded database after ``--out`` was moved or copied.

MLflow stores the absolute path of each run's files, and has no call that changes it. So this edits the database itself.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

ARTIFACTS = "mlflow-artifacts"
_PLACES = {"experiments": "artifact_location", "runs": "artifact_uri", "logged_models": "artifact_location"}
# MLflow's experiment 0 is made with the database. Of the others, only merbench's tell where --out was.
_OWN_PLACES = """
    SELECT artifact_location FROM experiments WHERE experiment_id = 0 OR experiment_id IN
    (SELECT experiment_id FROM runs JOIN tags USING (run_uuid) WHERE key = 'merbench.fingerprint')
"""


def relocate(out: Path) -> None:
    """Point every path into an earlier ``--out`` folder at `out`. If there is none, nothing is written."""
    here = (out / ARTIFACTS).as_uri()
    with closing(sqlite3.connect(out / "mlflow.db", timeout=30)) as database, database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        if not tables:
            return
        places = [place for (place,) in database.execute(_OWN_PLACES) if place.startswith("file:")]
        roots = {"".join(place.rpartition(f"/{ARTIFACTS}")[:2]) for place in places} - {"", here}
        for root in roots:
            for table in tables & _PLACES.keys():
                column = _PLACES[table]
                database.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:root) + 1) "
                    f"WHERE instr({column} || '/', :root || '/') = 1",
                    {"here": here, "root": root},
                )
