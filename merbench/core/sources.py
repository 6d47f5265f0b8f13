"""The fingerprint of a method's code: its own module, the modules that it imports, and its libraries' versions."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import metadata
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import merbench
from merbench.core import modules
from merbench.core.hookspecs import KINDS

# Libraries that are known by their version alone, even when a method's class is one of theirs.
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
_HOOKS = {kind.hook for kind in KINDS.values()}


@dataclass(frozen=True)
class Code:
    """A digest, and the modification time of each file that it was read from."""

    digest: str
    files: tuple[tuple[Path, int], ...]

    def edited_file(self) -> Path | None:
        return next((f for f, time in self.files if not f.exists() or f.stat().st_mtime_ns != time), None)


def code_of(target: Any) -> Code:
    """Fingerprint a class or a function. Comments, and other classes in its module, don't count."""
    package = target.__module__.partition(".")[0]
    name = target.__qualname__.partition(".")[0]
    parts = [target.__qualname__]
    files: dict[str, Path] = {}
    seen = set()
    queue = [target.__module__]
    while queue:
        module = queue.pop()
        top = module.partition(".")[0]
        if module in seen or (top in sys.stdlib_module_names and top != "__main__"):
            continue
        seen.add(module)
        file = None if top in LIBRARIES else modules.locate(module)
        if file is None or (top not in (package, "merbench") and modules.is_installed_library(file)):
            parts.append(f"{top} {version_of(top)}")
        elif file.is_file():
            source = getattr(sys.modules.get(module), "__plugin_source__", None)
            if source is None:
                source, files[module] = file.read_bytes(), file
            if file.suffix != ".py":
                parts.append(hashlib.sha256(source).hexdigest())
                continue
            digest, imports = _read(source, name if module == target.__module__ else None)
            parts.append(digest)
            parent = module if file.stem == "__init__" else module.rpartition(".")[0]
            queue += [found for statement in imports for found in _imported_modules(statement, parent)]
    modules.watch(files.items())
    digest = hashlib.sha256("\n".join(sorted(set(parts))).encode()).hexdigest()
    return Code(digest, tuple((file, file.stat().st_mtime_ns) for file in files.values()))


@cache
def version_of(library: str) -> str:
    """The installed version of a library, by the name under which it is imported."""
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(LIBRARIES.get(library, library))
    return " ".join(metadata.version(name) for name in sorted(set(_distributions().get(library, []))))


_distributions = cache(metadata.packages_distributions)


@lru_cache(maxsize=1024)
def _read(source: bytes, target: str | None) -> tuple[str, list[ast.Import | ast.ImportFrom]]:
    tree = ast.parse(source)
    tree.body = [node for node in tree.body if not _is_for_type_checkers(node)]
    finds_subclasses = b"__subclasses__" in source or b"__init_subclass__" in source
    if not finds_subclasses and any(isinstance(node, ast.ClassDef) and node.name == target for node in tree.body):
        tree.body = _without_other_methods(tree.body, target)
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest(), imports


def _is_for_type_checkers(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "TYPE_CHECKING"


def _without_other_methods(body: list[ast.stmt], target: str | None) -> list[ast.stmt]:
    """Leave out the hooks, and the plain classes that nothing else in the module names."""

    def is_optional(node: ast.stmt) -> bool:
        if isinstance(node, ast.FunctionDef):
            # A hook that does more than return its list might configure the target.
            statements = node.body[1:] if ast.get_docstring(node) else node.body
            return node.name in _HOOKS and all(isinstance(line, ast.Return) for line in statements)
        return (
            isinstance(node, ast.ClassDef)
            and node.name != target
            and all("dataclass" in ast.unparse(decorator) for decorator in node.decorator_list)
        )

    kept = {node for node in body if not is_optional(node)}
    while True:
        named = {inner.id for node in kept for inner in ast.walk(node) if isinstance(inner, ast.Name)}
        if named & {"globals", "eval", "vars"}:
            return body
        needed = {node for node in body if getattr(node, "name", None) in named} - kept
        if not needed:
            return [node for node in body if node in kept]
        kept |= needed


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
        elif base.partition(".")[0] not in LIBRARIES and modules.locate(f"{base}.{alias.name}"):
            yield f"{base}.{alias.name}"
        else:
            yield base
