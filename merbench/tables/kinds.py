"""The ways in which tables say whether an expression is micro or macro."""

import re

from merbench.core.data.identity import name_key
from merbench.tables.records import Record

# SAMM writes "Micro - 1/2", and the MEGC challenges write "me" and "mae".
_SPELLINGS = {"micro": r"micro([\W_]*exp\w*|\W.*)?|mes?|mie", "macro": r"macro([\W_]*exp\w*|\W.*)?|maes?"}


def kind_named(text: str) -> str:
    """Give the kind of expression that a text names: "micro", "macro", or "" if it names neither.

    Parameters
    ----------
    text : str
        A cell such as ``Micro-expression`` or ``mae``.
    """
    return next((kind for kind, pattern in _SPELLINGS.items() if re.fullmatch(pattern, name_key(text))), "")


def kind_in(record: Record) -> str:
    """Give the kind in a row's column type, or raise `InputError` if that cell names none.

    Parameters
    ----------
    record : Record
        A row of a table that has the column type.
    """
    if not (kind := kind_named(record.text("type"))):
        raise record.error(f'its type is "{record.get("type")}". Write micro or macro.')
    return kind
