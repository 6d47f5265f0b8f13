"""Reads tables as people save them: any common separator, a title above the header, blank rows, or a workbook.

Every cell stays text, so ``006`` stays ``006``. A row that can't be used is an error that names its line.
"""

from merbench.core.data.identity import loose, name_key
from merbench.tables.headings import SYNONYMS, column_key, heading_key, headings_of
from merbench.tables.kinds import kind_in, kind_named
from merbench.tables.records import Record, Table, one_error
from merbench.tables.sheets import TABLE_SUFFIXES, Sheet, read_sheets
from merbench.tables.table import find_table, read_table
from merbench.tables.video_names import VideoName, VideoNames

__all__ = [
    "SYNONYMS",
    "TABLE_SUFFIXES",
    "Record",
    "Sheet",
    "Table",
    "VideoName",
    "VideoNames",
    "column_key",
    "find_table",
    "heading_key",
    "headings_of",
    "kind_in",
    "kind_named",
    "loose",
    "name_key",
    "one_error",
    "read_sheets",
    "read_table",
]
