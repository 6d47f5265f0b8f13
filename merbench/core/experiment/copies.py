"""Finds samples that hold the same frames, flow or features, whatever they are called and however they are stored."""

from __future__ import annotations

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from merbench.core.cache.keys import digest, file_digest, make_key
from merbench.core.cache.store import Cache, Stored
from merbench.core.data.clips import Array, Clip, Flow
from merbench.core.data.context import Records
from merbench.core.data.errors import InputError
from merbench.core.data.progress import Progress
from merbench.core.data.samples import Sample
from merbench.core.experiment.contents import Content
from merbench.core.experiment.folds import Split
from merbench.core.methods.isolation.watching import Watcher

# A field with no more values than this is blank, or a plain shift, which two honest clips can share.
FEW_FLOW_VALUES = 16
# Two different rows of discrete features would agree by chance less than once in two to this power.
IMPOSSIBLE_BITS = 200


@dataclass(frozen=True)
class Copies:
    """What is known of which samples are the same.

    Attributes
    ----------
    marks : list of str
        For each sample, a digest that no other clip has by chance, or "" if it holds too little for that.
    groups : list of lists of int
        The positions of samples that share content.
    """

    marks: list[str]
    groups: list[list[int]]

    def check(self, split: Split, samples: Sequence[Sample]) -> None:
        """Raise `InputError` if the two sides of a fold share content."""
        if not self.groups:
            return
        train, test = {*split.train.tolist(), *split.pretrain.tolist()}, set(split.test.tolist())
        crossing = [group for group in self.groups if not train.isdisjoint(group) and not test.isdisjoint(group)]
        if crossing:
            tested, trained = (samples[min(side.intersection(crossing[0]))] for side in (test, train))
            what = "content" + " in some or all of their frames" * (tested.form == "clip")
            others = f" So have {len(crossing) - 1:,} more pairs in this fold." * (len(crossing) > 1)
            raise InputError(
                f'{tested.id} and {trained.id} have identical {what}, so fold "{split.name}" would be tested on what '
                f"it was trained on.{others} Remove or exclude one of each pair or, if it is one person, give both one "
                "subject."
            )


def find_copies(
    samples: Sequence[Sample], contents: Sequence[Content], cache: Cache, progress: Progress, *, split_people: bool
) -> Copies:
    """Compare the samples by what they hold. `split_people` says that one person's clips can be on both sides."""
    people = [None if split_people else sample.person for sample in samples]
    loaders = [(content.digest, content.loader.code.digest) for content in contents]
    key = make_key("copies", file_digest(__file__), loaders, people, [sample.domain for sample in samples])
    if stored := cache.get(key):
        return Copies(*json.loads(str(stored.arrays["copies"])))
    reader = _Reader(samples, contents, Watcher(cache))
    with progress.phase("Looking for copies", len(samples)) as advance:
        if samples[0].form == "features":
            copies = _among_rows(samples, reader.each(np.asarray, advance))
        elif samples[0].form == "flow":
            marks = [mark or "" for mark in reader.each(_flow_mark, advance)]
            copies = Copies(marks, _equal(marks))
        else:
            copies = _among_clips(reader, people, advance)
    if reader.all_read:
        text = json.dumps([copies.marks, copies.groups])
        cache.put(key, Stored({"copies": np.array(text)}, cache.joined([reader.records])))
    return copies


class _Reader:
    def __init__(self, samples: Sequence[Sample], contents: Sequence[Content], watcher: Watcher) -> None:
        self.samples, self.contents = samples, contents
        self.records, self.all_read = Records(), True
        self._watcher = watcher

    def each(self, look: Callable[[Any], Any], advance: Callable[[], None]) -> list[Any]:
        found = []
        for i, sample in enumerate(self.samples):
            # Drawing a synthetic face takes long, and its settings say all that there is to it.
            found.append(self.contents[i].digest if sample.synthetic and sample.form == "clip" else self.one(i, look))
            advance()
        return found

    def one(self, position: int, look: Callable[[Any], Any]) -> Any:
        try:
            with self._watcher.recording(self.contents[position].loader, self.records):
                return look(self.samples[position].load())
        except Exception:  # The run meets the same error when it loads the clip, and names it then.
            self.all_read = False
            return None


