"""Recognises a name, and a set of labelled clips, however a table or a log spells them."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

# What automatic correction makes of a hyphen and of quotation marks, and how Windows separates folders.
_PLAIN_MARKS = str.maketrans("‐‑‒–—−‘’“”\\", "------''\"\"/")


def tidy(name: str) -> str:
    """A `name` as it is shown: without invisible marks, and with a whole number written as ``1`` and not ``1.0``."""
    composed = unicodedata.normalize("NFC", name)
    visible = (char for char in composed if char.isspace() or unicodedata.category(char) not in ("Cc", "Cf"))
    name = " ".join("".join(visible).split())
    # Two ways of telling a spreadsheet that digits are text.
    if match := re.fullmatch(r"=\"(.+)\"|'(\d[^']*)", name):
        name = match[1] or match[2]
    # 1,000 is more likely to be a thousand.
    if match := re.fullmatch(r"(-?\d+)(\.0+|,0{1,2}|,0{4,})", name):
        return match[1]
    if re.fullmatch(r"-?\d([.,]\d+)?[eE]\+[01]\d", name):
        number = Decimal(name.replace(",", "."))
        return str(int(number)) if number == int(number) else name
    return name


@lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """The same text for all spellings of a name that surely mean the same.

    Parameters
    ----------
    name : str
        Its letter case, its spacing, wide or decomposed characters, and ``.0`` after a number make no difference.
        Leading zeros do: ``s1`` and ``s01`` may be two people.
    """
    # Superscripts stay, since CASME² is not CASME2.
    narrow = (c if unicodedata.category(c) == "No" else unicodedata.normalize("NFKC", c) for c in name)
    return tidy("".join(narrow).translate(_PLAIN_MARKS)).casefold()


def loose(name: str) -> str:
    """Give the `name_key` of a name without its leading zeros, in which sheets, folders and official lists differ.

    Parameters
    ----------
    name : str
        The name of a subject or a clip. ``s1`` and ``S01`` give the same.
    """
    return re.sub(r"(?<!\d)0+(?=\d)", "", name_key(name))


def clips_digest(clips: Iterable[Iterable[str]]) -> str:
    """Of (database, subject, clip, label) in any order."""
    return hashlib.sha256(json.dumps(sorted([loose(part) for part in clip] for clip in clips)).encode()).hexdigest()[
        :16
    ]


def natural_order(text: str) -> list[tuple[str, int]]:
    """A sort key under which ``s2`` comes before ``s10``, whatever the letter case."""
    return [(word.casefold(), int(digits or -1)) for word, digits in re.findall(r"(\D*)(\d{0,18})", text)]
