"""The options that datasets share for action units: ``labels = "action-units"`` and ``units``."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Final

from merbench import InputError, Sample
from merbench.action_units import checked_units, label_of, read_coding
from merbench.plugins.dataset.recordings import with_note, with_problem

ACTION_UNITS: Final = "action-units"
# The name of a table's column. `merbench.tables.SYNONYMS` has its headings.
UNITS_COLUMN = "action units"
# The option `units`.
Units = tuple[int | str, ...]


def units_to_predict(labels: object, units: Sequence[int | str] | None) -> tuple[int, ...]:
    """The action units that a dataset's options ask for. There are none if its labels are classes.

    Parameters
    ----------
    labels : object
        The option `labels`.
    units : list or None
        The option `units`.
    """
    if labels == ACTION_UNITS:
        return checked_units(units)
    if units is not None:
        raise InputError(f'units: it says which action units to predict, so set labels = "{ACTION_UNITS}" too')
    return ()


def with_units(sample: Sample, text: str, units: tuple[int, ...], place: str = "") -> Sample:
    """The sample with action units as its label, or with a problem if they can't be read.

    Parameters
    ----------
    sample : Sample
    text : str
        Its action units, as they were written.
    units : tuple of int
        Those to predict. The label leaves out any others.
    place : str, optional
        Where the text stands, if that isn't where the sample is listed.
    """
    try:
        coding = read_coding(text)
    except InputError as error:
        return with_problem(replace(sample, label="?", units=units), f"{place}: {error}" if place else str(error))
    return with_note(replace(sample, label=label_of(coding.units & set(units)), units=units), "\n".join(coding.notes))
