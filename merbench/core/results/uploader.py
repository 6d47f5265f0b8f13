"""Brings MLflow up to date with the outbox and the result folders, one row at a time."""

import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from merbench.core.data.errors import InputError, describe
from merbench.core.data.progress import Progress
from merbench.core.data.storage import write_whole
from merbench.core.experiment.selection_rules import is_oracle
from merbench.core.results import mlflow_views as views
from merbench.core.results.files import Results
from merbench.core.results.logged_runs import LoggedExperiment
from merbench.core.results.mlflow_client import is_embedded, tracking_uri, without_password
from merbench.core.results.outbox import Outbox, PendingRun
from merbench.core.results.pending_runs import method_runs, methods_experiment, row_runs
from merbench.core.results.refusals import Refusals
from merbench.core.results.stored_experiments import StoredFolder

# On a server, this tag says which --out folder a run came from.
SENDER_TAG = "merbench.sender"
# A server that is slow to refuse every row must not hold up a run for long.
MAX_SECONDS_REFUSED = 30


class Illustrator(Protocol):
    """Draws what a run shows beside its stored files."""

    def report(self, results: Results) -> str:
        """Write a page of HTML."""

    def row(self, pending: PendingRun) -> dict[str, bytes]:
        """Draw a row's PNG files, by name."""


