"""Finds a database's frame folders and sheets by what their names mean, wherever they were unpacked."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from merbench import InputError
from merbench.landmark_files import LANDMARK_SUFFIXES
from merbench.media import IMAGE_SUFFIXES
from merbench.tables import TABLE_SUFFIXES, loose

T = TypeVar("T")


class Tree:
    """`folders` are those that hold images or nothing at all, and `tables` the files that could be sheets."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"path: {root} is a file. Give the unpacked folder.")
        self.root = root
        self.folders: list[Path] = []
        self.tables: list[Path] = []
        self.cropped: set[Path] = set()
        for place, children, files in os.walk(root, followlinks=True):
            folder, real = Path(place), Path(place).resolve()
            # A link to a folder above would be followed for ever.
            children[:] = sorted(c for c in children if _visible(c) and not real.is_relative_to((real / c).resolve()))
            names = [(name, name[name.rfind(".") :].lower()) for name in sorted(files) if _visible(name)]
            images = [name for name, suffix in names if suffix in IMAGE_SUFFIXES]
            self.tables += [folder / name for name, suffix in names if suffix in TABLE_SUFFIXES]
            if images or not children:
                self.folders.append(folder)
                if "crop" in str(folder.relative_to(root)).lower() or (images and images[0].lower().startswith("reg_")):
                    self.cropped.add(folder)

    def parts(self, folder: Path) -> list[str]:
        """The `loose` names from the root down to a folder."""
        return [loose(name) for name in (self.root.name, *folder.relative_to(self.root).parts)]

    def of_one_release(self, folders: Iterable[Path], cropped: bool | None) -> tuple[set[Path], str]:
        """Where raw and cropped frames lie side by side, one kind serves for all clips. Also returns a note."""
        found = set(folders)
        if found <= self.cropped or found.isdisjoint(self.cropped):
            if cropped is False and found and found <= self.cropped:
                raise InputError(f"cropped = false, and {self.root} holds only cropped frames")
            return found, ""
        note = "The cropped frames are used, and cropped = false would take the raw ones" * (cropped is None)
        return (found - self.cropped if cropped is False else found & self.cropped), note

    def only_sheet(self, read: Callable[[Path], T], what: str, option: str) -> T:
        """What `read` makes of the one table that it doesn't refuse."""
        readings, refusals = {}, []
        for table in self.tables:
            try:
                readings[table] = read(table)
            except InputError as error:
                refusals.append(f"\n  {error}")
        if len(readings) == 1:
            return readings.popitem()[1]
        found = f"{' and '.join(map(str, readings))} could each be" if readings else f"nothing under {self.root} is"
        raise InputError(f'{found} {what}. Name it with {option} = "...".' + "".join(refusals[: 0 if readings else 3]))


def _visible(name: str) -> bool:
    return not name.startswith((".", "~$", "__MACOSX"))


class LandmarkFolder:
    """Files named SUBJECT/CLIP, SUBJECT_CLIP or CLIP."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._files = defaultdict(list)
        for file in sorted(root.rglob("*")):
            if file.suffix.lower() in LANDMARK_SUFFIXES and _visible(file.name):
                self._files[loose(file.stem)].append(file)

    def find(self, subject: str, clip: str, source: Path) -> Path:
        """`source` is the folder of frames, after which OpenFace names its output."""
        number = re.sub(r"\D", "", loose(subject))
        found = self._files[loose(f"{subject}_{clip}")]
        for name in (clip, source.name):
            # A file in another subject's folder is never this clip's, though its name may be the same.
            found = found or [
                file
                for file in self._files[loose(name)]
                if file.parent == self._root or re.sub(r"\D", "", loose(file.parent.name)) in (number, "")
            ]
        if len(found) != 1:
            problem = (
                f"{' and '.join(map(str, found))} both fit" if found else f"there is no {subject}/{clip}.csv or .pts"
            )
            raise InputError(f"landmarks: {problem} in {self._root}")
        return found[0]
