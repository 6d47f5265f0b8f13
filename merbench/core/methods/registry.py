"""Collects every method on offer: built in, installed, or in a ``--plugin`` file."""

from __future__ import annotations

import os
import re
import tomllib
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial, reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, get_args
from weakref import WeakKeyDictionary

import pluggy

from merbench import __version__
from merbench.core.cache.audit import auditing, inside_a_method, note_use
from merbench.core.cache.dependencies import Dependency
from merbench.core.cache.libraries import installed_plugins
from merbench.core.cache.modules import loaded_plugins
from merbench.core.cache.modules.plugin_files import PluginFile, files_of_the_caller
from merbench.core.cache.modules.reloading import forget_edited
from merbench.core.cache.modules.scopes import entered
from merbench.core.cache.origins import locate
from merbench.core.cache.sources import source_digest
from merbench.core.data.errors import InputError, MethodError, describe, suggest
from merbench.core.methods.hookspecs import KINDS, Fidelity, Hooks, Method, hookimpl

# These count only if they are set before a plugin imports the library. The workers inherit them. With the second,
# PyTorch does on the CPU what Apple's GPUs can't.
_ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "PYTORCH_ENABLE_MPS_FALLBACK": "1"}


@dataclass(frozen=True)
class Provider:
    """A distribution, or a ``--plugin`` file, which has no version."""

    name: str
    version: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


BUILT_IN = Provider("merbench", __version__)


@dataclass(frozen=True)
class Entry:
    """A method, and who offers it. `plugin` is the ``--plugin`` file, if that is who."""

    kind: str
    method: Method
    provider: Provider
    plugin: Path | None = None

    @property
    def title(self) -> str:
        return f'{KINDS[self.kind].noun} "{self.method.name}" (from {self.provider})'

    @property
    def full_name(self) -> str:
        return f"{self.provider.name}/{self.method.name}"

    def load(self) -> type:
        """Import the target, and check that it has what its kind needs."""
        target: Any = self.method.target
        if isinstance(target, str):
            module, _, attribute = target.partition(":")
            try:
                with entered(self.plugin), auditing():
                    target = reduce(getattr, attribute.split("."), import_module(module))
            except (Exception, SystemExit) as error:
                message = f"{self.title}: its target {self.method.target} does not import: {describe(error)}"
                raise MethodError(message, traceback.format_exc()) from None
        if not isinstance(target, type):
            raise MethodError(f"{self.title}: its target {self.method.target} is not a class")
        if call := KINDS[self.kind].lacking(target):
            raise MethodError(f"{self.title}: {target.__name__} has no method {call}(). Is it under the right hook?")
        if inside_a_method():
            self._note_use(target)
        return target

    def _note_use(self, target: type) -> None:
        """Make the results of the method that is asking for this one depend on this one's code."""
        if self.plugin and (module := loaded_plugins.modules.get(self.plugin)):
            # The text as it was loaded, since the file may have been edited during the run.
            note_use(Dependency("code", str(self.plugin), source_digest(self.plugin, module.__plugin_source__)))
        if self.plugin in loaded_plugins.in_use:
            # In a run without this file, the same name may mean another method.
            note_use(Dependency.now("plugin", str(self.plugin)))
        with entered(self.plugin):
            file = locate(target.__module__)
        if file:
            note_use(Dependency.now("code", str(file)))


# What the hooks of each loaded --plugin file have returned, so that a method can create one without running them again.
_offered: WeakKeyDictionary[ModuleType, list[Entry]] = WeakKeyDictionary()


