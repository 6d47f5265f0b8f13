"""Compiles inner loops with numba, in the way that suits merbench's workers."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import numba

from merbench.core.cache.keys import digest
from merbench.core.cache.libraries import library_digest
from merbench.core.cache.live_code import LiveCode
from merbench.core.cache.origins import origin_of_module

F = TypeVar("F", bound=Callable[..., Any])


def kernel(*, fastmath: bool = False, inline: bool = False) -> Callable[[F], F]:
    """Compile a function at its first call, and keep the machine code on disk where that is possible.

    The code is serial, since the runner already has a process on each core. Unlike with numba's own ``cache=True``, it
    is compiled again when a constant or another kernel that it uses has changed, in whichever module that is.

    Parameters
    ----------
    fastmath : bool
        Let the compiler reorder arithmetic.
    inline : bool
        Copy it into the kernels that call it. A `fastmath` kernel that another one calls needs that. Otherwise the
        process that compiles them and those that load them run different copies of it, whose last bits differ.
    """

    def compile_later(function: F) -> F:
        compiled = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath, forceinline=inline)(function)
        if not inline and compiled is not function:  # NUMBA_DISABLE_JIT leaves it as it is.
            compiled.compile = partial(_compile_first, compiled)
        return cast(F, compiled)

    return compile_later


def _compile_first(compiled: Any, signature: Any) -> Any:
    """numba reads a kernel's globals only now, and names its file on disk after the function."""
    del compiled.compile
    function, code = compiled.py_func, LiveCode(followed=("own", "merbench"))
    name, used = function.__qualname__, code.of(compiled)
    libraries = sorted({module.partition(".")[0] for module in code.modules if origin_of_module(module) == "library"})
    function.__qualname__ += "." + digest(used, [library_digest(library, thorough=True) for library in libraries])[:16]
    try:
        with suppress(RuntimeError):  # Both the installation and the home folder are read-only, as in containers.
            compiled.enable_caching()
    finally:
        function.__qualname__ = name
    return compiled.compile(signature)
