"""Decides where a run's results go, so that they replace only an earlier run of the same experiment."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from merbench.core.data.errors import InputError
from merbench.core.data.progress import Progress
from merbench.core.data.storage import write_whole
from merbench.core.experiment.bundled import bundled_experiments
from merbench.core.experiment.reading import Experiment
from merbench.core.results.files import IDENTITY, Results
from merbench.core.results.folders import FileContent, ResultFolder

INCOMPLETE = "incomplete"


def place_of(experiment: Experiment, folder: Path) -> str | None:
    """Say where the user's experiment file is, as seen from its results, so that the two can be moved together."""
    if experiment.file is None or experiment.file in {path.resolve() for path in bundled_experiments().values()}:
        return None
    same_drive = experiment.file.drive == folder.drive
    return Path(os.path.relpath(experiment.file, folder) if same_drive else experiment.file).as_posix()


def check_folder(folder: Path, place: str | None) -> None:
    """Before the work starts, raise `InputError` if its results could not be stored."""
    write_whole(probe := folder / f".probe-{os.getpid()}", b"")
    probe.unlink(missing_ok=True)
    with ResultFolder(folder).lock():
        ResultFolder(folder).check()
        earlier = (ResultFolder(folder).stored_run() or {}).get("experiment", {}).get("file")
    if place and earlier and (folder / earlier).exists() and not (folder / earlier).samefile(folder / place):
        raise InputError(
            f"{folder} holds the results of {(folder / earlier).resolve()}, which has the same name. Give this "
            'experiment its own with name = "...", or choose another --out.'
        )


def keep(results: Results, report: str, others: Mapping[str, FileContent], progress: Progress) -> Results:
    """Store the results, and return them with the folder that they went to."""
    folder, incomplete = ResultFolder(results.folder), ResultFolder(results.folder / INCOMPLETE)
    with folder.lock():
        earlier = folder.stored_run()
        another = earlier is not None and is_another(earlier, results.run)
        if earlier and earlier["rows"] and (not results.run["rows"] or (not another and _loses(earlier, results.run))):
            results = replace(results, folder=incomplete.path)
            results.save(report, others)
            progress.warn(f"{folder.path} keeps the last good results. Those of this run are in {INCOMPLETE}/ there.")
            return results
        if earlier and earlier["rows"] and another:
            names = (folder.path.with_name(f"{folder.path.name}-{number}") for number in count(1))
            aside = ResultFolder(next(path for path in names if not path.exists()))
            files = {name: (folder.path / name).read_bytes for name in folder.own_files() if name != "run.json"}
            with aside.lock():
                aside.replace(files, earlier)
            progress.warn(f"{folder.path} held the results of another experiment. They are now in {aside.path}.")
        results.save(report, others)
        incomplete.clear()
    return results


def newer_runs(all_results: Iterable[Results]) -> Iterator[str]:
    """Warn of each of `all_results` that is not the latest run, because rows of a later one failed."""
    for results in all_results:
        if (results.folder / INCOMPLETE / "run.json").exists():
            yield (
                f"{results.folder} holds the last good results, which are shown here. Rows of a later run failed, and "
                f"its results are in {INCOMPLETE}/ there."
            )


def _loses(earlier: dict[str, Any], run: dict[str, Any]) -> bool:
    """Whether a row that had results now has none, because its pipeline failed."""
    finished = {tuple(row[key] for key in IDENTITY) for row in run["rows"]}
    failed = {row["pipeline"] for row in run["failures"]}
    return any(
        row["pipeline"] in failed and tuple(row[key] for key in IDENTITY) not in finished for row in earlier["rows"]
    )


def is_another(earlier: dict[str, Any], run: dict[str, Any]) -> bool:
    """An edited file is the same experiment, unless it has other data. Without a file, the pipelines must tell."""

    def traits(of: dict[str, Any]) -> tuple[Any, ...]:
        experiment = of["experiment"]
        paths = sorted(str((table["use"], table.get("path"))) for table in experiment.get("datasets", {}).values())
        contents = sorted(data.get("fingerprint", "") for data in of["data"].values())
        pipelines = {row["pipeline"] for row in (*of["rows"], *of["failures"])}
        return paths, contents, experiment.get("file"), experiment["protocol"], pipelines

    paths, contents, file, protocol, pipelines = zip(traits(earlier), traits(run), strict=True)
    if paths[0] != paths[1] and contents[0] != contents[1]:
        return True
    return not (file[0] and file[0] == file[1]) and (
        protocol[0] != protocol[1] or pipelines[0].isdisjoint(pipelines[1])
    )
