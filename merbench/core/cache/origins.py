"""Tells whose code a module is, and finds its file without importing it.

*Own* code is a researcher's: a plugin, the modules beside it, a notebook, or a package that came from no index. It is
keyed by its source, and kept from carrying anything between folds. A *library* is keyed by its installed files.
"""

import re
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

Origin = Literal["python", "merbench", "library", "own"]

# The numeric libraries, with their distributions. They count as libraries wherever and however they were installed.
LIBRARIES = {
    "cv2": "opencv-contrib-python-headless",
    "numba": "numba",
    "numpy": "numpy",
    "PIL": "pillow",
    "scipy": "scipy",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "torch": "torch",
}
# Stands for the module and the file of code that has no file, or that is sent to workers by value.
NOTEBOOK = "__main__"
# A larger package is a library that was built from its source.
MAX_OWN_MODULES = 300
_MERBENCH = Path(__file__).parents[2]
_PYTHON = {Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib")}


def locate(name: str) -> Path | None:
    """Find the file of a module, or the folder of a namespace package."""
    if file := getattr(sys.modules.get(name), "__dict__", {}).get("__file__"):
        return Path(file)
    # Most names after "from module import" are no modules, and only a package could hold one.
    parent = getattr(sys.modules.get(name.rpartition(".")[0]), "__dict__", {})
    if "__file__" in parent and "__path__" not in parent:
        return None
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


def origin_of_module(name: str) -> Origin:
    """Say whose a module is. One that can't be found was made on the spot, so it is own code."""
    top = name.partition(".")[0]
    if top != "__main__" and top in sys.stdlib_module_names:
        return "python"
    return _origin(name, None if top in LIBRARIES else str(locate(name) or locate(top) or ""))


def origin_of_namespace(namespace: Mapping[str, Any]) -> Origin:
    """Say whose a function or a running frame is, from its globals."""
    name, file = str(namespace.get("__name__", "")), namespace.get("__file__")
    return _origin(name, file) if isinstance(file, str) else origin_of_module(name)


def loaded_modules() -> dict[str, str]:
    """Return the names of the imported modules, by file."""
    namespaces = ((name, getattr(module, "__dict__", {})) for name, module in list(sys.modules.items()))
    return {file: name for name, namespace in namespaces if isinstance(file := namespace.get("__file__"), str)}


def has_by_name(module: ModuleType | None, target: Any) -> bool:
    """Whether the module has that very class or function, under the name that it was defined with."""
    found: Any = module
    for part in getattr(target, "__qualname__", "?").split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found is target


def is_importable(target: Any) -> bool:
    """Whether a class or a function is the very one that its module has under its name."""
    return has_by_name(sys.modules.get(getattr(target, "__module__", None) or ""), target)


def is_own(target: Any) -> bool:
    """Whether a class or a function is own code. That includes one that a library made on request."""
    return not is_importable(target) or origin_of_module(target.__module__) == "own"


def _origin(name: str, file: str | None) -> Origin:
    if name.partition(".")[0] in LIBRARIES:
        return "library"
    return origin_of_file(file) if file and name != "__main__" else "own"


@lru_cache(maxsize=16384)
def origin_of_file(file: str) -> Origin:
    """Say whose a file is, by the folder that it lies in."""
    path = Path(file)
    if path.is_relative_to(_MERBENCH):
        return "merbench"
    for folder in path.parents:
        package = path.parts[len(folder.parts)].partition(".")[0]
        if folder.name in ("site-packages", "dist-packages") or package in _packages(folder, only_own=False):
            return "own" if package not in LIBRARIES and package in _packages(folder, only_own=True) else "library"
    return "python" if any(path.is_relative_to(folder) for folder in _PYTHON) else "own"


def forget_origins() -> None:
    """Look at the installed packages again, since pip may have run."""
    origin_of_file.cache_clear()
    _packages.cache_clear()


@cache
def _packages(folder: Path, *, only_own: bool) -> frozenset[str]:
    """The packages that pip has put into a folder."""
    found: set[str] = set()
    with suppress(OSError):
        for info in folder.glob("*.dist-info") if only_own or str(folder) in sys.path else ():
            found |= _own_packages(info) if only_own else _top_names(_text(info / "RECORD"))
    # An editable install leaves only its import hook here, under a name that starts so.
    return frozenset(name for name in found if name and not name.startswith(("__", "_editable")))


def _own_packages(info: Path) -> set[str]:
    """Those of a plugin, or of a small distribution that came from a folder, a file or Git, and not from an index."""
    points = _text(info / "entry_points.txt").partition("[merbench]")[2].partition("\n[")[0]
    if offered := set(re.findall(r"=\s*(\w+)", points)):
        return offered | _top_names(_text(info / "RECORD"))
    source = _text(info / "direct_url.json")
    record = _text(info / "RECORD") if source and "editable" not in source else ""
    return _top_names(record) if record.count(".py,") <= MAX_OWN_MODULES else set()


def _top_names(record: str) -> set[str]:
    return {line.split("/")[0].split(".")[0] for line in record.splitlines()}


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8") if file.exists() else ""
