"""Notes what own code opens and imports while a method is loaded or called, through Python's audit hooks.

A file is often read once and then kept in memory, and a module is imported only once. So a use is entered in the
`ledger` of each own module on the stack, and counts for every later call that can reach that module.
"""

import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from types import FrameType
from typing import Any

from merbench.core.cache.dependencies import Dependency, Kind
from merbench.core.cache.keys import Stamp, stamp_of
from merbench.core.cache.origins import LIBRARIES, NOTEBOOK, origin_of_file, origin_of_namespace

# A module that reads more files than this reads one for each clip. Those count only for the call that reads them.
MAX_SHARED_FILES = 100
# A file's time comes from a coarser clock than Python's.
CLOCK_SLACK_NS = 20_000_000

# They read source for a message, look for packages or time zones, or keep fonts and compiled code.
_BYSTANDERS = (
    "dateutil.", "importlib.metadata.", "linecache.", "matplotlib.", "numba.", "tokenize.", "torch._dynamo.",
    "torch._inductor.", "triton.", "zipimport.", "zoneinfo.",
)  # fmt: skip
_SYSTEM_FOLDERS = ("/dev/", "/proc/", "/sys/")
_UNKEYABLE = {
    "subprocess.Popen": "it starts another program",
    "os.system": "it starts another program",
    "os.spawn": "it starts another program",
    "socket.connect": "it uses the network",
}
_EVENTS = frozenset(
    {"open", "exec", "import", "os.rename", "os.listdir", "os.scandir", "sqlite3.connect", "ctypes.dlopen", *_UNKEYABLE}
)


@dataclass
class Call:
    """What one call did. `read` has each file's stamp when it was first opened, and `scratch` those that it made.

    A call that loads a clip has `clip_files`, which its key covers. Any other file counts, whoever opens it.
    """

    since_ns: int
    clip_files: frozenset[str] | None = None
    read: dict[str, Stamp | None] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    scratch: set[str] = field(default_factory=set)
    imported: list[str] = field(default_factory=list)
    dependencies: set[Dependency] = field(default_factory=set)


@dataclass
class Ledger:
    """What each own module has used in this process, by the module's file. `version` rises with every change."""

    entries: dict[str, dict[tuple[Kind, str], Dependency]] = field(default_factory=lambda: defaultdict(dict))
    version: int = 0

    def add(self, owners: list[str], dependency: Dependency, call: Call) -> None:
        """Enter a use for those modules, or for the call alone if they have too many."""
        if not owners and dependency.kind != "code":
            call.dependencies.add(dependency)
        for owner in owners:
            known, thing = self.entries[owner], dependency[:2]
            if dependency.kind in ("file", "listing") and thing not in known and len(known) >= MAX_SHARED_FILES:
                call.dependencies.add(dependency)
            elif thing not in known:
                known[thing] = dependency
                self.version += 1

    def remove(self, kind: Kind, name: str) -> None:
        """Forget one thing."""
        self.version += sum(known.pop((kind, name), None) is not None for known in self.entries.values())

    def clear(self, owners: list[str]) -> None:
        """Forget those modules, which will be imported afresh."""
        self.version += sum(self.entries.pop(owner, None) is not None for owner in owners)


ledger = Ledger()
_calls: list[Call] = []
_in_hook = threading.local()


@contextmanager
def auditing(run_began_ns: int | None = None, clip_files: frozenset[str] | None = None) -> Iterator[Call]:
    """Watch what happens inside. With the time at which the run began, that is a call of its own."""
    _install()
    if run_began_ns is None:
        call = _calls[-1] if _calls else Call(since_ns=2**63)
    else:
        call = Call(max(time.time_ns() - CLOCK_SLACK_NS, run_began_ns), clip_files)
    _calls.append(call)
    try:
        yield call
    finally:
        _calls.pop()


def inside_a_method() -> bool:
    """Whether a method is running now, and has called merbench itself."""
    return bool(_calls) and bool(_owners(sys._getframe(), through_the_core=True))


def note_use(dependency: Dependency) -> None:
    """Enter something that merbench finds on behalf of own code, as `merbench.create` finds a module."""
    if _calls and (owners := _owners(sys._getframe(), through_the_core=True)):
        ledger.add(owners, dependency, _calls[-1])


@cache
def _install() -> None:
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and _calls and not getattr(_in_hook, "busy", False):
        _in_hook.busy = True
        try:
            # Whatever is raised here would come out of the method's own open() or import.
            with suppress(OSError, ValueError, TypeError, IndexError):
                owners = _owners(frame := sys._getframe(1))
                if owners or (event == "open" and _calls[-1].clip_files is not None):
                    _note(event, arguments, owners, frame, _calls[-1])
        finally:
            _in_hook.busy = False


