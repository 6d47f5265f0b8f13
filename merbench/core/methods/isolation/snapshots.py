"""A copy of everything that some objects can change, which can be put back in place.

The objects keep their identity, so it makes no difference who else refers to them, or whether they can be pickled.
"""

import ctypes
import enum
import gc
import io
import logging
import operator
import os
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from types import CellType, CodeType, FrameType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from merbench.core.cache.live_code import global_names
from merbench.core.cache.origins import NOTEBOOK, is_own, origin_of_namespace

_CONSTANT = (str, bytes, int, float, complex, type(None), np.generic, PurePath, enum.Enum, CodeType, FrameType)
_OF_THE_PROCESS = (io.IOBase, logging.Logger, logging.Handler, type(os.environ))
# Their objects reach far into the process, and hold nothing that was learnt.
_PLUMBING = {
    "_frozen_importlib", "_frozen_importlib_external", "asyncio", "concurrent", "dataclasses", "matplotlib", "mlflow",
    "multiprocessing", "numba", "pluggy", "queue", "rich", "tensorboard", "threading", "tqdm", "typing", "wandb",
    "weakref",
}  # fmt: skip
_BOOKKEEPING = {"__builtins__", "__loader__", "__spec__", "__warningregistry__", "__slotnames__", "__annotations__"}
_SPOILT = "__merbench_cannot_restore__"
_LEARNING = ("fit", "partial_fit", "train")


class CannotRestore(Exception):
    """Holds the name of an object whose state can't be put back."""


@dataclass
class _Part:
    name: str
    changed: Callable[[], bool]
    put_back: Callable[[], object]


