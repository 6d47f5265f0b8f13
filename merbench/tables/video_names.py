"""Finds a video in a list that spells its name in another way: ``006_1`` for subject 6's video 1."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from merbench.core.data.identity import loose, name_key

_Words = tuple[str, ...]
_WORDS_FOR_SUBJECT = ("s", "sub", "subj", "subject", "spno")


class VideoName(NamedTuple):
    """A video, as one file names it.

    Attributes
    ----------
    subject : str
        The person whom it shows. It is empty if the file doesn't say.
    video : str
        The video's own name.
    """

    subject: str
    video: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))


class VideoNames:
    """A list of videos in which to look up names from another file.

    Letter case, separators, leading zeros, a video file's suffix and a word such as "sub" before the subject's number
    make no difference. Either side may write the subject in front of the video.

    Parameters
    ----------
    listed : list of VideoName
        The videos that are known.
    """

    def __init__(self, listed: Iterable[VideoName]) -> None:
        self._by_form: dict[tuple[str, _Words], list[VideoName]] = defaultdict(list)
        self._subjects: dict[str, _Words] = {}
        for name in listed:
            for form in _forms(name):
                self._by_form[form].append(name)
            if name.subject:
                self._subjects[name.subject] = _subject_words(name.subject)

    def find(self, name: VideoName) -> list[VideoName]:
        """Give the listed videos that a name fits best. More than one means that it is ambiguous.

        Parameters
        ----------
        name : VideoName
            The name, as the other file writes it.
        """
        subject = _subject_words(name.subject)
        likeness = {
            own: _likeness(name, own)
            for form in _forms(name)
            for own in self._by_form.get(form, ())
            if not (name.subject and own.subject) or self._subjects[own.subject] == subject
        }
        best = max(likeness.values(), default=None)
        return [own for own, value in likeness.items() if value == best]

    def subjects_of(self, name: VideoName) -> list[str]:
        """Give the listed subjects whose video it may be: by its subject, or else by the start of its name.

        Parameters
        ----------
        name : VideoName
            The video's name, as the other file writes it.
        """
        words = _subject_words(name.subject or name.video)
        if name.subject:
            found = [subject for subject, own in self._subjects.items() if own == words]
        else:
            found = [subject for subject, own in self._subjects.items() if own == words[: len(own)] != words]
        start = f"{name_key(name.subject or name.video)}_"
        return [subject for subject in found if start.startswith(f"{name_key(subject)}_")] or found


def _words(name: str) -> _Words:
    return tuple(re.findall(r"\d+|[^\W\d_]+", re.sub(r"\.(avi|mp4|mov|mkv|npy)$", "", loose(name))))


def _subject_words(name: str) -> _Words:
    words = _words(name)
    return words[1:] if len(words) > 1 and words[0] in _WORDS_FOR_SUBJECT and words[1].isdigit() else words


def _forms(name: VideoName) -> list[tuple[str, _Words]]:
    """Give the video's own name, and what its name together with the subject's may be."""
    forms = [("video", _words(name.video) or (name_key(name.video),))]
    if name.subject:
        forms.append(("both", _subject_words(name.subject) + _words(name.video)))
    if len(joined := _subject_words(name.video)) > 1:
        forms.append(("both", joined))
    return forms


def _likeness(first: VideoName, second: VideoName) -> tuple[bool, bool]:
    """Rank the very same spelling first, since EP01_1 and EP01_01 may both be listed."""
    a, b = ({name_key(own.video), name_key(f"{own.subject}_{own.video}")} for own in (first, second))
    return not a.isdisjoint(b), name_key(first.subject) == name_key(second.subject)