def _note(event: str, arguments: tuple[Any, ...], owners: list[str], frame: FrameType, call: Call) -> None:
    by_importer = frame.f_code.co_filename.startswith("<frozen importlib")
    if event in ("exec", "import"):
        file = arguments[1] if event == "import" else getattr(arguments[0], "co_filename", None)
        if file and os.path.isfile(file):  # noqa: PTH113
            _note_import(file, owners, frame, call)
    elif event in _UNKEYABLE:
        if origin_of_namespace(_caller(frame)) == "own":
            ledger.add(owners, Dependency("run", _UNKEYABLE[event], ""), call)
    elif event in ("os.listdir", "os.scandir"):
        if not by_importer and origin_of_namespace(_caller(frame)) != "library" and not _through(frame, "importlib"):
            _depend("listing", os.fsdecode(arguments[0] or "."), owners, call)
    elif event == "os.rename":
        _note_write(arguments[1], call)
    elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        if not by_importer:
            _note_write(arguments[0], call)
    elif not by_importer:
        _note_read(os.fsdecode(arguments[0]), owners, call)


def _note_import(file: str, owners: list[str], frame: FrameType, call: Call) -> None:
    origin = origin_of_file(file)
    if origin == "own":
        call.imported.append(file)
    # merbench and the numeric libraries import hundreds of modules, which their own digests cover.
    importers = takewhile(lambda namespace: origin_of_namespace(namespace) != "own", _stack(frame))
    covered = any(str(one.get("__name__")).partition(".")[0] in ("merbench", *LIBRARIES) for one in importers)
    if origin == "own" or (origin != "python" and not covered):
        ledger.add(owners, Dependency.now("code", file) if origin != "library" else Dependency("code", file, ""), call)


def _note_write(name: Any, call: Call) -> None:
    if not (path := os.path.abspath(os.fsdecode(name))).startswith(_SYSTEM_FOLDERS) and "__pycache__" not in path:  # noqa: PTH100
        call.written.add(path)
        # A method that looks for a file and makes it if it is missing doesn't depend on its absence.
        if stamp_of(path) is None:
            ledger.remove("file", path)


def _note_read(name: str, owners: list[str], call: Call) -> None:
    path = os.path.abspath(name)  # noqa: PTH100
    if path in call.read or path in (call.clip_files or ()) or path.startswith(_SYSTEM_FOLDERS):
        return
    if origin_of_file(path) != "own" or path.endswith((".nbi", ".nbc")):
        return
    if (stamp := stamp_of(path)) and not os.path.isfile(path):  # noqa: PTH113
        return
    call.read[path] = stamp
    if path in call.written or (stamp and call.since_ns <= stamp[1] <= time.time_ns()):
        call.scratch.add(path)
    else:
        _depend("code" if path.endswith(".py") else "file", name, owners, call)


def _depend(kind: Kind, name: str, owners: list[str], call: Call) -> None:
    ledger.add(owners, Dependency.now(kind, os.path.abspath(name)), call)  # noqa: PTH100
    if not os.path.isabs(name):  # noqa: PTH117
        ledger.add(owners, Dependency.now("directory", ""), call)


def _stack(frame: FrameType | None) -> Iterator[dict[str, Any]]:
    while frame:
        yield frame.f_globals
        frame = frame.f_back


def _owners(frame: FrameType, *, through_the_core: bool = False) -> list[str]:
    """The own modules between the event and the runner. What the runner reads for a method is in its key already."""
    owners: list[str] = []
    stack = list(_stack(frame))
    runner = [i for i, namespace in enumerate(stack) if str(namespace.get("__name__")).startswith("merbench.core.")]
    for namespace in stack[: runner[-1 if through_the_core else 0]] if runner else stack:
        name = namespace.get("__name__")
        if not owners and f"{name}.".startswith(_BYSTANDERS):
            return []
        if origin_of_namespace(namespace) == "own":
            owners.append(NOTEBOOK if name == NOTEBOOK else namespace.get("__file__") or NOTEBOOK)
    return list(dict.fromkeys(owners))


def _caller(frame: FrameType) -> dict[str, Any]:
    return next((namespace for namespace in _stack(frame) if origin_of_namespace(namespace) != "python"), {})


def _through(frame: FrameType, package: str) -> bool:
    for namespace in _stack(frame):
        if origin_of_namespace(namespace) != "python":
            break
        if str(namespace.get("__name__")).startswith(package):
            return True
    return False
