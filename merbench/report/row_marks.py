"""The marks that follow a row's name in the page, in pictures and in the terminal."""

from collections.abc import Iterable, Mapping
from typing import Any

DAGGER = "†"
MARKS = {
    "transductive": ("T", "transductive: an adapter learned from the unlabelled test data"),
    "shared_people": ("P", "the training and test sides share people"),
    "unknown_weights": (
        "W",
        "it starts from weights of unknown origin, which may have been trained on the test subjects",
    ),
}
MEANINGS = {DAGGER: "chosen on test data"} | dict(MARKS.values())
DAGGER_NOTE = f"{DAGGER} {MEANINGS[DAGGER]}"


def marks_of(row: Mapping[str, Any]) -> list[str]:
    """Give the marks of a `row`, which has a ``selection`` and perhaps the columns in `MARKS`."""
    # It imports NumPy, which `merbench list` does without.
    from merbench.core.experiment.selection_rules import is_oracle

    # A published row has NaN in those columns, and NaN counts as true.
    letters = [mark for column, (mark, _) in MARKS.items() if row.get(column) in (True, "true")]
    return [DAGGER, *letters] if is_oracle(row.get("selection", "")) else letters


def with_marks(name: str, marks: Iterable[str]) -> str:
    """Write the `marks` after a `name`."""
    return " ".join([name, *marks])
