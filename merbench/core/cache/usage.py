"""Puts together the record of what a method has used, beyond what its key covers."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from merbench.core.cache.audit import ledger
from merbench.core.cache.code import Code
from merbench.core.cache.dependencies import Dependency
from merbench.core.cache.hints import OPENED_BY_COMPILED_CODE, Hints
from merbench.core.cache.keys import stamp_of
from merbench.core.cache.origins import origin_of_file, origin_of_namespace
from merbench.core.cache.sources import Sources, source_digest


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
        usage, found, hints = cls(own_modules={name for name, _ in code.own_modules}), Sources(), list(code.hints)
        keyed = {file for _, file in code.own_modules} | {str(file) for file, _ in code.files}
        names, owners, imported = _loaded_modules(), [file for _, file in code.own_modules], {}
        seen, hinted = set(keyed), 0
        while owners or hinted < len(hints):
            for _, hint in hints[hinted:]:
                if hint.imports_by_name:
                    found.follow([*hint.loaded_modules(), *_importable_own_modules(names)])
            hinted = len(hints)
            for used in list(ledger.entries.get(owners.pop(), {}).values()) if owners else ():
                if used.kind != "code":
                    usage.dependencies.add(used)
                elif used.name in names and used.name not in keyed:
                    imported[used.name] = used
                    found.follow([names[used.name]])
                elif used.name not in keyed and origin_of_file(used.name) == "own":  # It was run from its path.
                    usage.dependencies.add(used)
                    if used.state:
                        imported[used.name] = used
                        found.follow(found.add(f"<{used.name}>", Path(used.name)))
            for name, source in found.modules.items():
                if (file := str(source.file)) not in seen:
                    seen.add(file)
                    usage.dependencies.add(imported.get(file) or Dependency("code", file, source_digest(source.file)))
                    if source.own:
                        usage.own_modules.add(name)
                        owners.append(file)
                        hints.append((source.file.parent, source.hints))
                        usage._add_variables(source.hints)
        usage.dependencies |= {Dependency.now("library", name) for name in found.libraries.keys() - code.libraries}
        for folder, hint in hints:
            usage._add_named_files(folder, hint, began_ns)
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


def _loaded_modules() -> dict[str, str]:
    """Names by file."""
    namespaces = ((name, getattr(module, "__dict__", {})) for name, module in list(sys.modules.items()))
    return {file: name for name, namespace in namespaces if isinstance(file := namespace.get("__file__"), str)}


def _importable_own_modules(names: dict[str, str]) -> list[str]:
    """An import of a module that is loaded already leaves no trace, so any of them may have been meant."""
    namespaces = ((name, vars(sys.modules[name])) for name in names.values() if name in sys.modules)
    return [name for name, own in namespaces if "__plugin_source__" not in own and origin_of_namespace(own) == "own"]
