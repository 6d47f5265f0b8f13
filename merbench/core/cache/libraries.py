"""The digest of an installed library. A version is not enough, since pip can put other code under the same one."""

import hashlib
import os
import re
import sys
from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path

from merbench.core.cache.keys import Stamp, digest, file_digest, stamp_of
from merbench.core.cache.origins import LIBRARIES, locate

# Lines of pip's list of files that differ between two installs of one wheel: scripts, bytecode and pip's own notes.
_INCIDENTAL = re.compile(r"^\.\.|\.pyc,|\.dist-info/")
_MERBENCHS_OWN = {"merbench", *LIBRARIES.values()}


@cache
def version_of(library: str) -> str:
    """Give the installed version of a library, by the name under which it is imported."""
    return " ".join(metadata.version(name) for name in _distributions(library))


@cache
def library_digest(library: str, *, thorough: bool) -> str:
    """Digest a library and all that it requires.

    Parameters
    ----------
    library : str
        The name under which it is imported.
    thorough : bool
        Also notice files that were edited after pip installed them. The numeric libraries are too large for that.
    """
    names, queue = set(), list(_distributions(library))
    parts = [] if queue and _installed_files(queue[0]) else [_content(library)]
    while queue:
        if (name := queue.pop()) not in names and name != "merbench":
            names.add(name)
            with suppress(metadata.PackageNotFoundError):
                parts.append(_distribution_digest(name, thorough=thorough and name not in _MERBENCHS_OWN))
                queue += _requirements(name)
    return digest(sorted(parts))


def forget_libraries() -> None:
    """Look at the libraries again, since pip or an editor may have changed them."""
    library_digest.cache_clear()
    _distribution_digest.cache_clear()
    if (stamps := _stamps_of("METADATA", "RECORD")) != _stamps:
        _stamps[:] = stamps
        for remembered in (version_of, _distributions, _all_distributions, _installed_files, _record, _requirements):
            remembered.cache_clear()


def installed_plugins() -> tuple[metadata.EntryPoint, ...]:
    """Give merbench's entry points. Those of all distributions are read again only if one of them has changed."""
    return _entry_points(tuple(sys.path), tuple(_stamps_of("entry_points.txt")))


@lru_cache(maxsize=1)
def _entry_points(*_state: object) -> tuple[metadata.EntryPoint, ...]:
    return tuple(metadata.entry_points(group="merbench"))


def _stamps_of(*names: str) -> list[tuple[str, Stamp | None]]:
    """Of these files in each distribution's metadata. Path objects would take several times as long."""
    files = (info + os.sep + name for folder in sys.path for info in _metadata_in(folder) for name in names)
    return [(file, stamp_of(file)) for file in files]


def _metadata_in(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder or ".") as entries:
        return sorted(entry.path for entry in entries if entry.name.endswith((".dist-info", ".egg-info")))
    return []


_stamps: list[tuple[str, Stamp | None]] = []
_all_distributions = cache(metadata.packages_distributions)


@cache
def _distributions(library: str) -> list[str]:
    with suppress(metadata.PackageNotFoundError, ValueError):
        metadata.distribution(name := LIBRARIES.get(library, library))
        return [name]
    return sorted(set(_all_distributions().get(library, []))) if locate(library) else []


@cache
def _requirements(name: str) -> list[str]:
    needed = (line for line in metadata.requires(name) or () if "extra" not in line.partition(";")[2])
    return [re.split(r"[^\w.-]", line)[0].lower() for line in needed]


@cache
def _installed_files(name: str) -> list[str]:
    lines = (metadata.distribution(name).read_text("RECORD") or "").splitlines()
    return [line for line in lines if not _INCIDENTAL.search(line)]


@cache
def _record(name: str) -> tuple[Path, int]:
    """The folder that a distribution's files are listed from, and when pip wrote that list."""
    distribution = metadata.distribution(name)
    root = Path(str(distribution.locate_file("")))
    record = next(file for file in distribution.files or () if file.name == "RECORD")
    return root, (root / record).stat().st_mtime_ns


@cache
def _distribution_digest(name: str, *, thorough: bool) -> str:
    if not (listed := _installed_files(name)):  # Debian and conda may leave the list out.
        return digest(metadata.version(name), _content(name.replace("-", "_")) if thorough else "")
    edited = []
    if thorough:
        root, installed_ns = _record(name)
        files = (root / line.rsplit(",", 2)[0] for line in listed)
        edited = [file_digest(file) for file in files if not file.exists() or file.stat().st_mtime_ns > installed_ns]
    return digest(hashlib.sha256("\n".join(listed).encode()).hexdigest(), edited)


def _content(library: str) -> str:
    if library in LIBRARIES or (place := locate(library)) is None:
        return ""
    place = place.parent if place.stem == "__init__" else place
    files = sorted(place.rglob("*")) if place.is_dir() else [place]
    return digest([(file.name, file_digest(file)) for file in files if file.is_file() and file.suffix != ".pyc"])
