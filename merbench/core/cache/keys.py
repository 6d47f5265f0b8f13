"""Digests of plain values and of files."""

import hashlib
import json
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

# (size, modification time, change time). The last catches an edit that restores the other two, as `cp -p` does.
Stamp = tuple[int, int, int]


def digest(*parts: object) -> str:
    """Digest strings, numbers, and lists of them."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def make_key(stage: str, *parts: object) -> str:
    """Make a cache key, ``STAGE/DIGEST``."""
    return f"{stage}/{digest(*parts)}"


def make_keys(stage: str, common: object, columns: Sequence[Sequence[str]]) -> list[str]:
    """Make a cache key from what is `common` and from each row of some `columns` of other keys."""
    start = json.dumps(common)
    texts = ["\n".join(row) for row in zip(*columns, strict=True)] if len(columns) != 1 else columns[0]
    return [f"{stage}/{hashlib.sha256((start + text).encode()).hexdigest()[:32]}" for text in texts]


def stamp_of(path: str | Path) -> Stamp | None:
    """Say cheaply whether a file has changed. It is None for a file that isn't there."""
    try:
        status = os.stat(path)  # noqa: PTH116  (this runs for every file that a method opens)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_digest(path: str | Path) -> str:
    """Digest a file's bytes. It is empty for a file that can't be read."""
    try:
        return _read(Path(path), stamp_of(path))
    except (OSError, ValueError):
        return ""


@lru_cache(maxsize=4096)
def _read(path: Path, stamp: Stamp | None) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]
