"""Writing files so that a crash, or a second run, never leaves half of one."""

import errno
import os
import re
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from merbench.core.data.errors import InputError

# A process that is killed can leave such a lock behind, so nobody waits on one for ever.
SOFT_LOCK_SECONDS = 600
_held: set[tuple[int, Path]] = set()


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Turn the system's refusal to write there into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"can't write {path}: {error.strerror or error}. Mend that or choose another place; finished work is kept."
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary file to write, which then takes the place of `path`."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            temporary.replace(path)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise


@contextmanager
def streaming(path: str) -> Iterator[IO[bytes]]:
    """As `replacing`, with the file opened. It is lean, for the cache's many thousands of small files."""
    folder = os.path.dirname(path)  # noqa: PTH120
    temporary = f"{folder}/.{os.urandom(16).hex()}.part"
    try:
        with writing(path):
            if not os.path.isdir(folder):  # noqa: PTH112
                Path(folder).mkdir(parents=True, exist_ok=True)
            with open(temporary, "wb") as stream:  # noqa: PTH123
                yield stream
            os.replace(temporary, path)  # noqa: PTH105
    except BaseException:
        with suppress(OSError):
            Path(temporary).unlink()
        raise


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """Write a file, or leave the one that is there."""
    with replacing(path) as temporary:
        temporary.write_bytes(content)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock that other processes respect. The same thread may take it again inside."""
    from filelock import FileLock, SoftFileLock

    if (holder := (threading.get_ident(), path.resolve())) in _held:
        yield
        return
    with ExitStack() as stack:
        with writing(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(path))
            except (NotImplementedError, OSError) as error:
                # Lustre and some NFS mounts have no locks. There, the lock is that a file exists.
                if isinstance(error, OSError) and error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                    raise
                stack.enter_context(SoftFileLock(f"{path}-held", timeout=SOFT_LOCK_SECONDS))
        _held.add(holder)
        stack.callback(_held.discard, holder)
        yield


def safe_name(text: str) -> str:
    """Users' text as one part of a path or of an MLflow key."""
    return re.sub(r"[^\w.-]+|\.{2,}", "_", text)[:80].strip(".") or "_"


class UniqueNames:
    """Keeps files apart whose names differ only in letter case, or in what `safe_name` has replaced."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def claim(self, name: str) -> str:
        """Return the name, with underscores added until no earlier one is like it.

        Parameters
        ----------
        name : str
        """
        while name.casefold() in self._taken:
            name += "_"
        self._taken.add(name.casefold())
        return name


def named_file(text: str, folder: Path = Path()) -> Path | None:
    """The file or folder that a string names, for a constructor that doesn't annotate it as a `Path`."""
    if not text.strip("./\\") or not any(mark in text for mark in "./\\"):
        return None
    try:
        path = (folder / Path(text).expanduser()).absolute()
        return path if path.exists() else None
    except (OSError, RuntimeError):  # Too long for a path, or ~ with an unknown user.
        return None