class Snapshot:
    """Follows own modules, classes and functions to every object that they hold.

    Raises
    ------
    CannotRestore
        For a model in compiled code, whose state can't even be read.
    """

    def __init__(self, roots: Iterable[tuple[str, Any]]) -> None:
        self._parts: list[_Part] = []
        self._caches: list[Any] = []
        self._modules: list[dict[str, Any]] = []
        self._queue = list(roots)
        self._seen = {id(shared): shared for shared in (sys.modules, sys.path, sys.argv, sys.meta_path)}
        while self._queue:
            name, value = self._queue.pop()
            if not issubclass(type(value), _CONSTANT) and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(name, value)

    def changed(self) -> bool:
        """Whether anything differs from the copy. What a `functools.cache` has gained doesn't count."""
        return any(part.changed() for part in self._parts)

    def restore(self) -> None:
        """Put everything back, and empty the caches of own functions."""
        for cache in self._caches:
            cache.cache_clear()
        stuck = []
        for part in self._parts:
            if part.changed():
                with suppress(Exception):  # An object may refuse with any error, and the next line finds that out.
                    part.put_back()
                stuck += [part.name] * part.changed()
        if stuck:
            # The mark goes when the module is imported afresh. Until then, no later snapshot takes it for clean.
            for variables in self._modules:
                variables[_SPOILT] = stuck[0]
            raise CannotRestore(stuck[0])

    def _visit(self, name: str, value: Any) -> None:
        kind, torch = type(value), sys.modules.get("torch")
        if issubclass(kind, _OF_THE_PROCESS) or str(kind.__module__).partition(".")[0] in _PLUMBING:
            return
        if isinstance(value, ModuleType):
            if value.__name__ != NOTEBOOK and origin_of_namespace(vars(value)) == "own":
                self._queue.append(("", _Namespace(vars(value))))
        elif kind is _Namespace:
            self._namespace(value.variables, value.names)
        elif isinstance(value, type):
            self._class(value)
        elif kind is FunctionType:
            self._function(value)
        elif isinstance(value, np.ndarray):
            self._array(name, value)
        elif torch and isinstance(value, torch.Tensor):
            self._tensor(name, value, torch)
        elif not self._generator(name, value, torch):
            self._object(name, value)

    def _namespace(self, variables: dict[str, Any], names: list[str] | None) -> None:
        """All of a module's variables, or just those `names` of a notebook."""
        if names is None and id(variables) in self._seen:
            return
        if names is None:
            if _SPOILT in variables:
                raise CannotRestore(variables[_SPOILT])
            self._seen[id(variables)] = variables
            self._modules.append(variables)

        def read() -> dict[str, Any]:
            return {
                name: variables[name] for name in names or variables if name in variables and name not in _BOOKKEEPING
            }

        if names != []:
            self._attributes("", read, variables.__setitem__, variables.__delitem__)

    def _class(self, target: type) -> None:
        if target.__flags__ & (1 << 9) and is_own(target):
            self._queue += [(base.__name__, base) for base in (*target.__bases__, type(target))]
            self._attributes(
                f"{target.__name__}.",
                lambda: {name: value for name, value in vars(target).items() if name not in _BOOKKEEPING},
                lambda name, value: setattr(target, name, value),
                lambda name: delattr(target, name),
            )

    def _function(self, function: FunctionType) -> None:
        own = origin_of_namespace(function.__globals__) == "own"
        if own or is_own(function):
            held = (function.__defaults__, function.__kwdefaults__, function.__closure__, vars(function))
            self._queue += [(f"a value that {function.__qualname__}() holds", value) for value in held]
        if own:
            whole = function.__globals__.get("__name__") != NOTEBOOK
            self._queue.append(("", _Namespace(function.__globals__, None if whole else global_names(function))))

    def _attributes(
        self,
        prefix: str,
        read: Callable[[], dict[str, Any]],
        assign: Callable[[str, Any], object],
        remove: Callable[[str], object],
    ) -> None:
        saved = read()

        def put_back() -> None:
            now = read()
            for name in now.keys() - saved.keys():
                remove(name)
            for name, value in saved.items():
                if name not in now or now[name] is not value:
                    assign(name, value)

        def changed() -> bool:
            return (now := read()).keys() != saved.keys() or any(now[name] is not saved[name] for name in saved)

        self._parts.append(_Part(prefix.rstrip(".") or "a variable", changed, put_back))
        self._queue += [(prefix + name, value) for name, value in saved.items()]

    def _array(self, name: str, array: Any) -> None:
        if array.flags.writeable:
            saved = np.array(array)
            if array.dtype.hasobject:
                self._queue += [(name, item) for item in array.flat]
            raw = saved.tobytes()
            self._parts.append(_Part(name, lambda: np.asarray(array).tobytes() != raw, lambda: np.copyto(array, saved)))

    def _tensor(self, name: str, tensor: Any, torch: Any) -> None:
        if torch.nn.parameter.is_lazy(tensor):
            self._parts.append(_Part(name, lambda: not torch.nn.parameter.is_lazy(tensor), lambda: None))
            return
        saved, learns = tensor.detach().clone(), tensor.requires_grad
        gradient = tensor.grad if tensor.is_leaf else None

        def changed() -> bool:
            same_kind = (tensor.shape, tensor.dtype, tensor.device) == (saved.shape, saved.dtype, saved.device)
            same = same_kind and (torch.equal(tensor, saved) or torch.allclose(tensor, saved, 0, 0, equal_nan=True))
            return not same or tensor.requires_grad != learns or (tensor.is_leaf and tensor.grad is not gradient)

        def put_back() -> None:
            tensor.grad, tensor.data = None, saved.clone()
            tensor.requires_grad_(learns).grad = gradient

        if tensor.layout == torch.strided and not tensor.is_meta:
            self._parts.append(_Part(name, changed, put_back))
            self._queue.append((name, gradient))

    def _generator(self, name: str, value: Any, torch: Any) -> bool:
        # The runner seeds the global generators itself.
        if value is getattr(random.random, "__self__", None) or value is getattr(np.random.random, "__self__", None):
            return True
        if isinstance(value, np.random.Generator):
            self._pickled(
                name, lambda: value.bit_generator.state, lambda state: setattr(value.bit_generator, "state", state)
            )
        elif type(value) is random.Random:
            self._pickled(name, value.getstate, value.setstate)
        elif isinstance(value, np.random.RandomState):
            self._pickled(name, value.get_state, value.set_state)
        elif torch and isinstance(value, torch.Generator):
            self._pickled(name, lambda: value.get_state().numpy(), lambda state: value.set_state(torch.tensor(state)))
        else:
            return False
        return True

    def _object(self, name: str, value: Any) -> None:
        kind = type(value)
        if hasattr(kind, "cache_clear") and isinstance(function := getattr(value, "__wrapped__", None), FunctionType):
            self._caches += [value] * (origin_of_namespace(function.__globals__) == "own")
            self._queue.append((name, function))
        elif kind is CellType:
            self._attributes(
                f"{name}.",
                lambda: dict(zip(["cell_contents"], gc.get_referents(value), strict=False)),
                lambda field, item: setattr(value, field, item),
                lambda field: delattr(value, field),
            )
        elif kind.__module__.startswith("pandas") and hasattr(kind, "equals") and hasattr(kind, "__setstate__"):
            saved = value.copy()
            restore = lambda: value.__setstate__(saved.copy().__getstate__())  # noqa: E731
            self._parts.append(_Part(name, lambda: not value.equals(saved), restore))
        else:
            self._queue.append((name, kind))
            held = self._items(name, value) | self._fields(name, value)
            handles = any(isinstance(item, ctypes.c_void_p) for item in getattr(value, "__dict__", {}).values())
            if not held:
                self._queue += [(name, inner) for inner in gc.get_referents(value)]
            if handles or not (held or callable(value) or _has_a_value(value)):
                self._compiled(name, value)

    def _items(self, name: str, value: Any) -> bool:
        if isinstance(value, dict):
            keys, items = list(value), list(value.values())

            def refill() -> None:
                value.clear()
                for key, item in zip(keys, items, strict=True):
                    value[key] = item

            self._parts.append(_Part(name, lambda: _differ(value, keys) or _differ(value.values(), items), refill))
        elif isinstance(value, list | deque | set):
            items, add = list(value), value.update if isinstance(value, set) else value.extend

            def refill() -> None:
                value.clear()
                add(items)

            changed = (lambda: value != set(items)) if isinstance(value, set) else (lambda: _differ(value, items))
            self._parts.append(_Part(name, changed, refill))
        elif isinstance(value, tuple | frozenset):
            items = list(value)
        else:
            return False
        self._queue += [(name, item) for item in items]
        return True

    def _fields(self, name: str, value: Any) -> bool:
        slots = {
            field: slot
            for base in type(value).__mro__
            if "__slots__" in vars(base)
            for field, slot in vars(base).items()
            if isinstance(slot, MemberDescriptorType)
        }
        if slots:
            self._attributes(
                f"{name}.",
                lambda: {field: slot.__get__(value) for field, slot in slots.items() if hasattr(value, field)},
                lambda field, item: slots[field].__set__(value, item),
                lambda field: slots[field].__delete__(value),
            )
        has_dict = type(value).__dictoffset__ != 0 or type(value).__name__ == "_local"
        if has_dict and isinstance(attributes := getattr(value, "__dict__", None), dict):
            self._queue.append((name, attributes))
        # A partial keeps its arguments elsewhere.
        return bool(slots) or (has_dict and type(value).__module__ != "functools")

    def _compiled(self, name: str, value: Any) -> None:
        """The state of an object from compiled code shows only in its pickle."""
        try:
            self._pickled(name, lambda: value.__reduce_ex__(4)[1:3], lambda state: value.__setstate__(state[1]))
        except Exception:  # It may refuse to be pickled with any error.
            if any(callable(getattr(value, method, None)) for method in _LEARNING):
                raise CannotRestore(name) from None

    def _pickled(self, name: str, read: Callable[[], Any], assign: Callable[[Any], object]) -> None:
        def dumped() -> bytes:
            # Without the memo, equal values give equal bytes.
            (pickler := cloudpickle.Pickler(stream := io.BytesIO())).fast = True
            pickler.dump(read())
            return stream.getvalue()

        saved = dumped()
        self._parts.append(_Part(name, lambda: dumped() != saved, lambda: assign(pickle.loads(saved))))


@dataclass
class _Namespace:
    variables: dict[str, Any]
    names: list[str] | None = None


def _has_a_value(value: Any) -> bool:
    """An object that is hashed by its value, such as a date or a dtype, can't change."""
    hashed: Any = type(value).__hash__
    return hashed not in (None, object.__hash__)


def _differ(now: Any, saved: list[Any]) -> bool:
    return len(now) != len(saved) or not all(map(operator.is_, now, saved))
