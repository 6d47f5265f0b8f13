"""Gives each ``--plugin`` file its own imports, so that two of them can each have a ``model.py``.

Python knows one module for each name. So when another plugin's turn comes, the modules and the search paths of the
last one are taken out of `sys`, and its own are put in. With one plugin file nothing is ever moved.
"""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from merbench.core.cache.origins import has_by_name, origin_of_file


class _Scope:
    def __init__(self, plugin: Path) -> None:
        self.plugin = plugin
        self.main: ModuleType | None = None
        self.modules: dict[str, ModuleType] = {}
        self.first_paths: list[str] = []
        self.last_paths = [str(plugin.parent)]
        self._hidden: dict[str, ModuleType] = {}
        self._seen: set[str] = set()
        self._beside = {path.stem for path in plugin.parent.glob("*.py")}
        self._beside |= {path.parent.name for path in plugin.parent.glob("*/__init__.py")}

    def holds(self, file: str | None) -> bool:
        roots = (*self.first_paths, *self.last_paths)
        return (
            file is not None
            and origin_of_file(file) == "own"
            and any(Path(file).is_relative_to(Path(root).absolute()) for root in roots)
        )

    def move_in(self) -> None:
        for top in (self._beside | {name.partition(".")[0] for name in self.modules}) & sys.modules.keys():
            file = getattr(sys.modules[top], "__file__", None)
            if top in self.modules or (
                file and top != "__main__" and origin_of_file(file) == "own" and not self.holds(file)
            ):
                self._hidden |= {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] == top}
        sys.modules.update(self.modules)
        sys.path[:] = [*self.first_paths, *sys.path, *self.last_paths]

    def move_out(self) -> None:
        for name, module in self.modules.items():
            if sys.modules.get(name) is module:
                del sys.modules[name]
        sys.modules.update(self._hidden)
        self._hidden = {}
        for path in self.first_paths:
            if path in sys.path:
                sys.path.remove(path)
        for path in self.last_paths:
            if path in sys.path:
                del sys.path[-1 - sys.path[::-1].index(path)]

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """What is imported inside, from this plugin's folders, becomes its own."""
        if len(self._seen) != len(sys.modules):
            self._seen = set(sys.modules)
        paths, changes = list(sys.path), _Finder.changes
        try:
            yield
        finally:
            if paths != sys.path:
                old = [i for i, path in enumerate(sys.path) if path in paths]
                for i, path in enumerate(sys.path):
                    if path not in (*paths, *self.first_paths, *self.last_paths):
                        (self.first_paths if i < max(old, default=0) else self.last_paths).append(path)
            if len(self._seen) != len(sys.modules) or changes != _Finder.changes:
                for name in (sys.modules.keys() - self._seen) | (self.modules.keys() & sys.modules.keys()):
                    if sys.modules[name] is not self.main and self.holds(_place(sys.modules[name])):
                        self.modules[name] = sys.modules[name]
                self._seen = set(sys.modules)


class _FromSource(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # Python's bytecode file misses an edit that keeps the size and falls in the same second.
        return self.source_to_code(self.get_data(self.path), self.path)


class _Finder:
    """Prefers the module beside the plugin to its namesake in the working directory."""

    changes = 0
    usual_paths: frozenset[str] = frozenset()

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if not _running or not (spec := PathFinder.find_spec(name, path)):
            return None
        scope = _running[-1]
        if not spec.has_location or not spec.origin or origin_of_file(spec.origin) != "own":
            return spec
        before = [entry for entry in sys.path if entry not in _Finder.usual_paths]
        if (
            path is None
            and (beside := PathFinder.find_spec(name, [*before, str(scope.plugin.parent)]))
            and beside.origin
        ):
            spec = beside
        if spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _FromSource(name, spec.origin)
        cls.changes += 1
        return spec


_scopes: dict[Path, _Scope] = {}
_moved_in: _Scope | None = None
_running: list[_Scope] = []


def start_scope(plugin: Path, main: ModuleType) -> list[str]:
    """Begin anew for a plugin file, whose modules will be imported afresh. Returns the files of the old ones."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    if not _running:
        _switch_to(None)
        _Finder.usual_paths = frozenset(sys.path)
    old, _scopes[plugin] = _scopes.get(plugin), _Scope(plugin)
    _scopes[plugin].main = main
    invalidate_caches()
    return [str(plugin), *(place for module in (old.modules.values() if old else ()) if (place := _place(module)))]


@contextmanager
def entered(plugin: Path | None) -> Iterator[None]:
    """Run with the imports of that plugin file."""
    if plugin is None or (scope := _scopes.get(plugin)) is None or scope in _running[-1:]:
        yield
        return
    _switch_to(scope)
    _running.append(scope)
    try:
        with scope.collecting():
            yield
    finally:
        _running.pop()
        if _running:
            _switch_to(_running[-1])


def running_plugin() -> ModuleType | None:
    """Return the module of the plugin file whose imports are in force."""
    return _running[-1].main if _running else None


def scope_of(target: Any) -> Path | None:
    """Find the plugin file among whose modules a class or a function was defined."""
    for scope in _scopes.values():
        for module in (scope.main, scope.modules.get(getattr(target, "__module__", ""))):
            if module and (getattr(target, "__globals__", None) is vars(module) or _defines(module, target)):
                return scope.plugin
    return None


def dumps(value: Any) -> bytes:
    """Pickle for a worker, which then finds what a plugin file imported through that plugin, and not by name."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, type | FunctionType | ModuleType):
                name = value.__name__ if isinstance(value, ModuleType) else value.__module__
                for scope in _scopes.values():
                    if (module := scope.modules.get(name)) and (module is value or _defines(module, value)):
                        return _find, (scope.plugin, name, "" if module is value else value.__qualname__)
            return super().reducer_override(value)

    Pickler(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def _find(plugin: Path, module: str, qualified_name: str) -> Any:
    with entered(plugin):
        return reduce(getattr, filter(None, qualified_name.split(".")), import_module(module))


def _defines(module: ModuleType, target: Any) -> bool:
    return has_by_name(module, target) and target.__module__ == module.__name__


def _place(module: ModuleType) -> str | None:
    namespace = getattr(module, "__dict__", {})
    return namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None)


def _switch_to(scope: _Scope | None) -> None:
    global _moved_in
    if scope is _moved_in:
        return
    if _moved_in:
        _moved_in.move_out()
    _moved_in = scope
    if scope:
        scope.move_in()
