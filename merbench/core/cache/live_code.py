"""Describes a class or a function as it is in memory.

Its source may be missing, as in a notebook, or say too little, as when a factory makes two classes from one text.
"""

import dis
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from merbench.core.cache.hints import Hints
from merbench.core.cache.origins import Origin, is_importable, origin_of_module, origin_of_namespace
from merbench.core.cache.values import Describer

_NO_EFFECT = ("NOP", "RESUME", "EXTENDED_ARG")
_HEAP_TYPE = 1 << 9


class LiveCode(Describer):
    """Follows own code through its bytecode, defaults, closures and the globals that it names.

    Parameters
    ----------
    followed : origins
        Whose code to look into. Other code counts by its name, and its module is noted.
    portable : bool
        Leave out absolute paths, so that the digest holds on another machine.

    Attributes
    ----------
    modules : set of str
        The modules that were met.
    names : set of str
        The names in the functions that were followed.
    hints : Hints
        Those of the functions that have no source file, and of the strings and paths that any function names.
    """

    def __init__(self, followed: tuple[Origin, ...] = ("own",), *, portable: bool = False) -> None:
        super().__init__()
        self.modules: set[str] = set()
        self.names: set[str] = set()
        self.hints = Hints()
        self._followed, self._portable = followed, portable
        self._strings: set[str] = set()

    def of(self, value: Any) -> str:
        found = super().of(value)
        self.hints |= Hints(frozenset(self._strings))
        return found

    def text(self, value: str) -> Any:
        if len(value) < 250 and len(self._strings) < 1000 and value.isprintable():
            self._strings.add(value)
        return "" if self._portable and Path(value).is_absolute() else value

    def path(self, value: PurePath) -> Any:
        return self.text(str(value))

    def code(self, value: type | FunctionType | ModuleType) -> Any:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if is_importable(value) and origin_of_module(value.__module__) not in self._followed:
            self.modules.add(value.__module__)
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            return self._function(value)
        return self._class(value) if value.__flags__ & _HEAP_TYPE else value.__qualname__

    def _class(self, target: type) -> Any:
        hidden = len(self.opaque)
        # Names such as __doc__ and __dataclass_fields__ only repeat what the functions do.
        attributes = {
            name: self.describe(value)
            for name, value in sorted(vars(target).items())
            if isinstance(value, FunctionType) or not (name.startswith(("__", "_abc_")) or _is_a_slot(value))
        }
        self._excuse(hidden, target.__module__ if is_importable(target) else "")
        return [target.__qualname__, self.describe([*target.__bases__, type(target)]), attributes]

    def _function(self, function: FunctionType) -> Any:
        namespace, hidden, cells = function.__globals__, len(self.opaque), []
        module = str(namespace.get("__name__", ""))
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # It is empty.
                cells.append(cell.cell_contents)
        given = self.describe([cells, function.__defaults__, function.__kwdefaults__])
        if origin_of_namespace(namespace) not in self._followed:  # A library's decorator around own code.
            self._excuse(hidden, module)
            return [function.__code__.co_qualname, given]
        hints, hidden = Hints.of(function.__code__), len(self.opaque)
        self.names |= hints.names
        used = {name: self._global(namespace[name], hints) for name in global_names(function) if name in namespace}
        attributes = {name: value for name, value in vars(function).items() if not name.startswith("__")}
        description = [self._bytecode(function.__code__), given, used, self.describe(attributes)]
        if not self._excuse(hidden, module if vars(sys.modules.get(module, sys)) is namespace else ""):
            self.hints |= hints
            self.modules.update(_imports(function))
            self.opaque += sorted({"globals", "exec"}.intersection(hints.names))
            self.opaque += ["eval"] * ("eval" in global_names(function))
        return description

    def _global(self, value: Any, hints: Hints, depth: int = 0) -> Any:
        """Of a module, the attributes that the function names. A notebook may have set one."""
        if not isinstance(value, ModuleType) or depth > 3 or origin_of_namespace(vars(value)) not in self._followed:
            return self.describe(value)
        hidden, names = len(self.opaque), sorted(name for name in hints.names & vars(value).keys() if name[:2] != "__")
        attributes = {name: self._global(vars(value)[name], hints, depth + 1) for name in names}
        self._excuse(hidden, value.__name__)
        return attributes

    def _excuse(self, hidden: int, module: str) -> bool:
        """Where a module has a file, its source stands for the values in it that can't be seen."""
        if has_file := module != "__main__" and hasattr(sys.modules.get(module), "__file__"):
            self.modules.add(module)
            del self.opaque[hidden:]
        return has_file

    def _bytecode(self, code: CodeType) -> Any:
        steps = [
            [step.opname, self._bytecode(step.argval) if isinstance(step.argval, CodeType) else _constant(step.argval)]
            for step in dis.get_instructions(code)
            if step.opname not in _NO_EFFECT
        ]
        # Before Python 3.12, dis doesn't give the names of a call's keyword arguments.
        keywords = [_constant(value) for value in code.co_consts if isinstance(value, tuple)]
        return [
            code.co_varnames,
            code.co_argcount,
            code.co_kwonlyargcount,
            code.co_exceptiontable.hex(),
            keywords,
            steps,
        ]


def global_names(function: FunctionType) -> list[str]:
    """List the globals that a function reads or sets."""
    steps = _steps(function.__code__)
    return sorted({step.argval for step in steps if step.opname.endswith("_GLOBAL") or step.opname == "LOAD_NAME"})


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _steps(inner)


def _imports(function: FunctionType) -> Iterator[str]:
    steps = [step for step in _steps(function.__code__) if step.opname not in _NO_EFFECT]
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError):
                yield (base := resolve_name("." * level.argval + step.argval, function.__globals__.get("__package__")))
                yield from (f"{base}.{name}" for name in names.argval or ())


def _constant(value: Any) -> Any:
    if isinstance(value, tuple | frozenset):
        items = [_constant(item) for item in value]
        return items if isinstance(value, tuple) else sorted(items, key=repr)
    return repr(value)


def _is_a_slot(value: Any) -> bool:
    return type(value).__name__ in ("member_descriptor", "getset_descriptor", "_tuplegetter")