def _among_clips(reader: _Reader, people: Sequence[str | None], advance: Callable[[], None]) -> Copies:
    """Decoding every frame would take too long, so only clips that share a file or their first frame are compared."""
    marks = [mark or "" for mark in reader.each(lambda clip: _frame_mark(clip.frames[0]), advance)]
    clues = [
        {mark, content.digest, *content.files} - {""} for mark, content in zip(marks, reader.contents, strict=True)
    ]
    suspects = {
        i for group in _sharing(clues) if len({people[i] for i in group}) > 1 or people[group[0]] is None for i in group
    }
    frames = [(reader.one(i, _frame_marks) or set()) if i in suspects else set() for i in range(len(marks))]
    # One shared frame may be a neutral face that several clips were made from.
    shared = Counter(pair for group in _sharing(frames) for pair in combinations(group, 2))
    pairs = [[i, j] for (i, j), number in shared.items() if number > 1 or frames[i] == frames[j]]
    return Copies(marks, sorted(pairs))


def _frame_marks(clip: Clip) -> set[str]:
    return set(map(_frame_mark, clip.frames)) - {""}


def _frame_mark(frame: Array) -> str:
    # A grey frame may be stored with three equal planes.
    grey = frame[..., 0] if frame.ndim == 3 and (frame[..., :1] == frame).all() else frame
    return "" if (grey == grey[0, 0]).all() else _mark(grey)


def _flow_mark(flow: Flow) -> str:
    field = flow.field.astype(np.float32) + 0
    varied = any(len(np.unique(values)) > FEW_FLOW_VALUES for values in (field[len(field) // 2], field))
    return _mark(field) if varied else ""


def _among_rows(samples: Sequence[Sample], rows: Sequence[Array | None]) -> Copies:
    if any(row is None for row in rows) or len({np.size(row) for row in rows}) > 1:  # type: ignore[arg-type]
        return Copies([""] * len(rows), [])
    # In single precision, since one copy may have been stored so. Adding 0 turns -0 into 0.
    X = np.array([np.ravel(row) for row in rows], dtype=np.float32)  # type: ignore[arg-type]
    X += 0
    marks = list(map(_mark, X))
    first = {mark: i for i, mark in enumerate(marks)}
    telling = dict(zip(first, _telling(X if len(first) == len(X) else X[list(first.values())], len(X)), strict=True))
    tables = defaultdict(list)
    for i, sample in enumerate(samples):
        tables[sample.domain].append(i)
    # However little each row holds, two whole tables are not equal by chance.
    members = list(tables.values())
    wholes = [digest([marks[i] for i in own]) * (len({marks[i] for i in own}) > 1) for own in members]
    twins = [list(same) for group in _equal(wholes) for same in zip(*(members[t] for t in group), strict=True)]
    marks = [mark * bool(telling[mark]) for mark in marks]
    return Copies(marks, _equal(marks) + [group for group in twins if not marks[group[0]]])


def _telling(distinct: Array, total: int) -> Array:
    """Which of the distinct rows could not come up twice by chance, as a row of zeros or of a few levels can."""
    # A few hundred columns settle that, and all of them would take longer than an SVM's folds.
    varied = np.flatnonzero((distinct != distinct[0]).any(axis=0))
    some = distinct[:, varied[:: max(len(varied) // 300, 1)]].T
    columns = np.array(list({column.tobytes(): column for column in some}.values()))
    if not len(columns):
        return np.zeros(len(distinct), bool)
    counts, continuous = np.empty(columns.shape), np.empty((len(columns), 1), bool)
    for i, column in enumerate(columns):
        values, which, times = np.unique(column, return_inverse=True, return_counts=True)
        counts[i], continuous[i] = times[which], len(values) >= max(5, total / 5)
    rare = _levels(np.where((counts == 1) & continuous, columns, np.nan))
    bits, levels = np.log2(len(distinct) / counts).sum(axis=0), _levels(columns)
    return (rare >= 3) | ((levels >= max(2, np.median(levels) / 2)) & (bits > IMPOSSIBLE_BITS))


def _levels(columns: Array) -> Array:
    """How many different numbers each row of features has, NaN aside."""
    ordered = np.sort(columns, axis=0)
    return ~np.isnan(ordered[0]) + (ordered[1:] > ordered[:-1]).sum(axis=0)


def _mark(array: Array) -> str:
    (whole := hashlib.sha256(str(array.shape).encode())).update(np.ascontiguousarray(array).data)
    return whole.hexdigest()[:16]


def _equal(marks: Iterable[str]) -> list[list[int]]:
    return _sharing({mark} - {""} for mark in marks)


def _sharing(things: Iterable[Iterable[Hashable]]) -> list[list[int]]:
    """For each thing that several samples have, their positions."""
    holders = defaultdict(list)
    for position, own in enumerate(things):
        for thing in own:
            holders[thing].append(position)
    return [group for group in holders.values() if len(group) > 1]
