"""A set of action units as a label: ``4+7``, or ``none`` for the empty set."""

import re
from collections.abc import Iterable

CD6ME_UNITS = (1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17)
"""The twelve action units of CD6ME (Varanka et al. 2023), which are the commonest in micro-expressions."""
SIDED_UNITS = (51, 52, 55, 56, 61, 62)
"""The units that turn or tilt the head, or turn the eyes, to the left or the right. A mirror swaps each pair."""
NO_UNITS = "none"
"""The label of a clip that shows no action unit."""
_LABEL = re.compile(rf"{NO_UNITS}|[1-9]\d?(\+[1-9]\d?)*")


def label_of(units: Iterable[int]) -> str:
    """Write a set of action units as a label.

    Parameters
    ----------
    units : iterable of int
        Their numbers, in any order.

    Returns
    -------
    str
        Their numbers in rising order, as in ``4+7``, or ``none``.
    """
    return "+".join(map(str, sorted(set(units)))) or NO_UNITS


def units_in(label: str) -> frozenset[int]:
    """Give the numbers of the action units in a label. It undoes `label_of`.

    Parameters
    ----------
    label : str
        A label such as ``4+7``, or ``none``.

    Raises
    ------
    ValueError
        If it has another form.
    """
    if not _LABEL.fullmatch(label):
        raise ValueError(f'"{label}" is no set of action units, such as "4+7" or "{NO_UNITS}"')
    return frozenset() if label == NO_UNITS else frozenset(map(int, label.split("+")))
