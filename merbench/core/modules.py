"""Finds a module's file without importing it, and notices modules that were edited after they were imported."""

import sys
import sysconfig
import time
from collections.abc import Iterable
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

_LIBRARY_FOLDERS = {Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib", "platlib")}
_STARTED_NS = time.time_ns()
_watched: dict[str, tuple[Path, int]] = {}


def locate(name: str) -> Path | None:
    """The file of a module, the folder of a namespace package, or None."""
    if file := getattr(sys.modules.get(name), "__file__", None):
        return Path(file)
    top, *parts = name.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    for part in parts:
        if spec is None or spec.submodule_search_locations is None:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    if spec is None:
        return None
    places = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or [])
    return Path(places[0]) if places and places[0] else None


def is_installed_library(file: Path) -> bool:
    return "site-packages" in file.parts or any(file.is_relative_to(folder) for folder in _LIBRARY_FOLDERS)


def watch(files: Iterable[tuple[str, Path]]) -> None:
    """Remember the modules that a cache key was made from."""
    for name, file in files:
        if name != "__main__" and name.partition(".")[0] != "merbench":
            # A module that was imported before it was first seen here is only known to be as new as this process.
            known_ns = min(file.stat().st_mtime_ns, _STARTED_NS) if name in sys.modules else file.stat().st_mtime_ns
            _watched.setdefault(name, (file, known_ns))


def forget_edited() -> bool:
    """Make Python import the watched plugins afresh if any has been edited, and say whether one had.

    In a notebook, the old code would otherwise run, and its result be cached under the new code's key.
    """
    now = {name: (file, file.stat().st_mtime_ns) for name, (file, _) in _watched.items() if file.exists()}
    if now == _watched:
        return False
    packages = {name.partition(".")[0] for name in _watched}
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]
    _watched.clear()
    _watched.update(now)
    invalidate_caches()
    return True
