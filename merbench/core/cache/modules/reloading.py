"""Imports own modules afresh: those that have changed on the disk, and those that may have learnt something."""

import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module, invalidate_caches
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from merbench.core.cache.audit import inside_a_method, ledger
from merbench.core.cache.keys import Stamp, stamp_of
from merbench.core.cache.libraries import forget_libraries, library_digest
from merbench.core.cache.origins import NOTEBOOK, forget_origins, loaded_modules, locate, origin_of_file
from merbench.core.data.errors import InputError

if TYPE_CHECKING:
    from merbench.core.cache.code import Code

_watched: dict[str, Stamp | None] = {}
_libraries: dict[str, str] = {}


def watch(code: "Code") -> None:
    """Remember the modules that a cache key was made from. Raise `InputError` if one in memory is out of date."""
    for name, file in code.own_modules:
        if name != NOTEBOOK and not hasattr(sys.modules.get(name), "__plugin_source__"):
            if file not in _watched and name in sys.modules and _was_edited_since_import(sys.modules[name]):
                _watched[file] = None
                raise InputError(f"{file} was edited after this Python imported it. Run again, to load the new code.")
            _watched.setdefault(file, stamp_of(file))
    for name in filter(locate, code.libraries):
        now = library_digest(name, thorough=False)
        if _libraries.setdefault(name, now) != now and name in sys.modules:
            raise InputError(
                f"{name} was installed anew after this Python imported it. Restart Python or the notebook."
            )
        _libraries[name] = now


def forget_edited() -> None:
    """Make Python import own modules afresh if one of them has changed, or a file that one of them has read.

    They are dropped from `sys.modules`, since `importlib.reload` would leave the old classes in those that import them.
    """
    if inside_a_method():
        return
    forget_origins()
    forget_libraries()
    used = [one for known in ledger.entries.values() for one in known.values()]
    # A library or a module of merbench's is not ours to import again.
    used = [one for one in used if one.kind != "run" and (one.kind != "code" or origin_of_file(one.name) == "own")]
    if all(stamp_of(file) == stamp for file, stamp in _watched.items()) and all(one.holds() for one in used):
        return
    files = {*_watched, *ledger.entries, *(one.name for one in used if one.kind == "code")}
    stale = {
        name.partition(".")[0]
        for name, module in list(sys.modules.items())
        if name != NOTEBOOK and getattr(module, "__dict__", {}).get("__file__") in files
    }
    for name in [name for name in sys.modules if name.partition(".")[0] in stale]:
        del sys.modules[name]
    _watched.clear()
    ledger.clear(list(ledger.entries))
    invalidate_caches()


def import_afresh(files: Iterable[str]) -> bool:
    """Replace modules that a method has imported in the middle of a call, and say whether there were any.

    Such a module is in no snapshot, so what it has learnt can't be undone. `importlib.reload` would keep the globals
    that the call has added. A new process for each fold would do, but it takes 0.3 s to start, and 2 s with PyTorch,
    where a quick fold takes 2 ms.

    Parameters
    ----------
    files : strings
        The modules' files.
    """
    loaded = loaded_modules()
    names = [loaded[file] for file in dict.fromkeys(files) if file in loaded]
    for name in names:
        del sys.modules[name]
    for name in names:
        with suppress(ImportError):  # It was loaded from its path, and the method will do that again.
            import_module(name)
    return bool(names)


def _was_edited_since_import(module: ModuleType) -> bool:
    """An import leaves a bytecode file that is newer than the source, wherever it can write one."""
    spec = module.__spec__
    if sys.dont_write_bytecode or not spec or type(spec.loader) is not SourceFileLoader or not spec.cached:
        return False
    source, compiled = stamp_of(str(spec.origin)), stamp_of(spec.cached)
    return bool(source and compiled and compiled[1] < source[1] < time.time_ns()) and os.access(
        Path(spec.cached).parent, os.W_OK
    )
