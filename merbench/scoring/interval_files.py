"""Reads true or predicted intervals: a table, a run's predictions, or the logs and label files of MEGC."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from merbench.core.data.errors import InputError, some
from merbench.core.data.identity import tidy
from merbench.core.data.intervals import NO_INTERVALS, Interval, from_text
from merbench.core.results.files import IDENTITY, unquoted
from merbench.tables import (
    Record,
    Sheet,
    VideoName,
    column_key,
    find_table,
    heading_key,
    headings_of,
    kind_in,
    kind_named,
    name_key,
    one_error,
)

# The databases, by the line that starts their part of a log.
LOG_DATABASES = {"1": "samm-long", "2": "casme-sq"}
_LOG = ("video", "onset", "offset", "pred onset", "pred offset")
_LABEL_FILE = ("subject", "video", "type", "onset", "apex", "offset")
_ENDS = {"onset": ("start frame", "start"), "offset": ("end frame", "end")}


@dataclass
class Video:
    """A video as one file lists it, with its intervals. `place` is its first line."""

    dataset: str
    name: VideoName
    place: str
    intervals: list[Interval] = field(default_factory=list)
    person: str = ""
    fold: str = ""


@dataclass
class Listing:
    """The videos of one file, or of one row and seed of a run."""

    videos: list[Video] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_log: bool = False
    _by_name: dict[tuple[str, ...], Video] = field(default_factory=dict)

    def video(self, record: Record, dataset: str = "", column: str = "video") -> Video:
        """Give the video that a row names in that `column`, and add it if it is new."""
        names = [tidy(unquoted(record.get(own))) for own in ("dataset", "subject", column)]
        names[0] = dataset or names[0]
        if (key := tuple(map(name_key, names))) not in self._by_name:
            self._by_name[key] = Video(names[0], VideoName(*names[1:]), record.place)
            self.videos.append(self._by_name[key])
        return self._by_name[key]


class Answer(NamedTuple):
    """One method's intervals for one seed, with the truth and the count of `hits` if its file holds them."""

    spotted: Listing
    truth: Listing | None = None
    identity: tuple[str, ...] = ("",) * len(IDENTITY)
    seed: int = 0
    synthetic: str = ""
    hits: int | None = None


def holds_intervals(sheets: Sequence[Sheet]) -> bool:
    """Say whether a file of predictions is about long videos, and not about the classes or action units of clips."""
    if _has_columns(sheets, "label", "prediction"):
        return _is_of_a_run(sheets) or _has_columns(sheets, "outcome", "true onset")
    return bool(_word_rows(sheets, _is_log_line)) or _has_ends(sheets)


def read_answers(sheets: Sequence[Sheet]) -> list[Answer]:
    """Read a file of predicted intervals. Only a run's file has several answers."""
    if _has_columns(sheets, "outcome", "true onset", "strength"):
        raise InputError(
            f"{sheets[0].path} lacks the videos in which nothing happens. Score the run's predictions.csv."
        )
    if _has_ends(sheets) and all(len(sheet.lines) == 1 for sheet in sheets):  # A spotter that found nothing.
        return [Answer(Listing())]
    if _has_ends(sheets):
        return [Answer(_table(sheets, true=False))]
    if _has_columns(sheets, "label", "prediction"):
        return _run(sheets)
    if rows := _word_rows(sheets, _is_log_line):
        return [Answer(*_log(*rows))]
    return [Answer(_headless_or_table(sheets, true=False))]


def read_truth(sheets: Sequence[Sheet]) -> Listing:
    """Read a file of true events."""
    if not _has_ends(sheets) and (rows := _word_rows(sheets, _is_log_line)):
        return _log(*rows)[1]
    return _headless_or_table(sheets, true=True)


def _has_columns(sheets: Sequence[Sheet], *columns: str) -> bool:
    lines = (set(map(heading_key, cells)) for sheet in sheets for _, cells in sheet.lines[:50])
    return any(all(keys & headings_of(column) for column in columns) for keys in lines)


def _has_ends(sheets: Sequence[Sheet]) -> bool:
    pairs = (("onset", "offset"), ("pred onset", "pred offset"), *zip(*_ENDS.values(), strict=True))
    return any(_has_columns(sheets, *pair) for pair in pairs)


