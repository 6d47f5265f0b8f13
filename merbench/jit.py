"""Compiles inner loops with numba, in the way that suits merbench's workers."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock

from merbench.core.cache.keys import digest
from merbench.core.cache.libraries import library_digest
from merbench.core.cache.live_code import LiveCode
from merbench.core.cache.origins import origin_of_module

__all__ = ["kernel"]

F = TypeVar("F", bound=Callable[..., Any])


def kernel(*, fastmath: bool = False, inline: bool = False) -> Callable[[F], F]:
    """Compile a function at its first call, and keep the machine code on disk where that is possible.

    The code is serial, since the runner already has a process on each core. Unlike with numba's own ``cache=True``, it
    is compiled again when a constant or another kernel that it uses has changed, in whichever module that is.
    Machines with different processors may share the disk.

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
            compiled.compile = partial(_compile, compiled)
        return cast(F, compiled)

    return compile_later


def _compile(compiled: Any, signature: Any) -> Any:
    """Compile or load one signature, through files that hold nothing else.

    numba has one index for a function, which gives each signature and processor a numbered file, and it takes no lock.
    Two processes that compile at once both take number 1. The index of one may then lead to the code of the other,
    which is for other types, or has instructions that this processor lacks.
    """
    with global_compiler_lock:
        # A kernel that calls itself may be in the middle of another signature.
        earlier = compiled._cache
        try:
            if signature not in compiled.signatures:
                _name_files(compiled, signature)
            return type(compiled).compile(compiled, signature)
        finally:
            compiled._cache = earlier


def _name_files(compiled: Any, signature: Any) -> None:
    """numba reads a kernel's globals only now, and names its files on disk after the function."""
    function, code = compiled.py_func, LiveCode(followed=("own", "merbench"))
    name, used = function.__qualname__, code.of(compiled)
    libraries = sorted({module.partition(".")[0] for module in code.modules if origin_of_module(module) == "library"})
    versions = [numba.__version__, *(library_digest(library, thorough=True) for library in libraries)]
    processor = compiled.targetctx.codegen().magic_tuple()
    function.__qualname__ += "." + digest(used, versions, processor, str(signature))[:16]
    try:
        with suppress(RuntimeError):  # Both the installation and the home folder are read-only, as in containers.
            compiled.enable_caching()
    finally:
        function.__qualname__ = name
