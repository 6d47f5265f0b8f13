"""Keeps own code from remembering one fold in the next, or one clip in the next."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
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
        self._roots = roots
        self._clean: Snapshot | None = None
        self._warm: Snapshot | None = None
        self._learns_from_clips = False

    @contextmanager
    def wiped_afterwards(self, call: Call) -> Iterator[None]:
        """For a fold: undo all that it changes."""
        with _explained():
            if self._clean is None or self._clean.changed():
                self._clean = Snapshot(self._roots())
            try:
                yield
            finally:
                self._wipe(call)

    @contextmanager
    def loaded_once(self, call: Call) -> Iterator[None]:
        """For a clip: let the first call set things up, such as a network that it loads.

        If a later call changes anything, the method is one that remembers, and each clip then starts clean.
        """
        if self._learns_from_clips:
            with self.wiped_afterwards(call):
                yield
            return
        with _explained():
            self._clean = self._clean or Snapshot(self._roots())
            if self._warm and self._warm.changed():  # By another method, which shares a module.
                self._warm = Snapshot(self._roots())
            yield
            if self._warm is None and call.imported:
                self._wipe(call)
            elif self._warm is None:
                self._warm = Snapshot(self._roots())
            elif self._warm.changed():
                self._learns_from_clips, self._warm = True, None
                self._wipe(call)
                raise StateKept

    def release(self) -> None:
        """Leave the modules as they were found, so that the next run in this process makes the same keys."""
        if self._clean:
            with suppress(CannotRestore):
                self._clean.restore()

    def _wipe(self, call: Call) -> None:
        assert self._clean
        self._clean.restore()
        if call.imported and import_afresh(call.imported):
            self._clean = Snapshot(self._roots())


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except CannotRestore as error:
        raise InputError(
            f"{error} lives outside the method's instance and can't be reset, so it could carry what one fold or clip "
            "has learnt into the next. Create it in the constructor or in fit()."
        ) from None