def _is_of_a_run(sheets: Sequence[Sheet]) -> bool:
    """Action units may be written as [4, 7] too. But they have no words, no second list and no number above 99."""
    telling = re.compile(r'\[-?[\d.]+, (\d{3,}[\d.]*\]|[\d.]+, "|[\d.]+\] \[)')
    cells = (cell for sheet in sheets for _, own in sheet.lines[:200] for cell in own)
    return _has_columns(sheets, "hits", "spotted", "events") or any(map(telling.match, cells))


def _is_log_line(words: list[str]) -> bool:
    return len(words) == len(_LOG) + 1 and name_key(words[-1]) in ("tp", "fp", "fn")


def _is_label_line(words: list[str]) -> bool:
    return len(words) == len(_LABEL_FILE) and bool(kind_named(words[2]))


def _word_rows(
    sheets: Sequence[Sheet], fits: Callable[[list[str]], bool]
) -> tuple[Sheet, list[tuple[int, list[str]]]] | None:
    """Give the words of each line of a file without a header, in the reading in which most lines fit."""
    fitting = [sum(fits(" ".join(cells).split()) for _, cells in sheet.lines[:200]) for sheet in sheets]
    if not any(fitting):
        return None
    sheet = sheets[fitting.index(max(fitting))]
    lines = [(number, " ".join(cells).split()) for number, cells in sheet.lines]
    start = next(i for i, (_, words) in enumerate(lines) if fits(words))
    # Above the first good line, one without several numbers is a title. Any other is kept, and then reported.
    return sheet, [line for i, line in enumerate(lines) if i >= start or not _is_title(line[1])]


def _is_title(words: list[str]) -> bool:
    numbers = sum(bool(re.fullmatch(r"-|[\d.,_]+", word)) for word in words)
    return 2 * numbers <= len(words) and numbers < 3


def _record(sheet: Sheet, number: int, words: list[str], columns: Sequence[str]) -> Record:
    return Record(sheet, number, words, {column_key(column): i for i, column in enumerate(columns)})


def _log(sheet: Sheet, lines: list[tuple[int, list[str]]]) -> tuple[Listing, Listing]:
    """Give the predictions and the truth. The words TP, FP and FN are never read."""
    spotted, truth, dataset, problems = Listing(is_log=True), Listing(is_log=True), "", []
    pairs: Counter[tuple[int, Interval | None, Interval | None]] = Counter()
    for number, words in lines:
        record = _record(sheet, number, words, _LOG)
        try:
            if len(words) == 1 and name_key(words[0]) in LOG_DATABASES:
                dataset = LOG_DATABASES[name_key(words[0])]
                continue
            if not _is_log_line(words):
                raise record.error(
                    'write 1 for SAMM, 2 for CAS(ME)², or "VIDEO ONSET OFFSET PRED_ONSET PRED_OFFSET RESULT" with - '
                    f'for none, not "{" ".join(words)[:80]}"'
                )
            true, guess = _ends(record, "onset", "offset", true=True), _ends(record, *_LOG[3:], true=False)
        except InputError as error:
            problems.append(str(error))
            continue
        events, video = truth.video(record, dataset).intervals, spotted.video(record, dataset)
        events += [true] if true and true not in events else []
        # A prediction that the log pairs with two events stands in two lines, and is one prediction.
        pairs[key := (id(video), true, guess)] += 1
        video.intervals += [guess] if guess and video.intervals.count(guess) < pairs[key] else []
    if problems:
        raise one_error(problems)
    return spotted, truth


def _headless_or_table(sheets: Sequence[Sheet], *, true: bool) -> Listing:
    if _has_ends(sheets) or not (rows := _word_rows(sheets, _is_label_line)):
        return _table(sheets, true=true)
    records = [_record(rows[0], number, words, _LABEL_FILE) for number, words in rows[1]]
    if odd := [record for record in records if len(record.cells) != len(_LABEL_FILE)]:
        raise one_error([f'{record.place}: write "{" ".join(_LABEL_FILE).upper()}"' for record in odd])
    return _listing(records, "onset", "offset", "emotion", true=true)


def _table(sheets: Sequence[Sheet], *, true: bool) -> Listing:
    """A table may hold true and predicted columns side by side, so each side looks for its own first."""
    side = "true" if true else "pred"
    onset, offset, emotion = (
        f"{side} {column}" if _has_columns(sheets, f"{side} {column}") else column
        for column in ("onset", "offset", "emotion")
    )
    # Headings with spaces in them would be split, so a space is the separator only if no other mark is.
    marked = [sheet for sheet in sheets if sheet.separator != " "] or sheets
    aliases: dict[str, tuple[str, ...]] = {column: more for column, more in _ENDS.items() if column in (onset, offset)}
    aliases |= {} if _has_columns(sheets, "video") else {"video": ("path",)}  # As a manifest has it.
    optional = ("dataset", "subject", "apex", "type", emotion)
    records = find_table(marked, ("video", onset, offset), optional=optional, aliases=aliases).records
    return _listing(records, onset, offset, emotion, true=true)