class Uploader:
    """What MLflow refuses is noted, and the rest goes on. Only an MLflow that doesn't answer raises an error.

    Parameters
    ----------
    client : MlflowClient
    out : Path
        The ``--out`` folder.
    stored : dict
        Its result folders, by experiment.
    illustrator : Illustrator
    refusals : Refusals
    progress : Progress

    Attributes
    ----------
    experiments : dict of LoggedExperiment
        Those that have been read so far, by name.
    """

    def __init__(
        self,
        client: Any,
        out: Path,
        stored: Mapping[str, list[StoredFolder]],
        illustrator: Illustrator,
        refusals: Refusals,
        progress: Progress,
    ) -> None:
        self.experiments: dict[str, LoggedExperiment] = {}
        self._client, self._out, self._stored = client, out, stored
        self._illustrator, self._refusals, self._progress = illustrator, refusals, progress
        self._seconds_refused = 0.0
        self._check_connection()

    def send(self, paths: list[Path]) -> None:
        """Send those files of the outbox. Their rows were just run, so they come back even if they were deleted."""
        with self._progress.phase("MLflow", len(paths)) as advance:
            for path in paths:
                self._send_one(path)
                advance()

    def bring_up_to_date(self, name: str, *, just_run: bool) -> dict[str, str]:
        """Add the rows that MLflow lacks, mark the superseded ones, and store the views.

        Parameters
        ----------
        name : str
            Of the experiment.
        just_run : bool
            Whether to bring back its methods' runs if they were deleted, as `send` does for its rows.

        Returns
        -------
        dict
            Links by title. It is empty if MLflow or ``--out`` has nothing of the experiment.
        """
        folders, links = self._stored.get(name, []), {}
        with self._attempt(views_key(name), f'the tables of "{name}"'):
            rows, methods = self._experiment(name), self._experiment(methods_experiment(name))
            for folder in folders:
                self._import(folder, rows, methods, just_run=just_run and not folder.set_aside)
            for experiment in (rows, methods):
                self._mark(experiment, folders)
            if folders and rows.runs:
                links = views.store_row_views(rows, folders[0].run)
                if folders[0].methods and methods.runs:
                    tasks = {"Tasks": links["Runs"], "All tasks": links["All runs"]}
                    links = views.store_method_views(methods, folders[0].run) | tasks
        return links

    def _send_one(self, path: Path) -> None:
        def deliver(pending: PendingRun) -> None:
            titles.append(_title(pending))
            self._deliver(pending)

        with self._attempt(path.stem, str(path)) as titles:
            Outbox(self._out).hand_over(path, deliver)

    def _import(
        self, folder: StoredFolder, rows: LoggedExperiment, methods: LoggedExperiment, *, just_run: bool
    ) -> None:
        lacking = {key for key in folder.rows - self._in_outbox if rows.lacks(key) and self._refusals.is_due(key)}
        due = filter(self._refusals.is_due, folder.methods)
        lacking_methods = {key for key in due if (not methods.has(key) if just_run else methods.lacks(key))}
        with self._attempt(f"folder {folder.label}", f"the folder {folder.path}"):
            if lacking:
                results, report = folder.results, folder.report()
                # `merbench score --out` stores no page. No fault in making one may cost the rows.
                with suppress(Exception):
                    report = report or self._illustrator.report(results)
                self._deliver_each(row_runs(results, report, folder.pictures(), lacking), len(lacking))
            if lacking_methods:
                wanted = (run for run in method_runs(folder.results) if run.fingerprint in lacking_methods)
                self._deliver_each(wanted, len(lacking_methods))

    def _deliver_each(self, runs: Iterable[PendingRun], total: int) -> None:
        with self._progress.phase("MLflow", total) as advance:
            for pending in runs:
                with self._attempt(pending.fingerprint, _title(pending)):
                    self._deliver(pending)
                advance()

    def _deliver(self, pending: PendingRun) -> None:
        experiment = self._experiment(pending.experiment)
        if experiment.has(pending.fingerprint):
            return
        name = pending.experiment.removesuffix(methods_experiment(""))
        tags = _standing(pending.fingerprint, pending.tags["selection"], self._stored.get(name, []))
        tags |= {SENDER_TAG: self._sender} if self._sender else {}
        pictures = self._illustrator.row(pending) if pending.predictions else {}
        experiment.add(replace(pending, tags=pending.tags | tags), pictures)

    def _mark(self, experiment: LoggedExperiment, folders: list[StoredFolder]) -> None:
        for run in experiment.runs:
            tags = _standing(run.fingerprint, run.tags.get("selection", ""), folders)
            # Without scores there is nothing to show. And a colleague's run on a shared server is not ours to hide.
            theirs = self._sender and run.tags.get(SENDER_TAG, self._sender) != self._sender
            if not folders or not run.metrics or (theirs and tags[views.STATUS_TAG] == views.SUPERSEDED):
                tags = {}
            experiment.update(run, tags)

    def _experiment(self, name: str) -> LoggedExperiment:
        if name not in self.experiments:
            self.experiments[name] = LoggedExperiment(self._client, self._out, name)
        return self.experiments[name]

    @cached_property
    def _in_outbox(self) -> set[str]:
        return {path.stem for path in Outbox(self._out).waiting()}

    @cached_property
    def _sender(self) -> str:
        """A random name for this --out folder, which moves with it. Its own database needs none."""
        if is_embedded(self._out):
            return ""
        if not (file := self._out / ".mlflow-sender").exists():
            write_whole(file, uuid.uuid4().hex.encode())
        return file.read_text(encoding="utf-8")

    @contextmanager
    def _attempt(self, key: str, title: str) -> Iterator[list[str]]:
        """Turn an error into a refusal. A better title may be added to the list that this yields."""
        titles, began = [title], time.monotonic()
        try:
            yield titles
        except Unreachable:
            raise
        except Exception as error:
            self._check_connection()
            reason = without_password(describe(error), tracking_uri(self._out))
            self._refusals.add(key, titles[-1], reason[:400])
            self._seconds_refused += time.monotonic() - began
            if self._seconds_refused > MAX_SECONDS_REFUSED:
                raise Unreachable("it takes too long to refuse rows") from None
        else:
            self._refusals.remove(key)

    def _check_connection(self) -> None:
        try:
            self._client.search_experiments(max_results=1)
        except Exception as error:
            raise Unreachable(describe(error)) from None


class Unreachable(InputError):
    """MLflow as a whole is at fault, so there is no use in trying the next row."""


def views_key(name: str) -> str:
    """Give the key under which a refusal of the tags and views of the experiment `name` is noted."""
    return f"views {name}"


def _standing(fingerprint: str, selection: str, folders: list[StoredFolder]) -> dict[str, str]:
    """The tags that say whether a run is current. It is for as long as a folder in --out holds its row."""
    status = views.TEST_PICKED if is_oracle(selection) else views.CURRENT
    for folder in folders:
        if fingerprint in folder.rows or fingerprint in folder.methods:
            return {views.STATUS_TAG: views.SUPERSEDED if folder.set_aside else status, views.FOLDER_TAG: folder.label}
    # If the experiment has no folder at all, no later run has replaced the row.
    return {views.STATUS_TAG: views.SUPERSEDED if folders else status}


def _title(pending: PendingRun) -> str:
    return f'the row "{pending.name}" of "{pending.experiment}"'
