"""Replaces the files in a results folder all at once, and never one that merbench didn't write."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from merbench.core.data.errors import InputError, some
from merbench.core.data.storage import locked, writing

# It stands near the top of each page and table that merbench writes for people to read.
MARKER = "Written by merbench report"
TABLES = ("leaderboard.csv", "predictions.csv", "scores.csv", "curves.csv")
NAMES = (*TABLES, "by-task.csv", "report.html", "run.json")
_UNFINISHED, _READY, _OBSOLETE = ".writing", ".ready", ".obsolete"

# A file's bytes, or a function that gives them when they are written.
FileContent = bytes | Callable[[], bytes]


def is_a_report(path: Path) -> bool:
    """Whether merbench wrote that page or table."""
    with path.open("rb") as stream:
        return MARKER.encode() in stream.read(200)


def check_picture(path: Path) -> None:
    """Raise `InputError` if a file is there that merbench didn't draw."""
    if path.is_file():
        with path.open("rb") as stream:
            if b"Software\0merbench" not in stream.read(200):
                raise InputError(
                    f"{path} is there already, and merbench didn't draw it. Move it, or choose another place."
                )


class ResultFolder:
    """One experiment's folder. Its ``run.json`` lists the files that are merbench's, with their digests."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def stored_run(self) -> dict[str, Any] | None:
        """Read the ``run.json`` there, if it is merbench's."""
        self.recover()
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
            run = json.loads((self.path / "run.json").read_bytes())
            if isinstance(run, dict) and {"format_version", "experiment", "rows"} <= run.keys():
                return run
        return None

    def own_files(self) -> list[str]:
        """List the files that are still as merbench wrote them."""
        if (run := self.stored_run()) is None:
            return []
        if "files" in run:
            listed = [name for name in run["files"] if ".." not in name and name[0] not in "/\\"]
        else:  # Version 1 kept no list.
            pictures = self.path.glob("figures/*-" + "[0-9a-f]" * 8 + "/**/*.png")
            listed = [*TABLES, *(file.relative_to(self.path).as_posix() for file in pictures)]
            listed += ["by-task.csv"] if len(run["tasks"]) > 1 else []
        there = [name for name in listed if (self.path / name).is_file()]
        changed = set(changed_files(self.path, run, there))
        own = [name for name in there if name not in changed]
        # `merbench report` may have written the page again.
        page = (self.path / "report.html").is_file() and is_a_report(self.path / "report.html")
        return list(dict.fromkeys([*own, *["report.html"] * (page and "report.html" not in there), "run.json"]))

    def check(self, names: tuple[str, ...] = NAMES) -> None:
        """Raise `InputError` if writing those files would replace someone else's."""
        own = self.own_files()
        theirs = [name for name in names if name not in own and (self.path / name).exists()]
        if theirs := [name for name in theirs if name != "report.html" or not is_a_report(self.path / name)]:
            raise InputError(
                f"{self.path} holds {some(theirs)}, which merbench didn't write, or which someone has edited since. "
                "Move or delete that, or choose another name or --out."
            )

    def replace(self, files: Mapping[str, FileContent], run: dict[str, Any]) -> None:
        """Put those files and ``run.json`` in place of the earlier ones. Hold the folder's `lock` meanwhile."""
        self.check((*files, "run.json"))
        obsolete = [name for name in self.own_files() if name not in files and name != "run.json"]
        draft, run["files"] = self.path / _UNFINISHED, {}
        try:
            with writing(self.path):
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir(parents=True)
                for name, given in files.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / name).write_bytes(content := given() if callable(given) else given)
                    run["files"][name] = _digest(content)
                (draft / "run.json").write_bytes((json.dumps(run, indent=1, ensure_ascii=False) + "\n").encode())
                (draft / _OBSOLETE).write_bytes(json.dumps(obsolete).encode())
                # From here on only names change, and whoever opens the folder next can finish that.
                draft.rename(self.path / _READY)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        self.recover()

    def recover(self) -> None:
        """Finish a replacement whose files are all written."""
        if not (ready := self.path / _READY).is_dir():
            return
        with self.lock(), writing(self.path):
            if (ready / _OBSOLETE).exists():
                self._remove(json.loads((ready / _OBSOLETE).read_bytes()))
                (ready / _OBSOLETE).unlink()
            for file in [file for file in ready.rglob("*") if file.is_file()]:
                (target := self.path / file.relative_to(ready)).parent.mkdir(parents=True, exist_ok=True)
                file.replace(target)
            shutil.rmtree(ready, ignore_errors=True)

    def clear(self) -> None:
        """Remove merbench's files, and the folder if nothing else is in it."""
        if own := self.own_files():
            self._remove([*own, ".lock"])

    def lock(self) -> Any:
        """Give a context manager that keeps two runs from leaving a mixture of their files."""
        return locked(self.path / ".lock")

    def _remove(self, names: list[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)
            for folder in Path(name).parents:
                with suppress(OSError):  # It isn't empty.
                    (self.path / folder).rmdir()


def changed_files(folder: Path, run: Mapping[str, Any], names: Iterable[str]) -> list[str]:
    """Of those `names` in a `folder`, list the files that are missing, or differ from their digests in its `run`."""

    def is_whole(name: str) -> bool:
        known = run.get("files", {}).get(name)
        return (folder / name).is_file() and (known is None or known == _digest((folder / name).read_bytes()))

    return [name for name in names if not is_whole(name)]


def _digest(content: bytes) -> str:
    # Git may change the ends of lines.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]
