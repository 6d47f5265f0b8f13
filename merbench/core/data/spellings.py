"""Decides when two names are one person or one class. Runs and ``merbench score`` share these rules.

Spellings with the same `name_key` are merged. Names that only look alike are never merged: the user is asked.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

from merbench.core.data.identity import loose, name_key, tidy

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WORDS_FOR_SUBJECT = ("s", "sub", "subj", "subject")
# What programs write where a value is missing.
_PLACEHOLDERS = {"nan", "n/a", "#n/a", "<na>", "?"}
# Labels that are one letter apart, and are meant to be.
_NO_TYPOS = re.compile(r"[ivx]+|m[ia]cro.*")


@dataclass(frozen=True)
class Doubt:
    """A `name` that can't be trusted, with the `other`, commoner name that it may stand for, if there is one."""

    name: str
    other: str
    reason: str

    def message(self, noun: str, places: Mapping[str, str]) -> str:
        """What is wrong and what to do, for a `noun` such as "subject". `places` says where each name first occurs."""
        named = " and ".join(f'"{name}" ({places[name]})' for name in (self.other, self.name) if name)
        if not self.other:
            return f"the {noun} {named} {self.reason}. Fill in the right one."
        return f"the {noun}s {named} {self.reason}. If they are one, write them alike."


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """For each of the `names`, the spelling that stands for it: the commonest of those with its `name_key`."""
    counts = Counter(names)
    chosen: dict[str, str] = {}
    for name, _ in counts.most_common():
        chosen.setdefault(name_key(name), tidy(name) or name)
    return {name: chosen[name_key(name)] for name in counts}


def doubtful_names(names: Iterable[str], kind: str, distinct: Collection[str] = ()) -> dict[str, Doubt]:
    """The names that may be another spelling of a commoner one.

    Parameters
    ----------
    names : list of str
        One for each clip, after `one_spelling`.
    kind : "subject", "label" or "dataset"
    distinct : list of str
        Names that the user has said to be right as they are.
    """
    counts = Counter(names)
    rank = {name: place for place, (name, _) in enumerate(counts.most_common())}
    pairs = [*_respelt(rank, kind), *(_misspelt(counts) if kind == "label" else ())]
    doubts = [Doubt(name, "", "marks a missing value") for name in rank if name_key(name) in _PLACEHOLDERS]
    doubts += [Doubt(max(pair, key=rank.__getitem__), min(pair, key=rank.__getitem__), why) for pair, why in pairs]
    right = set(map(name_key, distinct))
    return {doubt.name: doubt for doubt in reversed(doubts) if name_key(doubt.name) not in right}


def _respelt(names: Collection[str], kind: str) -> Iterator[tuple[tuple[str, str], str]]:
    by_outline: dict[tuple[str, ...], str] = {}
    for name in names:
        if (other := by_outline.setdefault(_outline(name, kind), name)) != name:
            zeros = loose(name) == loose(other)
            yield (name, other), "differ only in leading zeros" if zeros else "may be one name, written in two ways"
    for name in names:
        for changed in _accidents(name):
            if (other := by_outline.get(_outline(changed, kind), name)) != name:
                yield (name, other), "may be one name, which a program or a keyboard has changed"


def _outline(name: str, kind: str) -> tuple[str, ...]:
    """The words and numbers of a name, without accents, leading zeros, separators, or the mark of a copied folder."""
    key = re.sub(r"(?<=.)( ?\(\d\)|[ -]+(copy|副本)( \d)?)$", "", name_key(name))
    # Only the accents of European letters: the marks of other scripts make other letters.
    key = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", key))
    # A minus at either end is a sign, and no separator.
    parts = [re.sub(r"[\s_./,]+|(?<=.)-(?=.)", "", part) for part in re.split(r"(?<=.)-(?=\d)|(\d+)", key) if part]
    words = [loose(part) for part in parts if part]
    return tuple(words[1:] if kind == "subject" and words[1:] and words[0] in _WORDS_FOR_SUBJECT else words) or (key,)


def _accidents(name: str) -> Iterator[str]:
    """What a name may have turned into."""
    key = name_key(name)
    yield name.encode(errors="replace").decode("cp1252", errors="replace")
    # The letter O for a zero, and the letter l for a one.
    yield re.sub(r"o(?=\d)|(?<=\d)o", "0", key)
    yield re.sub(r"(?<=\d)l$", "1", key)
    # A spreadsheet shortens 1.10 to 1.1, rounds a long number, and writes 1000 as 1,000.
    if re.fullmatch(r"\d+[.,]\d+", key):
        yield key.rstrip("0")
    if re.fullmatch(r"\d{4,19}", key):
        yield from (f"{int(key):,}", *([f"{int(key):.5e}"] if len(key) > 11 else []))
    # It also takes 1-2 and MAR1 for dates. This goes backwards, from the date to what was typed.
    if date := re.fullmatch(r"\d{4}-(\d\d)-(\d\d)( 00:00:00)?", key):
        month, day = int(date[1]), int(date[2])
    elif (date := re.fullmatch(r"(\d\d?)-([a-z]{3})|([a-z]{3})-(\d\d?)", key)) and (date[2] or date[3]) in _MONTHS:
        month, day = _MONTHS.index(date[2] or date[3]) + 1, int(date[1] or date[4])
    else:
        return
    yield from (f"{month}-{day}", f"{day}-{month}", f"{_MONTHS[(month - 1) % 12]}{day}")


def _misspelt(counts: Counter[str]) -> Iterator[tuple[tuple[str, str], str]]:
    """Labels that differ in a number, as AU1 and AU2 do, are no typos."""
    words = {name: "".join(_outline(name, "label")) for name in counts if not re.search(r"\d", name)}
    for common, rare in combinations(sorted(words, key=counts.__getitem__, reverse=True), 2):
        short, long = sorted((words[common], words[rare]), key=len)
        if len(long) < 3 or not long.isascii() or (_NO_TYPOS.fullmatch(short) and _NO_TYPOS.fullmatch(long)):
            continue
        is_rare = 3 * counts[rare] <= counts[common]
        # Class A and class B differ in their last letter, and sad and mad are both words.
        is_long = len(short) >= 6 and short[:-1] != long[:-1]
        slips = 2 if is_rare and is_long and short[0] == long[0] else int(is_rare or is_long)
        if common.isalpha() and rare.isalpha() and _share_a_stem(short, long):
            yield (common, rare), "may be two forms of one word"
        elif len(long) - len(short) <= slips and 0 < _edit_distance(short, long) <= slips:
            yield (common, rare), "differ so little that one looks like a typo"


def _share_a_stem(short: str, long: str) -> bool:
    """Such as other and others, neg and negative, happy and happiness, or anger and angry."""
    stem = re.sub(r"(?<=..)y$", "i", short)
    return len(short) >= 3 and (long.startswith((short, stem)) or {short, long} == {"anger", "angry"})


def _edit_distance(first: str, second: str) -> int:
    """How many letters must be added, removed, replaced, or swapped with their neighbour."""
    rows = [list(range(len(second) + 1))]
    for i, letter in enumerate(first, 1):
        row = [i]
        for j, other in enumerate(second, 1):
            row.append(min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (letter != other)))
            if i > 1 and j > 1 and (letter, other) == (second[j - 2], first[i - 2]):
                row[-1] = min(row[-1], rows[-2][j - 2] + 1)
        rows.append(row)
    return rows[-1][-1]
