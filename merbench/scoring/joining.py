"""Finds the true video of each predicted one, although the two files may spell their names differently."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

from merbench.core.data.errors import count, some
from merbench.core.data.identity import loose, name_key
from merbench.core.data.intervals import Interval
from merbench.core.data.spellings import doubtful_names, one_spelling
from merbench.scoring.interval_files import Listing, Video
from merbench.tables import VideoName, VideoNames, one_error

_SUBJECT_IN_NAME = re.compile(r"((?:s|sub|subject|spno\.?)?\d+)_.+", re.IGNORECASE)


@dataclass
class Pair:
    """A true video, with the intervals that were spotted in it. `source` is their database, as their file names it."""

    video: Video
    spotted: list[Interval] = field(default_factory=list)
    source: str = ""


def joined(spotted: Listing, truth: Listing) -> tuple[list[Pair], list[str]]:
    """Give a pair for each video of either file, and the notes. One that the truth doesn't list has no events."""
    videos, notes = _with_subjects(truth.videos)
    index = _Index(videos)
    found = [(own, index.find(own)) for own in spotted.videos]
    if problems := [
        f"{own.place}: the video {own.name} could be {videos[places[0]].name} or {videos[places[1]].name} of the "
        "truth. Give its subject, or spell it as the truth does."
        for own, places in found
        if len(places) > 1
    ]:
        raise one_error(problems)
    pairs = [Pair(video) for video in videos]
    spelt_alike = {i for own, places in found for i in places if name_key(own.name.video) == _key(videos[i])}
    matched, unlisted = [], []
    for own, places in found:
        # Beside an EP01_01 that both files have, EP01_1 is another video.
        if places and not (places[0] in spelt_alike and _differ_in_zeros(own, videos[places[0]])):
            pairs[places[0]].spotted += own.intervals
            pairs[places[0]].source = own.dataset
            matched.append((own.dataset, videos[places[0]].dataset))
        else:
            unlisted.append(own)
    # A log holds two databases, and the other file may be about one.
    if matched and spotted.is_log and (others := {own.dataset for own in unlisted} - {name for name, _ in matched}):
        unlisted = [own for own in unlisted if own.dataset not in others]
        notes.append(
            f"The truth has no video of the log's part {some(sorted(others))}, so only its other part is scored"
        )
    if matched and truth.is_log and (others := {own.dataset for own in videos} - {name for _, name in matched}):
        pairs = [pair for pair in pairs if pair.video.dataset not in others]
        notes.append(f"Nothing is predicted for the truth's part {some(sorted(others))}, so that part is not scored")
    notes += _unlisted_notes(unlisted, videos, any_match=bool(matched))
    usual = Counter(pair.video.dataset for pair in pairs).most_common(1)[0][0]
    datasets = {own.dataset: own.dataset for own in videos} | dict(matched)
    pairs += [Pair(index.added(own, datasets.get(own.dataset, usual)), own.intervals, own.dataset) for own in unlisted]
    return pairs, notes


def paired(spotted: Listing, truth: Listing) -> tuple[list[Pair], list[str]]:
    """As `joined`, for a file that holds its own truth. Both list the same videos in the same order."""
    videos, notes = _with_subjects(truth.videos, settled=not truth.is_log)
    return [Pair(video, own.intervals, own.dataset) for video, own in zip(videos, spotted.videos, strict=True)], notes


class _Index:
    """The true videos, by their database and their name."""

    def __init__(self, videos: list[Video]) -> None:
        self._positions = {(own.dataset, own.name): i for i, own in enumerate(videos)}
        datasets = dict.fromkeys(own.dataset for own in videos)
        self._names = {name: VideoNames(own.name for own in videos if own.dataset == name) for name in datasets}
        self._has_subjects = bool(videos[0].name.subject)

    def find(self, video: Video) -> list[int]:
        """Give the positions of those that a predicted `video` may be."""
        datasets = [name for name in self._names if loose(name) == loose(video.dataset)] or self._names
        return [self._positions[name, own] for name in datasets for own in self._names[name].find(video.name)]

    def added(self, video: Video, dataset: str) -> Video:
        """Give the truth of a `video` that isn't listed. If nothing says whose it is, it is a subject by itself."""
        known = self._names[dataset].subjects_of(video.name)
        subject = known[0] if len(known) == 1 else video.name.subject or _subject_in(video) or video.name.video
        return Video(dataset, VideoName(subject if self._has_subjects else "", video.name.video), video.place)


def _with_subjects(videos: list[Video], *, settled: bool = False) -> tuple[list[Video], list[str]]:
    """Bring the truth's names to one spelling. A run has `settled` its own, perhaps with the user's word."""
    notes = []
    subjects = [own.name.subject for own in videos]
    if not any(subjects) and not settled and all(map(_subject_in, videos)):
        subjects = list(map(_subject_in, videos))
        notes.append(f"Each video's subject is taken from its name, as {subjects[0]} from {videos[0].name}")
    spelt, datasets = one_spelling(subjects), one_spelling(own.dataset for own in videos)
    videos = [
        replace(own, dataset=datasets[own.dataset], name=VideoName(spelt[subject], own.name.video))
        for own, subject in zip(videos, subjects, strict=True)
    ]
    if settled:
        return videos, notes
    problems = []
    for dataset in dict.fromkeys(datasets.values()):
        named = [own for own in videos if own.dataset == dataset and own.name.subject]
        places = {own.name.subject: own.place for own in reversed(named)}
        doubts = doubtful_names([own.name.subject for own in named], "subject").values()
        problems += [doubt.message("subject", places) for doubt in doubts]
    if problems:
        raise one_error(problems)
    first: dict[tuple[str, ...], Video] = {}
    for own in videos:
        if (other := first.setdefault((own.dataset, own.name.subject, loose(own.name.video)), own)) is not own:
            notes.append(f"{other.name} and {own.name} ({own.place}) differ only in zeros, and count as two videos")
    return videos, notes


def _unlisted_notes(unlisted: list[Video], truth: list[Video], *, any_match: bool) -> list[str]:
    if not any_match:
        return [
            f"NO video of the predictions is in the truth, so every prediction is a false positive. They have "
            f"{some([str(own.name) for own in unlisted], 3)}, and the truth has "
            f"{some([str(own.name) for own in truth], 3)}. Is it the right truth, with the same names?"
        ]
    if names := [str(own.name) for own in unlisted if own.intervals]:
        return [
            f"The truth doesn't list {count(len(names), 'video')}, so the predictions there are false positives: "
            f"{some(names, 20)}"
        ]
    return []


def _key(video: Video) -> str:
    return name_key(video.name.video)


def _differ_in_zeros(first: Video, second: Video) -> bool:
    return _key(first) != _key(second) and loose(first.name.video) == loose(second.name.video)


def _subject_in(video: Video) -> str:
    return match[1] if (match := _SUBJECT_IN_NAME.fullmatch(video.name.video)) else ""
