"""Puts together the record of what a method has used, beyond what its key covers."""

import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from merbench.core.cache.audit import ledger
from merbench.core.cache.code import Code
from merbench.core.cache.dependencies import Dependency
from merbench.core.cache.hints import OPENED_BY_COMPILED_CODE, Hints
from merbench.core.cache.keys import stamp_of
from merbench.core.cache.origins import loaded_modules, origin_of_file, origin_of_namespace
from merbench.core.cache.sources import Source, Sources, source_digest


@dataclass
class Usage:
    """What some code has used so far in this process.

    Attributes
    ----------
    dependencies : set of Dependency
    own_modules : set of str
        The names of the own modules that it can reach.
    named_files : set of str
        The files that its strings may name.
    """

    dependencies: set[Dependency] = field(default_factory=set)
    own_modules: set[str] = field(default_factory=set)
    named_files: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, code: Code, began_ns: int) -> "Usage":
        """Follow the ledger from the code's modules. A file that is newer than `began_ns` is the run's own output."""
        search = _Search(code)
        search.run()
        usage = cls(search.dependencies, {name for name, _ in code.own_modules})
        usage.dependencies |= {Dependency.now("library", n) for n in search.found.libraries.keys() - code.libraries}
        for folder, hints in code.hints:
            usage._add_named_files(folder, hints, began_ns)
        for name, source in search.own_sources.items():
            usage.own_modules.add(name)
            usage._add_variables(source.hints)
            usage._add_named_files(source.file.parent, source.hints, began_ns)
        return usage

    def _add_variables(self, hints: Hints) -> None:
        # Another search path may lead the same import to another file.
        self.dependencies |= {Dependency.now("variable", name) for name in ("PYTHONPATH", *hints.variables())}

    def _add_named_files(self, folder: Path, hints: Hints, began_ns: int) -> None:
        for file in map(str, hints.files(folder)):
            self.named_files.add(file)
            if (stamp := stamp_of(file)) is None or stamp[1] < began_ns:
                compiled = file.lower().endswith(OPENED_BY_COMPILED_CODE) and stamp is not None
                self.dependencies.add(Dependency.now("file" if compiled else "presence", file))
                if compiled and Path(file).is_relative_to(Path.cwd()):
                    self.dependencies.add(Dependency.now("directory", ""))


class _Search:
    """Finds the modules that some code reaches when it runs, and that its key doesn't cover."""

    def __init__(self, code: Code) -> None:
        self.found = Sources()
        self.own_sources: dict[str, Source] = {}
        self.dependencies: set[Dependency] = set()
        self._code = code
        self._keyed = {file for _, file in code.own_modules} | {str(file) for file, _ in code.files}
        self._seen = set(self._keyed)
        self._as_imported: dict[str, Dependency] = {}

    @cached_property
    def _names(self) -> dict[str, str]:
        return loaded_modules()

    def run(self) -> None:
        for _, hints in self._code.hints:
            self._follow_hints(hints)
        waiting = [file for _, file in self._code.own_modules]
        while waiting:
            self._follow_ledger(waiting.pop())
            while new := self._take_new_modules():
                for source in new:
                    self._follow_hints(source.hints)
                    waiting.append(str(source.file))

    def _follow_hints(self, hints: Hints) -> None:
        if hints.imports_by_name:
            self.found.follow([*hints.loaded_modules(), *_importable_own_modules(self._names)])

    def _follow_ledger(self, owner: str) -> None:
        for used in list(ledger.entries.get(owner, {}).values()):
            if used.kind != "code":
                self.dependencies.add(used)
            elif used.name not in self._keyed:
                self._follow_import(used)

    def _follow_import(self, used: Dependency) -> None:
        if own := origin_of_file(used.name) == "own":
            self.dependencies.add(used)
        if used.name in self._names:
            self._as_imported[used.name] = used
            self.found.follow([self._names[used.name]])
        elif own and used.state:  # It was run from its path, or another plugin file has imported it.
            self._as_imported[used.name] = used
            self.found.follow(self.found.add(f"<{used.name}>", Path(used.name)))

    def _take_new_modules(self) -> list[Source]:
        """Depend on each module that was found since the last time, and return the own ones."""
        own = []
        for name, source in self.found.modules.items():
            if (file := str(source.file)) not in self._seen:
                self._seen.add(file)
                used = self._as_imported.get(file) or Dependency("code", file, source_digest(source.file))
                self.dependencies.add(used)
                if source.own:
                    self.own_sources[name] = source
                    own.append(source)
        return own


def _importable_own_modules(names: dict[str, str]) -> list[str]:
    """An import of a module that is loaded already leaves no trace, so any of them may have been meant."""
    namespaces = ((name, vars(sys.modules[name])) for name in names.values() if name in sys.modules)
    return [name for name, own in namespaces if "__plugin_source__" not in own and origin_of_namespace(own) == "own"]
