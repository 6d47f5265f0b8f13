"""Keeps a fold from reading a file that another fold wrote, such as a checkpoint under a fixed name."""

import os
import socket
import time
from collections.abc import Iterable
from pathlib import Path

from merbench.core.cache.audit import Call
from merbench.core.cache.keys import Stamp, digest, make_key, stamp_of
from merbench.core.cache.store import Cache, Stored
from merbench.core.data.errors import InputError

_CURE = "Keep it in memory or in a tempfile.TemporaryDirectory(), and report through context.log_metric()."


class SharedFile(InputError):
    """Folds that ran at the same time used one file, so those that have ended can't be trusted either."""


def check_files(call: Call, named: Iterable[str], cache: Cache) -> None:
    """Mark the files that a fold wrote, and raise `InputError` if it read one that another fold wrote.

    Parameters
    ----------
    call : Call
    named : paths
        The files that the method's strings name. Compiled code may have written them unseen.
    cache : Cache
        It keeps the marks, so that a later run knows those files too.
    """
    foreign = [
        path
        for path, stamp in call.read.items()
        if stamp and not _is_a_download(path) and _is_foreign(path, stamp, call, cache)
    ]
    unseen = {path for path in named if (stamp := stamp_of(path)) and call.since_ns <= stamp[1] <= time.time_ns()}
    for path in {*call.written, *call.scratch, *unseen, *foreign}:
        if (stamp := stamp_of(path)) and not _is_a_download(path):
            cache.put(_mark(path, stamp), Stored({}))
    if foreign:
        raise InputError(
            f"it read {foreign[0]}, which a fold has written. That can carry one fold's training labels into another, "
            f"where they are test labels. {_CURE}"
        )
    for path in call.scratch if not cache.read_only else ():
        if not _is_a_download(path) and not _claim(path, cache):
            raise SharedFile(
                f"folds that run at the same time each write and read {path}, and may swap models. {_CURE}"
            )


def _is_foreign(path: str, stamp: Stamp, call: Call, cache: Cache) -> bool:
    if cache.has(_mark(path, stamp)):
        return True
    rewritten = stamp_of(path) not in (stamp, None) and path in call.written
    return path not in call.scratch and (rewritten or cache.began_ns <= stamp[1] <= time.time_ns())


def _mark(path: str, stamp: Stamp) -> str:
    return make_key("written", path, stamp)


def _is_a_download(path: str) -> bool:
    """The first fold may fetch pretrained weights, which the others then read."""
    folders = (os.environ.get(name) for name in ("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "XDG_CACHE_HOME"))
    return any(Path(path).is_relative_to(os.path.expanduser(f)) for f in (*folders, "~/.cache", "~/.keras") if f)  # noqa: PTH111


def _claim(path: str, cache: Cache) -> bool:
    """Whether this is the only process of the run that has used that file."""
    (folder := cache.scratch / "files" / digest(path)).mkdir(parents=True, exist_ok=True)
    (folder / f"{socket.gethostname()}-{os.getpid()}").touch()
    return len(list(folder.iterdir())) == 1
