"""The tables that the MEGC challenges take. Their columns are those of entrants' files."""

from collections.abc import Iterable

import pandas as pd

from merbench.core.data.intervals import Interval

# By the year. That of 2024 is the table of its track for spotting and then recognising.
COLUMNS = {
    "2022": ("vid", "pred_onset", "pred_offset", "type"),
    "2023": ("vid", "onset", "offset", "type"),
    "2024": ("subject", "video", "onset", "offset", "emotion"),
}
_TYPES = {"micro": "me", "macro": "mae"}


def years_for(*, named: bool) -> list[str]:
    """List the years whose table can be filled. The intervals have classes if they are `named`."""
    return [year for year, columns in COLUMNS.items() if named or "emotion" not in columns]


def submission(year: str, intervals: Iterable[tuple[str, str, Interval]]) -> pd.DataFrame:
    """Give a line for each (subject, video, interval)."""
    lines = []
    for subject, video, own in intervals:
        ends = round(own.onset), round(own.offset)
        named = "emotion" in COLUMNS[year]
        lines.append((subject, video, *ends, own.label) if named else (video, *ends, _TYPES.get(own.kind, "me")))
    return pd.DataFrame(lines, columns=list(COLUMNS[year]))
