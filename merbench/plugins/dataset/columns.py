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


def dataset_of(record: Record) -> str:
    """A blank in a dataset column would make its subject a different person, so that is an error."""
    return record.text("dataset") if "dataset" in record.positions else ""
