"""What all readers need from the file system."""

from pathlib import Path

from merbench import InputError


def is_litter(name: str) -> bool:
    """Whether a system or a program left a file of this `name` behind: ``.DS_Store``, ``._*``, ``~$*`` and the like."""
    return name.startswith((".", "~$", "__MACOSX"))


def visible(folder: Path) -> list[Path]:
    """List what a folder holds, in order, without hidden files such as ``.DS_Store`` that systems leave behind.

    Parameters
    ----------
    folder : Path
        The folder. Its subfolders are listed, and not searched.
    """
    return sorted(path for path in folder.iterdir() if not is_litter(path.name))


def version_of(path: Path) -> tuple[int, ...]:
    """Numbers that change whenever the file at `path` does. They belong in the key of anything kept in memory."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
