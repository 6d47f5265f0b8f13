"""The counts that CD6ME (Varanka et al. 2023) gives for its six databases, from table 4 in the meb library."""

from collections.abc import Collection

from merbench.action_units import CD6ME_UNITS

# Clips, subjects, and how many clips show each of `CD6ME_UNITS`.
_COUNTS = {
    "CASME": (189, 19, (23, 17, 70, 0, 1, 4, 40, 3, 9, 23, 14, 13)),
    "CASME II": (256, 26, (26, 22, 130, 2, 13, 39, 13, 16, 34, 27, 16, 25)),
    "SAMM": (159, 29, (6, 18, 23, 10, 3, 46, 5, 6, 28, 13, 4, 6)),
    "4DME": (267, 42, (46, 54, 102, 8, 25, 89, 1, 2, 53, 4, 6, 11)),
    "MMEW": (300, 30, (50, 41, 109, 70, 10, 47, 8, 38, 37, 17, 6, 11)),
    "CAS(ME)³": (860, 94, (153, 128, 274, 44, 8, 27, 50, 10, 15, 193, 6, 20)),
}


def cd6me_counts(title: str, units: Collection[int]) -> dict[str, int]:
    """The published counts of one database. There are none if it is no part of CD6ME.

    Parameters
    ----------
    title : str
        Such as "CASME II".
    units : list of int
        The action units whose counts are wanted.
    """
    if title not in _COUNTS:
        return {}
    clips, subjects, shown = _COUNTS[title]
    by_unit = {f"AU{unit}": count for unit, count in zip(CD6ME_UNITS, shown, strict=True) if unit in units}
    return {"clips": clips, "subjects": subjects} | by_unit
