"""Writing files so that a crash, or a second run, never leaves half of one."""

import re
import uuid
from contextlib import suppress
from pathlib import Path

from merbench.core.errors import InputError


def write_whole(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(content)
        temporary.replace(path)
    except OSError as error:
        raise InputError(
            f"can't write {path}: {error.strerror}. Mend that or choose another --out; finished work is kept."
        ) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def safe_name(text: str) -> str:
    """Users' text as one part of a path or of an MLflow key."""
    return re.sub(r"[^\w.-]+|\.{2,}", "_", text)[:80].strip(".") or "_"
