"""Loads a ``--plugin`` file, in the parent and again in each worker."""

import hashlib
import linecache
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from merbench.core.cache.audit import auditing, inside_a_method, ledger
from merbench.core.cache.modules import loaded_plugins
from merbench.core.cache.modules.scopes import entered, running_plugin, start_scope
from merbench.core.data.errors import InputError


@dataclass(frozen=True)
class PluginFile:
    """The text travels with the path, so editing the file can't change a run that has begun.

    `group` has the paths of all the files that were given together with it, in their order, and its own.
    """

    path: Path
    source: bytes
    group: tuple[Path, ...]

    @classmethod
    def read(cls, path: Path | str) -> "PluginFile":
        path = Path(path).expanduser()
        try:
            return cls(path.resolve(), path.read_bytes(), (path.resolve(),))
        except OSError as error:
            raise InputError(f"--plugin {path}: {error.strerror}. Give the path of a Python file.") from None

    @classmethod
    def read_all(cls, paths: Iterable[Path | str], loaded: tuple[Path, ...] = ()) -> tuple["PluginFile", ...]:
        """Read files whose methods may create each other's.

        Parameters
        ----------
        paths : paths
        loaded : paths
            Files that belong to the group too, and need no loading.
        """
        files = {file.path: file for file in map(cls.read, paths) if file.path not in loaded}
        return tuple(replace(file, group=(*loaded, *files)) for file in files.values())

    def load(self) -> ModuleType:
        """Run the file. The modules beside it are imported afresh too."""
        # The name comes from the path, so that a file called random.py shadows nothing.
        name = f"merbench_plugin_{hashlib.sha256(bytes(self.path)).hexdigest()[:12]}"
        module = ModuleType(name)
        module.__file__ = str(self.path)
        vars(module)["__plugin_source__"] = self.source
        vars(module)["__plugin_group__"] = self.group
        if files_of_the_caller() is None:
            loaded_plugins.in_use[:] = self.group
        # While this file runs, it must not find the later ones as an earlier run has left them.
        for path in self.group[self.group.index(self.path) :]:
            loaded_plugins.modules.pop(path, None)
        ledger.clear(start_scope(self.path, module))
        sys.modules[name] = module
        lines = decode_source(self.source).splitlines(keepends=True)
        linecache.cache[str(self.path)] = (len(self.source), None, lines, str(self.path))
        with entered(self.path), auditing():
            exec(compile(self.source, self.path, "exec"), vars(module))
        loaded_plugins.modules[self.path] = module
        return module


def files_of_the_caller() -> tuple[Path, ...] | None:
    """Return the plugin files that the calling method was given with, or None if the caller is no method."""
    # A file's own group comes first, because a model may be used long after another run has begun.
    namespaces = [frame.f_globals for frame, _ in traceback.walk_stack(sys._getframe())]
    if module := running_plugin():
        namespaces.append(vars(module))
    for namespace in namespaces:
        if "__plugin_group__" in namespace:
            return namespace["__plugin_group__"]
    return tuple(loaded_plugins.in_use) if inside_a_method() else None
