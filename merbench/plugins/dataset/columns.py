"""The headings under which users' tables give a clip's details."""

from merbench.tables import Record

ALIASES = {
    "dataset": ("database",),
    "subject": ("subject id", "participant", "person"),
    "clip": ("clip id", "clip name"),
    "label": ("emotion", "estimated emotion", "class"),
    "path": ("file", "folder", "video"),
    "onset": ("onset frame",),
    "apex": ("apex frame",),
    "offset": ("offset frame",),
    "fps": ("frame rate",),
}
# How sheets mark a value that isn't known.
_UNKNOWN = {"", "-", "/", "\\", "?", "-1", "na", "n/a", "#n/a", "nan", "none", "null"}


def known(record: Record, column: str) -> bool:
    return record.get(column).casefold() not in _UNKNOWN


def dataset_of(record: Record) -> str:
    """A blank in a dataset column would make its subject a different person, so that is an error."""
    return record.text("dataset") if "dataset" in record.positions else ""
