"""Compiles inner loops with numba, in the way that suits merbench's workers."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(*, fastmath: bool = False, inline: bool = False) -> Callable[[F], F]:
    """Serial, since the runner already has a process on each core, and cached on disk where that is possible.

    A `fastmath` kernel that another kernel calls must be `inline`. Otherwise the process that compiles them and those
    that load them run different copies of it, whose last bits differ.
    """

    def compile_later(function: F) -> F:
        options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath, "forceinline": inline}
        try:
            return cast(F, numba.njit(cache=not inline, **options)(function))
        except RuntimeError:  # Both the installation and the home folder are read-only, as in cluster containers.
            return cast(F, numba.njit(**options)(function))

    return compile_later
