"""Keeps own code from remembering one fold in the next, or one clip in the next."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from merbench.core.cache.audit import Call
from merbench.core.cache.modules.reloading import import_afresh
from merbench.core.data.errors import InputError
from merbench.core.methods.isolation.snapshots import CannotRestore, Snapshot

Roots = Callable[[], Iterable[tuple[str, Any]]]


class StateKept(BaseException):
    """The clip's result may depend on earlier clips, so it must be computed again. No handler for errors takes it."""


@contextmanager
def undone(roots: Iterable[tuple[str, Any]], *, strict: bool = True) -> Iterator[None]:
    """Put back whatever is changed inside. Unless `strict`, what can't be put back is left."""
    with _explained():
        snapshot = None
        with suppress(*() if strict else (CannotRestore,)):
            snapshot = Snapshot(roots)
        try:
            yield
        finally:
            if snapshot:
                with suppress(*() if strict else (CannotRestore,)):
                    snapshot.restore()


class Memory:
    """The state in the modules and classes of one method, in this process. `roots` lists them as they are now."""

    def __init__(self, roots: Roots) -> None:
        self._own_roots = roots
        self._created: dict[type, ModuleType | None] = {}
        self._clean: Snapshot | None = None
        self._warm: Snapshot | None = None
        # Of the classes that the present call was the first to create, from before it used them.
        self._late: list[Snapshot] = []
        self._learns_from_clips = False

    @contextmanager
    def wiped_afterwards(self, call: Call) -> Iterator[None]:
        """For a fold: undo all that it changes."""
        with _explained():
            if self._clean is None or self._clean.changed():
                self._clean = Snapshot(self._roots())
            try:
                with self._watching():
                    yield
            finally:
                self._wipe(call)

    @contextmanager
    def loaded_once(self, call: Call) -> Iterator[None]:
        """For a clip: let the first call set things up, such as a network that it loads.

        Such a call is made again. If a later call changes anything, the method is one that remembers, and each clip
        then starts clean.
        """
        if self._learns_from_clips:
            with self.wiped_afterwards(call):
                yield
            return
        with _explained():
            self._clean = self._clean or Snapshot(self._roots())
            if self._warm and self._warm.changed():  # By another method, which shares a module.
                self._warm = Snapshot(self._roots())
            with self._watching():
                yield
            if self._warm and self._warm.changed():
                self._learns_from_clips, self._warm = True, None
                self._wipe(call)
                raise StateKept
            if self._late or (self._warm is None and call.imported):
                self._warm = None
                self._wipe(call)
            elif self._warm is None:
                self._warm = Snapshot(self._roots())
                # Loading is done once, and remembering again. Another method in its module must not see the latter.
                if self._clean.changed():
                    raise StateKept

    def release(self) -> None:
        """Leave the modules as they were found, so that the next run in this process makes the same keys."""
        with suppress(CannotRestore):
            self._restore()

    def include(self, target: type, module: ModuleType | None) -> None:
        """From now on, count a class that the method has created, and that class's module, as its own."""
        if target not in self._created:
            with _explained():
                self._late.append(Snapshot([(target.__name__, target), (target.__module__, module)]))
            self._created[target] = module

    def _roots(self) -> Iterator[tuple[str, Any]]:
        yield from self._own_roots()
        for target, module in self._created.items():
            yield from ((target.__name__, target), (target.__module__, module))

    @contextmanager
    def _watching(self) -> Iterator[None]:
        _active.append(self)
        try:
            yield
        finally:
            _active.pop()

    def _restore(self) -> None:
        # The oldest goes last, because a later one may have seen a shared object after the call had changed it.
        while self._late:
            self._late.pop().restore()
        if self._clean:
            self._clean.restore()

    def _wipe(self, call: Call) -> None:
        has_grown = bool(self._late)
        self._restore()
        if (call.imported and import_afresh(call.imported)) or has_grown:
            self._clean = Snapshot(self._roots())


_active: list[Memory] = []


def wipe_too(target: type, module: ModuleType | None) -> None:
    """Keep a class that the running method has created from remembering anything either.

    Parameters
    ----------
    target : class
        It has not been used yet.
    module : module
        The one that defines it.
    """
    for memory in _active:
        memory.include(target, module)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except CannotRestore as error:
        raise InputError(
            f"{error} lives outside the method's instance and can't be reset, so it could carry what one fold or clip "
            "has learnt into the next. Create it in the constructor or in fit()."
        ) from None