def _listing(records: list[Record], onset: str, offset: str, emotion: str, *, true: bool) -> Listing:
    listing, problems, mended = Listing(), [], []
    # A blank in a column that says whose video it is would silently make a video of its own.
    needed = ["video", *(column for column in ("dataset", "subject") if any(own.get(column) for own in records))]
    has_kinds = any(record.known("type") for record in records)
    for record in records:
        try:
            if problem := record.lacking(needed):
                raise InputError(problem)
            intervals = listing.video(record).intervals
            # The official sheets give 0 where the coders saw no end.
            if no_end := true and name_key(record.get(offset)) == "0" and record.known("apex"):
                no_end = _frame(record, "apex") > _frame(record, onset)
                mended += [record.place] * no_end
            if ends := _ends(record, onset, "apex" if no_end else offset, true=true):
                label = unquoted(record.get(emotion)) if record.known(emotion) else ""
                interval = ends.replace(kind=kind_in(record) if has_kinds else "", label=label)
                if true and any(own == interval and own.kind == interval.kind for own in intervals):
                    raise record.error(f"the event from {ends.onset} to {ends.offset} is listed twice. Remove one.")
                intervals.append(interval)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise one_error(problems)
    listing.notes += [f"An event with the offset 0 ends at its apex: {some(mended, 1)}"] * bool(mended)
    return listing


def _ends(record: Record, onset: str, offset: str, *, true: bool) -> Interval | None:
    """Give a row's interval, if it has one. A prediction may start before the video, as those in real files do."""
    if not record.known(onset) and not record.known(offset):
        return None
    first, last = _frame(record, onset), _frame(record, offset)
    if last < first:
        raise record.error(f"the interval {first} to {last} ends before it starts. Mend it.")
    if true and first < 0:
        raise record.error(f"a true event can't start at frame {first}. Mend it.")
    return Interval(first, last)


def _frame(record: Record, column: str) -> float:
    if re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", text := record.text(column)):
        raise record.error(f'{column} is "{text}", which may mean thousands. Write a frame without separators.')
    if not math.isfinite(number := record.number(column)) or abs(number) > 1e9:
        raise record.error(f'{column} is "{text}", which is no frame')
    return int(number) if number.is_integer() else number


def _run(sheets: Sequence[Sheet]) -> list[Answer]:
    marked = [sheet for sheet in sheets if sheet.separator != " "] or sheets
    rows = defaultdict(list)
    for record in find_table(marked, ("label", "prediction"), optional=("dataset", "subject", "clip")).records:
        seed = record.whole_number("seed") if record.get("seed") else 0
        rows[tuple(unquoted(record.get(column)) for column in IDENTITY), seed].append(record)
    answers = []
    for (identity, seed), records in rows.items():
        read = partial(_run_listing, records)
        # Runs of release 0.1.0 wrote this word in place of the true events.
        truth = None if all(record.get("label") == "video" for record in records) else read("label")
        hits = sum(own.whole_number("hits") for own in records) if all(own.get("hits") for own in records) else None
        answers.append(Answer(read("prediction"), truth, identity, seed, records[0].get("synthetic"), hits))
    return answers


def _run_listing(records: Iterable[Record], column: str) -> Listing:
    listing = Listing()
    for position, record in enumerate(records):
        if record.get("clip"):
            video = listing.video(record, column="clip")
        else:
            video = Video(record.get("dataset"), VideoName(record.get("subject"), str(position + 1)), record.place)
            listing.videos.append(video)
        if video.place != record.place:
            raise record.error(f"{video.name} is listed more than once. Keep one line for each video.")
        try:
            video.intervals = from_text(record.get(column))
            if any(own.offset < own.onset for own in video.intervals):
                raise record.error(f"an interval of its {column} ends before it starts. Mend it.")
        except InputError:
            raise
        except (ValueError, TypeError):
            raise record.error(
                f'its {column} is "{record.get(column)[:60]}". Write intervals as [3, 9] [20, 31] or {NO_INTERVALS}. '
                "For the classes of clips, leave out --truth and the other options for intervals."
            ) from None
        video.person, video.fold = unquoted(record.get("person")), unquoted(record.get("fold"))
    return listing
