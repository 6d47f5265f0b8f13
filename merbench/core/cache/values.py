"""Digests any value by what it holds, in the same way in every process."""

import copyreg
import hashlib
import io
import logging
import os
import sys
import threading
from functools import cached_property
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from merbench.core.cache.keys import digest
from merbench.core.data.clips import LazyFrames

# They can't be pickled, or reach far into the process, and they hold nothing that a result depends on.
WITHOUT_CONTENT = (
    io.IOBase, logging.Logger, type(os.environ), type(threading.Lock()), type(threading.RLock()),
)  # fmt: skip


class Describer:
    """A subclass says how paths and code count.

    Attributes
    ----------
    opaque : list of str
        The types of the values whose content could not be seen.
    """

    def __init__(self) -> None:
        self.opaque: list[str] = []
        # The value is kept so that no other can get its address.
        self._known: dict[int, tuple[Any, Any]] = {}

    def of(self, value: Any) -> str:
        """Digest a value."""
        return digest(self.describe(value))

    def describe(self, value: Any) -> Any:
        """Turn a value into something that JSON can hold."""
        if type(value) is str:
            return self.text(value)
        if value is None or type(value) in (bool, int, float):
            return value
        if id(value) not in self._known:
            self._known[id(value)] = (value, "itself")
            self._known[id(value)] = (value, [digest(self._content(value))])
        return self._known[id(value)][1]

    def text(self, value: str) -> Any:
        """Describe a string."""
        return value

    def path(self, value: PurePath) -> Any:
        """Describe a path."""
        return str(value)

    def sequence(self, values: Any) -> Any:
        """Describe the items of a list."""
        return [self.describe(item) for item in values]

    def code(self, value: type | FunctionType | ModuleType) -> Any:
        """Describe a class, a function or a module."""
        raise NotImplementedError

    def _content(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, type | FunctionType | ModuleType):
            return self.code(value)
        if isinstance(value, PurePath):
            return ["path", self.path(value)]
        if kind in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if kind in (list, tuple, LazyFrames):
            return [kind.__name__, self.sequence(value)]
        if kind in (set, frozenset):
            return ["set", sorted(map(self.of, value))]
        if kind in (dict, MappingProxyType):
            return ["dict", [[self.describe(key), self.describe(item)] for key, item in value.items()]]
        if isinstance(value, np.ndarray | np.generic) and not isinstance(value, np.ma.MaskedArray):
            return [
                value.dtype.str,
                value.shape,
                self.describe(value.tolist()) if value.dtype.hasobject else _bytes(value),
            ]
        if isinstance(value, WITHOUT_CONTENT):
            return kind.__name__
        return self._object(value)

    def _object(self, value: Any) -> Any:
        if isinstance(value, MethodType):
            return self.describe([value.__func__, value.__self__])
        if isinstance(value, BuiltinFunctionType):
            return [value.__qualname__, self.describe(value.__self__)]
        if isinstance(value, property):
            return self.describe([value.fget, value.fset])
        attributes = getattr(value, "__dict__", {})
        # Decorators that make an object of a function: staticmethod, lru_cache, numba's.
        if isinstance(value, staticmethod | classmethod):
            return [type(value).__name__, self.describe(value.__func__)]
        if "__wrapped__" in attributes and type(value).__module__.partition(".")[0] in ("functools", "numba"):
            return self.describe([type(value), attributes["__wrapped__"], attributes.get("targetoptions")])
        if isinstance(value, cached_property):
            return self.describe(value.func)
        try:
            parts = self._parts(value)
        except Exception:  # An object may refuse to be pickled with any error.
            self.opaque.append(type(value).__name__)
            parts = [type(value)]
        return self.describe(parts)

    def _parts(self, value: Any) -> list[Any]:
        """What pickle would store. A pickle's bytes won't do, since they differ between processes and versions."""
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            plain = value.detach().cpu()
            return [str(plain.dtype), list(plain.shape), plain.reshape(-1).contiguous().view(torch.uint8).numpy()]
        reduce: Any = copyreg.dispatch_table.get(type(value))
        parts = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(parts, str):
            return [type(value), parts]
        if len(parts) > 2 and type(state := parts[2]) is dict:
            remembered = {name for name in state if isinstance(getattr(type(value), str(name), None), cached_property)}
            parts = (*parts[:2], {name: item for name, item in state.items() if name not in remembered}, *parts[3:])
        return [*parts[:3], *(None if items is None else list(items) for items in parts[3:5])]


def _bytes(array: Any) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).hexdigest()
