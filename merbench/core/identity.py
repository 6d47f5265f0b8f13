"""Recognises one set of labelled clips, however a table or a log spells their names."""

import hashlib
import json
import re
from collections.abc import Iterable


def loose(name: str) -> str:
    """Without letter case and leading zeros, in which sheets, folders and the official lists all differ."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", name.strip().casefold())


def clips_digest(clips: Iterable[Iterable[str]]) -> str:
    """Of (database, subject, clip, label) in any order."""
    return hashlib.sha256(json.dumps(sorted([loose(part) for part in clip] for clip in clips)).encode()).hexdigest()[
        :16
    ]
