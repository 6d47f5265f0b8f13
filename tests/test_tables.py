import csv

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from merbench import InputError
from merbench.tables import read_table

CLEAN = "subject,clip,label\n006,é1,happy\n010,b,sad\n"
ROWS = [("006", "é1", "happy"), ("010", "b", "sad")]
COLUMNS = ("subject", "clip", "label")


def rows(path, **options):
    return [tuple(map(record.text, COLUMNS)) for record in read_table(path, COLUMNS, **options).records]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Clips, as coded in May; version 2\n\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("subject,clip,label", "Subject ,CLIP,La_bel"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n010", "\nsubject,clip,label\n010"),
        'label,notes,clip,subject\nhappy,"a, b\nc",é1,"006"\nsad,,b,010',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert rows(tmp_path / "t.csv") == rows(tmp_path / "t.csv", headerless=COLUMNS) == ROWS


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Clips")
    for row in (["A title"], [], [None, "Subject", "Clip", "Label"], [None, 6, "é1", "happy"], [], [None, *ROWS[1]]):
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert rows(tmp_path / "t.xlsx") == ROWS
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="Clips and Clips Copy"):
        rows(tmp_path / "t.xlsx")


def test_a_table_may_lack_its_header_where_that_is_allowed(tmp_path):
    (tmp_path / "t.csv").write_text("A title;;\n006;é1;happy\n010;b;sad\n", encoding="utf-8")
    assert rows(tmp_path / "t.csv", headerless=COLUMNS) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "011,c,\n", "line 4: it has no label"),
        (CLEAN + "011,c,d,happy\n", "line 4: it has more cells than the header"),
        (CLEAN.replace("clip", "klip"), "no header has the column clip"),
        (CLEAN.replace("label", "label,Label"), 'two columns are headed "label"'),
        (CLEAN.replace("010,b", '010,"b') + "011,c,sad\n", "it has no label"),
        ("subject,clip,label\n", "no rows below the header"),
        ("", "it is empty"),
    ],
)
def test_no_row_is_dropped_in_silence(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        rows(tmp_path / "t.csv", headerless=COLUMNS)


def test_numbers_are_read_or_called_ambiguous(tmp_path):
    (tmp_path / "t.csv").write_text("a\tb\tc\td\n29,97\t12.0\t1,234\t1.000\n")
    (record,) = read_table(tmp_path / "t.csv", "abcd").records
    assert (record.number("a"), record.whole_number("b")) == (29.97, 12)
    with pytest.raises(InputError, match="decimals or thousands"):
        record.number("c")
    with pytest.raises(InputError, match="without separators"):
        record.whole_number("d")


CELLS = st.text("ab0,;|\" '=é", min_size=1, max_size=6).filter(lambda cell: cell == cell.strip())


@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, cells, separator):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([COLUMNS, *cells])
    assert rows(path) == cells
