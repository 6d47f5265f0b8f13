"""Reads action units as annotation sheets write them, such as ``4B+L12+ref(7)``, and writes them as labels."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from merbench import InputError
from merbench.core.data.action_units import CD6ME_UNITS, NO_UNITS, SIDED_UNITS, label_of, units_in

__all__ = [
    "CD6ME_UNITS",
    "FACS_UNITS",
    "NO_UNITS",
    "SIDED_UNITS",
    "Coding",
    "checked_units",
    "label_of",
    "parse",
    "read_coding",
    "units_in",
]

FACS_UNITS = frozenset({1, 2, *range(4, 47), *range(50, 67), *range(68, 75), *range(80, 86), 91, 92, 97, 98})
"""The numbers of the Facial Action Coding System, with its codes for the head, the eyes and gross behaviour."""

_UNIT = re.compile(
    r"""
    (?:a[ud]\s*)?                               # AU, or AD for an action descriptor
    (?:[lrtbau](?:/[lrtbau])?\s*)?              # left, right, top, bottom, asymmetric, one-sided
    (?<!\d)(?P<number>\d{1,3})(?!\d)
    (?:\s*[a-e](?:/[a-e])?[lr]?(?![a-z\d/]))?   # an intensity, or one between two
    (?:\s*[lr](?![a-z\d/]))?
    (?P<kept>\s*k(?![a-z\d]))?                  # 4DME's mark (k)
    (?:\s*\?)?
    """,
    re.VERBOSE | re.ASCII,
)
# What the coders of SAMM and 4DME write beside a unit, without changing which one it is.
_REMARKS = re.compile(r"\+ ?(soft focus|glare)|(?<![a-z])(ref|double)(?![a-z])|\((on|off)set\)")
_OR = re.compile(r"(?<![a-z])or(?![a-z])")
_SEPARATOR = re.compile(r"[+,;&|、]|(?<![a-z])(?:and|or)(?![a-z])")
_HOW = f'Write their numbers as in "4+7", or "{NO_UNITS}".'


@dataclass(frozen=True)
class Coding:
    """The action units that one cell of a sheet names.

    Parameters
    ----------
    units : frozenset of int
        Their numbers.
    notes : tuple of str
        Where the cell left a choice, which one was made.
    """

    units: frozenset[int]
    notes: tuple[str, ...] = ()


def parse(text: str) -> frozenset[int]:
    """The action units that a text names.

    Parameters
    ----------
    text : str
        Numbers between ``+``, commas, semicolons or spaces, or ``none``. Sides (``L12``), intensities (``4B``) and
        prefixes (``AU4``, ``ref(4)``) make no difference. As in CD6ME, ``?`` alone is no unit, ``12 or 14`` is both,
        and a unit that is marked ``(k)`` doesn't count. `read_coding` says when one of those rules was used.

    Raises
    ------
    InputError
        If the text is empty, or holds anything else.

    Examples
    --------
    >>> sorted(parse("AU4B + L12"))
    [4, 12]
    """
    return read_coding(text).units


def read_coding(text: str) -> Coding:
    """Read action units as `parse` does, and note each choice that the text left open.

    Parameters
    ----------
    text : str
        The cell, such as ``4B+L12``.
    """
    plain = _as_typed(text)
    if not plain:
        raise InputError(f"the action units are missing. {_HOW}")
    if plain in (NO_UNITS, "neutral", "0", "au0", "[]"):
        return Coding(frozenset())
    if plain == "?":
        return Coding(frozenset(), ('Their action units are marked "?", and count as none',))
    _refuse_decimals(plain, text)
    # Within brackets, 23/24 is one of the two. Outside them it may be a date.
    plain = re.sub(r"\((\d+)/(\d+)\)", r"(\1 or \2)", _REMARKS.sub(" ", plain))
    parts = _SEPARATOR.split(re.sub(r"[()\[\]{}'\"]", " ", plain))
    if any(not part.strip() or _UNIT.sub("", part).strip() for part in parts):
        raise InputError(f'"{text}" is no list of action units. {_HOW}')
    found = [unit for part in parts for unit in _UNIT.finditer(part)]
    named = {int(unit["number"]) for unit in found}
    if unknown := named - FACS_UNITS:
        raise InputError(f'"{text}" names {min(unknown)}, which is no action unit. {_HOW}')
    cleared = {int(unit["number"]) for unit in found if unit["kept"]}
    choices = {
        'Their action units have alternatives, as in "12 or 14", and each counts': _OR.search(plain),
        'An action unit is marked "?" as unsure, and counts': "?" in plain,
        'An action unit is marked "(k)", and doesn\'t count': cleared,
    }
    return Coding(frozenset(named - cleared), tuple(note for note, applies in choices.items() if applies))


def checked_units(units: Sequence[int | str] | None) -> tuple[int, ...]:
    """The action units that a dataset's option ``units`` asks for, in rising order.

    Parameters
    ----------
    units : list of int or str, or None
        Such as ``[4, 12]`` or ``["AU4", "AU12"]``. None stands for `CD6ME_UNITS`.

    Raises
    ------
    InputError
        If the list is empty, or an entry is repeated or is no action unit.
    """
    if units is None:
        return CD6ME_UNITS
    numbers: list[int] = []
    for entry in units:
        match = re.fullmatch(r"(?:au ?)?([0-9]{1,2})", str(entry).strip().lower())
        if not match or int(match[1]) not in FACS_UNITS:
            raise InputError(f'units: "{entry}" is no action unit. List their numbers, as in [1, 2, 4].')
        if int(match[1]) in numbers:
            raise InputError(f"units: {entry} is listed twice. Remove one.")
        numbers.append(int(match[1]))
    if not numbers:
        raise InputError("units: list at least one action unit, or remove this option to get CD6ME's twelve")
    return tuple(sorted(numbers))


def _as_typed(text: str) -> str:
    """Undo what a spreadsheet or a program adds: ``=`` or ``+`` before the cell, and ``.0`` after a number."""
    visible = "".join(char for char in unicodedata.normalize("NFKC", text) if unicodedata.category(char) != "Cf")
    plain = re.sub(r"^'?=?\+?(?=.)|(?<=.),$", "", " ".join(visible.casefold().split()))
    if re.fullmatch(r"\d[.,]\d+e\+0[01]", plain):
        return f"{float(plain.replace(',', '.')):g}"
    return re.sub(r"(?<=\d)\.0+(?![\de])|^(\d+),00?$", lambda match: match[1] or "", plain).strip()


def _refuse_decimals(plain: str, text: str) -> None:
    """Where a comma marks decimals, a spreadsheet takes the list 4,10 for a number, and drops its last zero."""
    match = re.fullmatch(r"(\d\d?)([.,])(\d\d?)", plain)
    if match and (match[2] == "." or (match[3] in ("1", "2") and int(match[1]) >= int(match[3]))):
        first, _, second = match.groups()
        meant = f'"{first}+{second}"' + f' or "{first}+{second}0"' * (second in ("1", "2"))
        raise InputError(f'"{text}" may be a list of action units that a spreadsheet took for a number. Write {meant}.')
