"""Finds the result folders in ``--out``, and says which of MLflow's runs they hold."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from merbench import __version__
from merbench.core.cache.keys import digest
from merbench.core.data.errors import InputError, describe, some
from merbench.core.results.files import Results, check_version, load
from merbench.core.results.folders import TABLES, ResultFolder
from merbench.core.results.keeping import INCOMPLETE, is_another
from merbench.core.results.pending_runs import method_rows, shared_figures


@dataclass(eq=False)
class StoredFolder:
    """One folder of results, of which only ``run.json`` has been read.

    Attributes
    ----------
    label : str
        Its path inside ``--out``.
    rows, methods : set of str
        The fingerprints of its rows and, if it has several tasks, of its methods.
    set_aside : bool
        Whether it is a ``NAME-1`` whose results a later run has replaced.
    """

    path: Path
    label: str
    run: dict[str, Any]
    rows: set[str]
    methods: set[str]
    set_aside: bool = False

    @cached_property
    def results(self) -> Results:
        """Read the tables."""
        return load(self.path)

    def report(self) -> str:
        """Read the page that merbench wrote. It is empty if there is none."""
        return (self.path / "report.html").read_bytes().decode() if "report.html" in self._own_files else ""

    def pictures(self) -> dict[str, bytes]:
        """Read the pictures that can't show a face, by their paths in the folder."""
        paths = (path for row in self.run["rows"] for path in shared_figures(row, self._own_files))
        return {path: (self.path / path).read_bytes() for path in paths}

    @cached_property
    def _own_files(self) -> set[str]:
        return set(ResultFolder(self.path).own_files())


def stored_experiments(out: Path) -> tuple[dict[str, list[StoredFolder]], dict[str, str]]:
    """Read every ``run.json`` in the folder `out`.

    Returns
    -------
    experiments : dict
        The folders that have rows, by the name of their experiment. The folder of that name comes first.
    damaged : dict
        What is wrong with each folder that can't be read, by its label.
    """
    experiments, damaged = defaultdict(list), {}
    patterns = (f"*/{inside}{file}" for inside in ("", f"{INCOMPLETE}/") for file in ("run.json", TABLES[0]))
    for path in sorted({file.parent for pattern in patterns for file in out.glob(pattern)}):
        label = path.relative_to(out).as_posix()
        try:
            if (folder := _read(path, label)).rows:
                experiments[folder.run["name"]].append(folder)
        except (OSError, ValueError, LookupError, TypeError) as error:
            damaged[label] = f"its run.json can't be read: {describe(error)}"
    for name, folders in experiments.items():
        folders.sort(key=lambda folder: folder.label != name)
        for folder in folders if folders[0].label == name else ():
            numbered = re.fullmatch(rf"{re.escape(name)}-\d+", folder.label)
            with suppress(LookupError, TypeError, AttributeError):  # A damaged folder is named when it is read.
                folder.set_aside = bool(numbered) and is_another(folder.run, folders[0].run)
        folders.sort(key=lambda folder: folder.set_aside)
    return dict(experiments), damaged


def signature(folders: list[StoredFolder]) -> str:
    """Give a text that changes whenever MLflow's copy of those `folders` has to, and not by an identical rerun."""
    # The sizes show that a damaged folder was copied again.
    sizes = [[file.stat().st_size for name in TABLES for file in own.path.glob(name)] for own in folders]
    return digest(__version__, [(own.label, sorted(own.rows | own.methods)) for own in folders], sizes)


def _read(path: Path, label: str) -> StoredFolder:
    ResultFolder(path).recover()
    run = json.loads((path / "run.json").read_bytes())
    check_version(run, path)
    kinds = {"name": str, "columns": dict, "experiment": dict, "data": dict, "failures": list}
    if wrong := [key for key, kind in kinds.items() if not isinstance(run.get(key), kind)]:
        raise InputError(f"it lacks {some(wrong)}")
    return StoredFolder(path, label, run, {str(row["fingerprint"]) for row in run["rows"]}, set(method_rows(run)))