class Registry:
    """The methods on offer. A broken plugin ends up in `problems` and takes no other with it.

    Parameters
    ----------
    plugin_files : paths
    nested : bool
        Begin no new run. If a method is calling, offer the files that it was given with too, as they were loaded.
    """

    def __init__(self, plugin_files: Iterable[Path | str] = (), *, nested: bool = False) -> None:
        given = (files_of_the_caller() or ()) if nested else ()
        inherited = {path: loaded_plugins.modules[path] for path in given if path in loaded_plugins.modules}
        self.files = PluginFile.read_all(plugin_files, tuple(inherited))
        if not nested and files_of_the_caller() is None:
            loaded_plugins.in_use[:] = [file.path for file in self.files]
        self.entries: list[Entry] = []
        self.problems: list[str] = []
        self._manager = pluggy.PluginManager("merbench")
        self._manager.add_hookspecs(Hooks)
        forget_edited()
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)

        table = _built_in_table()
        self.defaults: dict[str, str] = {kind: f"{BUILT_IN.name}/{name}" for kind, name in table["defaults"].items()}
        self._add("built-in methods", BUILT_IN, partial(_built_in_plugin, table))
        # pluggy's own loader stops at the first plugin that raises, and skips a repeated name in silence.
        for point in installed_plugins():
            provider = Provider(point.dist.name, point.dist.version) if point.dist else Provider(point.module)
            self._add(f'plugin "{point.name}" (from {provider})', provider, point.load)
        for path, module in inherited.items():
            if module in _offered:
                self.entries += _offered[module]
            else:  # A worker loads the files, and calls no hook until now.
                self._add_file(path, partial(loaded_plugins.modules.__getitem__, path))
        for file in self.files:
            self._add_file(file.path, file.load)
        self.entries.sort(key=lambda entry: (list(KINDS).index(entry.kind), entry.method.name))

    def of_kind(self, kind: str | None) -> list[Entry]:
        if kind is not None and kind not in KINDS:
            raise InputError(f'no kind of method "{kind}". {suggest(kind, KINDS)}')
        return [entry for entry in self.entries if kind in (None, entry.kind)]

    def find(self, kind: str, name: str) -> Entry:
        """Look up ``NAME``, or ``PROVIDER/NAME``."""
        entries = self.of_kind(kind)
        found = [entry for entry in entries if name in (entry.method.name, entry.full_name)]
        if len(found) > 1:
            raise InputError(_clash(found))
        if found:
            return found[0]
        message = f'no {KINDS[kind].noun} "{name}". '
        if other := next((entry for entry in self.entries if entry.method.name == name), None):
            message += f'That name is of the kind "{other.kind}".'
        else:
            message += suggest(name, (entry.method.name for entry in entries))
        raise InputError("\n".join([f"{message} (merbench list {kind})", *self.problems]))

    def error_of(self, entry: Entry) -> str | None:
        """What is wrong with an entry, as far as can be seen without importing its target."""
        namesakes = [other for other in self.of_kind(entry.kind) if other.method.name == entry.method.name]
        if len(namesakes) > 1:
            return _clash(namesakes)
        target = entry.method.target
        with entered(entry.plugin):
            if isinstance(target, str) and locate(module := target.partition(":")[0]) is None:
                return f"{entry.title}: its target {target} does not import: there is no module {module}"
        return None

    def _add_file(self, path: Path, load: Callable[[], ModuleType]) -> None:
        offered: list[Entry] = []

        def load_and_remember() -> ModuleType:
            # Before its hooks run, since one of them may call merbench.create.
            _offered[module := load()] = offered
            return module

        self._add(f"plugin {path}", Provider(path.name), load_and_remember, path)
        offered += [entry for entry in self.entries if entry.plugin == path]

    def _add(self, title: str, provider: Provider, load: Callable[[], object], file: Path | None = None) -> None:
        try:
            with auditing():
                plugin = load()
            if self._manager.is_registered(plugin):
                return
            self._manager.register(plugin, name=title)
        except (Exception, SystemExit) as error:
            self.problems.append(f"{title} does not load: {describe(error)}")
            return
        self.problems += [f"{title}: {problem}" for problem in self._hook_problems(plugin)]
        for kind, spec in KINDS.items():
            for implementation in getattr(self._manager.hook, spec.hook).get_hookimpls():
                if implementation.plugin is not plugin:
                    continue
                try:
                    with entered(file), auditing():
                        methods = _methods(implementation.function())
                    self.entries += [Entry(kind, method, provider, file) for method in methods]
                except (Exception, SystemExit) as error:
                    self.problems.append(f"{title}: {spec.hook}() failed: {describe(error)}")

    def _hook_problems(self, plugin: object) -> list[str]:
        hooks = [kind.hook for kind in KINDS.values()]
        marked = {caller.name for caller in self._manager.get_hookcallers(plugin) or []}
        problems = [f'no hook "{name}". {suggest(name, hooks)}' for name in sorted(marked - set(hooks))]
        problems += [f"{name} lacks its @hookimpl" for name in hooks if hasattr(plugin, name) and name not in marked]
        return problems or ([] if marked else ["it has no function marked @hookimpl"])


def _methods(returned: Any) -> list[Method]:
    if isinstance(returned, Method) or not isinstance(returned, Iterable):
        raise InputError(f"it must return a list of Method records, not {type(returned).__name__}")
    methods = list(returned)
    for method in methods:
        if not isinstance(method, Method):
            raise InputError(f"it must return a list of Method records, and the list holds {method!r}")
        if not isinstance(method.name, str) or not re.fullmatch(r"[^/\s]+", method.name):
            raise InputError(f"the name {method.name!r} must be a word without spaces or slashes")
        if method.fidelity not in get_args(Fidelity):
            raise InputError(f'"{method.name}": no fidelity {method.fidelity!r}. {suggest("", get_args(Fidelity))}')
        lazy = isinstance(method.target, str) and re.fullmatch(r"\w[\w.]*:[\w.]+", method.target)
        if not lazy and not isinstance(method.target, type):
            raise InputError(f'the target of "{method.name}" must be a class or "module:Class", not {method.target!r}')
    return methods


def _clash(entries: list[Entry]) -> str:
    first = entries[0]
    providers = " and by ".join(str(entry.provider) for entry in entries)
    names = dict.fromkeys(f'"{entry.full_name}"' for entry in entries)
    cure = f"Write {' or '.join(names)}, or rename one." if len(names) == len(entries) else "Rename one."
    return f'{KINDS[first.kind].noun} "{first.method.name}" is offered by {providers}. {cure}'


@cache
def _built_in_table() -> dict[str, Any]:
    # A wheel has the file inside the package; a checkout has it beside the package.
    package = Path(__file__).parents[2]
    file = inside if (inside := package / "registry.toml").exists() else package.parent / "registry.toml"
    return tomllib.loads(file.read_text(encoding="utf-8"))


def _built_in_plugin(table: dict[str, Any]) -> object:
    def hook_for(kind: str) -> Callable[[], list[Method]]:
        return hookimpl(lambda: [Method(name, **fields) for name, fields in table.get(kind, {}).items()])

    return SimpleNamespace(**{spec.hook: hook_for(kind) for kind, spec in KINDS.items()})
