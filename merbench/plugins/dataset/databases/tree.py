"""Finds a database's frame folders, videos and sheets by what their names mean, wherever they were unpacked."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from merbench import InputError
from merbench.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from merbench.media.files import is_litter
from merbench.tables import TABLE_SUFFIXES, Table, heading_key, loose


def subject_number(name: str) -> int | None:
    """The number in a `name` such as ``sub01``, ``s1``, ``006`` or ``spNO.1``. None if it names no subject."""
    match = re.fullmatch(r"(s|sub|subj|subject|spno)?[ ._-]?(\d{1,3})", loose(name))
    return int(match[2]) if match else None


def subject_of(parts: list[str]) -> int | None:
    """The number of the last subject that the `parts` of a path name."""
    return next((number for number in map(subject_number, reversed(parts)) if number is not None), None)


class Tree:
    """All that lies under a database's folder.

    `recordings` are the videos, and the folders that hold images or nothing at all. `tables` could be sheets.

    Parameters
    ----------
    root : Path
    others : list of Path
        Files and folders whose tables are known to be no sheets.
    """

    def __init__(self, root: Path, others: Collection[Path] = ()) -> None:
        if not root.is_dir():
            raise InputError(f"path: {root} is a file. Give the unpacked folder.")
        self.root = root
        self.recordings: list[Path] = []
        self.tables: list[Path] = []
        self.videos: set[Path] = set()
        self.cropped: set[Path] = set()
        for place, children, files in os.walk(root, followlinks=True):
            folder, real = Path(place), Path(place).resolve()
            # A link to a folder above would be followed for ever.
            children[:] = sorted(c for c in children if not (is_litter(c) or real.is_relative_to((real / c).resolve())))
            names = [(name, name[name.rfind(".") :].lower()) for name in sorted(files) if not is_litter(name)]
            images = [name for name, suffix in names if suffix in IMAGE_SUFFIXES]
            videos = [folder / name for name, suffix in names if suffix in VIDEO_SUFFIXES]
            own = [folder] if images or not (children or videos) else []
            self.tables += [folder / name for name, suffix in names if suffix in TABLE_SUFFIXES]
            self.recordings += own + videos
            self.videos.update(videos)
            if "crop" in str(folder.relative_to(root)).lower():
                self.cropped.update(own + videos)
            elif images and images[0].lower().startswith("reg_"):
                self.cropped.add(folder)
        others = [other for other in others if not root.is_relative_to(other)]
        self.tables = [table for table in self.tables if not any(map(table.is_relative_to, others))]

    def name(self, recording: Path) -> str:
        """The name of a `recording`, without the suffix of a video."""
        return recording.stem if recording in self.videos else recording.name

    def parts(self, recording: Path) -> list[str]:
        """The `loose` names from the root down to a `recording`."""
        names = (self.root.name, *recording.relative_to(self.root).parts)
        return [loose(name) for name in (*names[:-1], self.name(recording))]

    def of_one_release(self, recordings: Iterable[Path], cropped: bool | None) -> tuple[set[Path], str]:
        """Those `recordings` that are of one kind, and a note. Frames come before videos, and `cropped` ones first."""
        found = set(recordings)
        wanted = found - self.cropped if cropped is False else found
        if found and not wanted:
            raise InputError(f"cropped = false, and {self.root} holds only cropped frames")
        wanted = (wanted & self.cropped or wanted) if cropped else wanted
        wanted = wanted - self.videos or wanted
        if wanted <= self.cropped or wanted.isdisjoint(self.cropped):
            return wanted, ""
        return wanted & self.cropped, "The cropped frames are used, and cropped = false would take the raw ones"

    def only_sheet(self, read: Callable[[Path], Table], what: str, option: str, usual: Collection[str] = ()) -> Table:
        """The one table that is the sheet.

        Parameters
        ----------
        read : function
            Reads a table, or raises `InputError` if it is another one.
        what, option : str
            For messages: the sheet's name, and the option that gives its path.
        usual : list of str
            Headings of the official sheet, which comes before a list that lacks some of them.
        """
        readings, refusals = {}, []
        for path in self.tables:
            try:
                readings[path] = read(path)
            except InputError as error:
                refusals.append(f"\n  {error}")
        headings = set(map(heading_key, usual))
        readings = {p: t for p, t in readings.items() if headings <= set(map(heading_key, t.header))} or readings
        if len(readings) == 1:
            return readings.popitem()[1]
        found = f"{' and '.join(map(str, readings))} could each be" if readings else f"nothing under {self.root} is"
        raise InputError(f'{found} {what}. Name it with {option} = "...".' + "".join(refusals[: 0 if readings else 3]))
