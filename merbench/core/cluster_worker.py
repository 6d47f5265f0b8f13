"""What a Dask worker does with a batch. It was started by someone else, and may have served earlier runs."""

from __future__ import annotations

import pickle
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from merbench import __version__
from merbench.core import modules
from merbench.core.cache import Cache
from merbench.core.devices import Device
from merbench.core.errors import DataError, InputError, MethodError, describe
from merbench.core.jobs import one_thread, run_batch, workspace_for
from merbench.core.plugin_files import PluginFile
from merbench.core.sources import code_of

_IMPORTED_NS = time.time_ns()
# Stages seed the global generators and share one workspace, so a worker with several threads runs one at a time.
_turn = threading.Lock()
_ready_for: list[Path] = []


@dataclass(frozen=True)
class Setup:
    """`token` is a file that the run has put beside its cache. `methods` are (title, code digest, pickled class)."""

    token: Path
    version: str
    cache: Cache
    device: Device
    plugin_files: tuple[PluginFile, ...]
    methods: tuple[tuple[str, str, bytes], ...]


def run_remotely(payload: bytes, setup: Setup) -> list[MethodError | None]:
    worker = f"the worker on {socket.gethostname()}"
    with _turn, one_thread():
        if _ready_for != [setup.token]:
            _prepare(setup, worker)
            _ready_for[:] = [setup.token]
        try:
            return run_batch(payload, setup.cache, setup.device)
        except DataError as error:
            raise DataError(f"{error} ({worker} read it; the data must have the same path on every machine)") from None


def _prepare(setup: Setup, worker: str) -> None:
    """A result is cached under the key that the parent made, so the code here must be the code there."""
    if not setup.token.exists():
        raise InputError(f"{worker} can't see {setup.token.parent}. Put --out on a disk that all machines share.")
    if setup.version != __version__:
        raise InputError(f"{worker} has merbench {__version__}, not {setup.version}. Start it from this environment.")
    own = (Path(file) for name, m in list(sys.modules.items()) if name.startswith("merbench.") and (file := m.__file__))
    if edited := next((file for file in own if file.stat().st_mtime_ns > _IMPORTED_NS), None):
        raise InputError(f"{worker} has been running since before {edited} was changed. Restart the workers.")
    modules.forget_edited()
    workspace_for.cache_clear()
    for plugin in setup.plugin_files:
        with suppress(Exception, SystemExit):  # If a method needs it, that comes to light below.
            plugin.load()
    for title, digest, pickled in setup.methods:
        try:
            same = code_of(pickle.loads(pickled)).digest == digest
        except Exception as error:
            raise InputError(f"{worker} lacks the {title}: {describe(error)}. Install it there.") from None
        if not same:
            raise InputError(f"{worker} has another version of the {title}, or of a library that it imports.")
    workspace_for(setup.cache, setup.device).verified = True
