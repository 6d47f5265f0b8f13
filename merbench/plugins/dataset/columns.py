"""What the datasets that read a user's table share."""

from merbench import Sample
from merbench.plugins.dataset.recordings import unusable
from merbench.plugins.dataset.unit_labels import UNITS_COLUMN, with_units
from merbench.tables import Record

# The option `columns`: the user's heading for some of merbench's columns.
Columns = dict[str, str]


def listed_in(record: Record, clip: str, people: str, needed: tuple[str, ...], units: tuple[int, ...] = ()) -> Sample:
    """The sample that a row names, without its content. Its `problem` is empty unless a needed cell is.

    Parameters
    ----------
    record : Record
    clip : str
        The name of the clip. If it is empty, the line's number stands in.
    people : str
    needed : column names
        The cells that must be filled, besides the dataset where the table has that column.
    units : tuple of int, optional
        The action units to predict. With these, the label is read from the column of action units.
    """
    if units:
        sample = listed_in(record, clip, people, tuple(column for column in needed if column != "label"))
        return with_units(sample, record.typed(UNITS_COLUMN), units)
    # A blank in a dataset column would make its subject a different person.
    problem = record.lacking((*needed, "dataset") if "dataset" in record.positions else needed)
    subject, label = ("?" if record.lacking([column]) else record.get(column) for column in ("subject", "label"))
    name = clip or f"line {record.line}"
    return unusable(subject, name, label, problem, dataset=record.get("dataset"), people=people, place=record.place)
