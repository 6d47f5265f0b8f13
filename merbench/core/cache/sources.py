"""Follows the import statements of some modules, and digests the source that they lead to."""

import ast
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import resolve_name
from pathlib import Path

import merbench
from merbench.core.cache.hints import Hints
from merbench.core.cache.keys import digest, file_digest
from merbench.core.cache.origins import LIBRARIES, locate, origin_of_file, origin_of_module

# They decide whether a result is computed, and never what it is.
_BOOKKEEPING = ("merbench.core.cache.", "merbench.core.methods.isolation.")
_NEVER_RUN = ("TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'")


@dataclass(frozen=True)
class Source:
    """One module. Its comments and docstrings don't count in its `digest`."""

    file: Path
    digest: str
    own: bool
    hints: Hints


@dataclass
class Sources:
    """The modules that were reached, by name. `libraries` says of each whether own code imports it."""

    modules: dict[str, Source] = field(default_factory=dict)
    libraries: dict[str, bool] = field(default_factory=dict)

    def follow(self, names: Iterable[str], *, by_own: bool = True, only: tuple[str, str] | None = None) -> "Sources":
        """Add those modules and all that they import.

        Parameters
        ----------
        names : strings
        by_own : bool
            Whether own code uses them.
        only : (module, class), optional
            The other classes of that module don't count, unless this one uses them.
        """
        queue = [(name, by_own) for name in names]
        while queue:
            name, by_own = queue.pop()
            if (
                name in self.modules
                or name == "__main__"
                or name.startswith(_BOOKKEEPING)
                or (origin := origin_of_module(name)) == "python"
            ):
                continue
            top = name.partition(".")[0]
            if origin == "library" or (file := locate(name)) is None:
                self.libraries[top] = by_own or self.libraries.get(top, False)
            elif file.is_file():
                own = origin == "own"
                found = self.add(name, file, own=own, only=only[1] if only and only[0] == name else None)
                # Importing a.b runs a first. merbench's own packages hold nothing that a method would depend on.
                queue += [(module, own) for module in (*found, *name.rsplit(".", 1)[: own and "." in name])]
        return self

    def add(self, name: str, file: Path, *, own: bool = True, only: str | None = None) -> list[str]:
        """Add one module, and return the names of those that it imports."""
        text = getattr(sys.modules.get(name), "__dict__", {}).get("__plugin_source__")
        if text is None and file.suffix != ".py":
            self.modules[name] = Source(file, file_digest(file), own, Hints())
            return []
        text_digest, imports, hints = _read(file.read_bytes() if text is None else text, only, own)
        self.modules[name] = Source(file, text_digest, own, hints)
        parent = name if file.stem == "__init__" else name.rpartition(".")[0]
        return [found for statement in imports for found in _imported_modules(statement, parent)]


def source_digest(file: Path, text: bytes | None = None) -> str:
    """Digest one file of code, or the `text` that it had. It is empty for a file that can't be read."""
    own = origin_of_file(str(file)) != "merbench"
    try:
        if file.suffix != ".py":
            return file_digest(file)
        return _read(file.read_bytes() if text is None else text, None, own)[0]
    except OSError:
        return ""


@lru_cache(maxsize=2048)
def _read(source: bytes, target: str | None, own: bool) -> tuple[str, list[ast.Import | ast.ImportFrom], Hints]:
    try:
        tree = ast.parse(source)
        tree.body = [node for node in tree.body if not _never_runs(node)]
        hints = Hints.of(compile(tree, "", "exec", dont_inherit=True)) if own else Hints()
    except (SyntaxError, ValueError):  # Importing it will say so, and blame the right method.
        return digest(source.hex()), [], Hints()
    for node in _statements(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [line for line in node.body if not _does_nothing(line)]
    finds_subclasses = b"__subclasses__" in source or b"__init_subclass__" in source
    if not finds_subclasses and any(isinstance(node, ast.ClassDef) and node.name == target for node in tree.body):
        tree.body = _without_other_methods(tree.body, target)
    imports = [node for node in _statements(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    # Saved models keep the digest of own code, and its text changes less between versions of Python than its tree.
    return digest(ast.unparse(tree) if own else ast.dump(tree)), imports, hints


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but it leaves out the expressions, which are most of a tree."""
    yield node
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for inner in getattr(node, block, ()):
            yield from _statements(inner)


def _never_runs(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) in _NEVER_RUN


def _does_nothing(node: ast.stmt) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _without_other_methods(body: list[ast.stmt], target: str | None) -> list[ast.stmt]:
    """Leave out the hooks, and the plain classes that nothing else in the module names."""

    def is_optional(node: ast.stmt) -> bool:
        if isinstance(node, ast.FunctionDef):
            # A hook that does more than return its list might configure the target.
            return node.name.startswith("merbench_") and all(isinstance(line, ast.Return) for line in node.body)
        return (
            isinstance(node, ast.ClassDef)
            and node.name != target
            and all("dataclass" in ast.unparse(decorator) for decorator in node.decorator_list)
        )

    kept: set[ast.stmt] = set()
    needed = {node for node in body if not is_optional(node)}
    while needed:
        kept |= needed
        if len(kept) == len(body):
            break
        inside = [inner for node in needed for inner in ast.walk(node)]
        named = {inner.id for inner in inside if isinstance(inner, ast.Name)}
        if named & {"globals", "eval", "vars"} or any(getattr(inner, "attr", None) == "modules" for inner in inside):
            return body
        needed = {node for node in body if getattr(node, "name", None) in named} - kept
    return [node for node in body if node in kept]


def _imported_modules(statement: ast.Import | ast.ImportFrom, parent: str) -> Iterator[str]:
    if isinstance(statement, ast.Import):
        for alias in statement.names:
            yield alias.name
            yield alias.name.partition(".")[0]
        return
    try:
        base = resolve_name("." * statement.level + (statement.module or ""), parent)
    except ImportError:
        return
    for alias in statement.names:
        if base == "merbench" and alias.name in merbench._HOMES:
            yield merbench._HOMES[alias.name]
        elif base.partition(".")[0] not in LIBRARIES and locate(f"{base}.{alias.name}"):
            yield f"{base}.{alias.name}"
        else:
            yield base
