"""The headings under which people write each column. Every reader uses this one table."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from merbench import InputError

Ranks = tuple[tuple[str, ...], ...]


def _key_frame(name: str, *more: str) -> Ranks:
    """CASME's sheet has both OnsetF, which is a frame, and Onset, which is a duration."""
    endings = ("frame", "f", "frame number", "frame no", "frame index", "index")
    return (*(f"{name} {ending}" for ending in endings), *more), (name,)


SYNONYMS: Mapping[str, Ranks] = {
    "dataset": (("dataset",), ("database", "dataset name")),
    "subject": (
        ("subject",),
        ("subject id", "subject name", "subject no", "subject number", "participant", "participant id"),
        ("person", "person id", "sub", "sub id", "subj", "subjects"),
    ),
    "clip": (("clip",), ("clip id", "clip name"), ("file name",), ("video", "video name", "video id", "sample")),
    "video": (("video",), ("video name", "video id", "vid"), ("file name", "file", "clip", "clip name", "clip id")),
    "path": (("path",), ("file path", "folder path", "video path"), ("file", "folder", "video"), ("file name",)),
    "label": (
        ("label",),
        ("true label", "ground truth", "truth", "true", "gt", "y true", "actual"),
        ("estimated emotion", "emotion label", "emotion class", "class label"),
        ("emotion", "class", "target", "labels"),
    ),
    # The label in a named database's sheet. A column "label" beside it holds someone's class codes.
    "emotion": (("estimated emotion",), ("emotion",), ("emotion label", "emotion class"), ("label", "class")),
    "action units": (("action units",), ("action unit",), ("au", "aus")),
    "objective class": (("objective class", "objective classes"),),
    "prediction": (("prediction",), ("predicted label", "predicted", "pred", "y pred", "predictions")),
    "onset": _key_frame("onset"),
    "apex": _key_frame("apex", "apex f1"),
    "offset": _key_frame("offset"),
    # A table of intervals may have the true and the predicted ones side by side.
    **{f"true {name}": ((f"true {name}", f"gt {name}"),) for name in ("onset", "offset", "emotion")},
    **{f"pred {name}": ((f"pred {name}", f"predicted {name}"),) for name in ("onset", "offset")},
    "pred emotion": (("pred emotion", "predicted emotion"), ("prediction", "predicted label", "predicted", "pred")),
    # Whether an expression is micro or macro.
    "type": (("expression type",), ("type",), ("kind",)),
    "frames": (("frames",), ("frame count", "number of frames", "num frames", "n frames", "total frames")),
    "fps": (("fps",), ("frame rate",)),
    "frame": (("frame",), ("frame number", "frame no", "frame id", "frame index", "frame idx")),
}
"""For each column, its headings in ranks. A heading of an earlier rank says more exactly what is meant, and wins."""
_KEY_FRAMES = ("onset", "apex", "offset")


def column_key(name: str) -> str:
    """Give a column's name in one spelling: ``Onset Frame``, ``onset_frame`` and ``OnsetFrame`` give the same.

    Parameters
    ----------
    name : str
        The name, in any spelling.
    """
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name)).casefold()


def heading_key(heading: str) -> str:
    """Give the `column_key` of a heading, without its punctuation.

    Parameters
    ----------
    heading : str
        The heading, such as ``Onset (frame)`` or R's ``Onset.Frame``.
    """
    return re.sub(r"[.()\[\]#:*]", "", column_key(heading))


def headings_of(column: str) -> set[str]:
    """Give the `heading_key` of every heading that may stand for a column.

    Parameters
    ----------
    column : str
        The column's name in `SYNONYMS`, such as "subject". Any other name stands only for itself.
    """
    return {heading_key(heading) for rank in SYNONYMS.get(column, ((column,),)) for heading in rank}


class Headings:
    """Finds the columns that a reader wants among the cells of a line.

    Parameters
    ----------
    wanted : list of str
        A heading that fits two of these serves the earlier one.
    aliases : dict
        Further headings of a column, which rank last.
    chosen : dict
        The user's heading for a column, which replaces all others.
    """

    def __init__(
        self, wanted: Sequence[str], aliases: Mapping[str, Collection[str]], chosen: Mapping[str, str]
    ) -> None:
        self.chosen = {_column_meant(name, wanted): heading for name, heading in chosen.items()}
        self.wanted = set(map(column_key, wanted))
        self._ranks: dict[str, list[set[str]]] = {}
        taken = set(map(heading_key, self.chosen.values()))
        for column in wanted:
            ranks = (*SYNONYMS.get(column, ((column,),)), *((alias,) for alias in aliases.get(column, ())))
            own = [set(map(heading_key, rank)) - taken for rank in ranks]
            self._ranks[column] = [{heading_key(self.chosen[column])}] if column in self.chosen else own
            taken = taken.union(*own)
        self.keys = {key for ranks in self._ranks.values() for rank in ranks for key in rank}

    def find(self, cells: Iterable[str]) -> dict[str, list[int]]:
        """For each column that the `cells` name, the positions of its best headings."""
        known = [(i, key) for i, key in enumerate(map(heading_key, cells)) if key in self.keys]
        found = {
            column: next(filter(None, ([i for i, key in known if key in rank] for rank in ranks)), [])
            for column, ranks in self._ranks.items()
        }
        return {column: positions for column, positions in found.items() if positions}

    def rivals(self, cells: Sequence[str]) -> dict[str, list[int]]:
        """The columns for which several of the `cells` could be meant, with their positions."""
        found, keys = self.find(cells), list(map(heading_key, cells))
        frames = [column for column in _KEY_FRAMES if column in found and column not in self.chosen]
        # Beside a plain "onset", an "apex" is as likely to be meant as an "apexf", which may count from the onset.
        if any(keys[found[column][0]] == column for column in frames):
            found |= {column: sorted({*found[column], keys.index(column)}) for column in frames if column in keys}
        return {column: positions for column, positions in found.items() if len(positions) > 1}


def _column_meant(name: str, wanted: Sequence[str]) -> str:
    exact = [column for column in wanted if column_key(column) == column_key(name)]
    if fitting := exact or [column for column in wanted if heading_key(name) in headings_of(column)]:
        return fitting[0]
    raise InputError(
        f'columns: merbench has no column "{name}" here. Write its own name first and your heading second, as in '
        f'{{ {wanted[0]} = "My heading" }}. It has: {", ".join(wanted)}.'
    )
