import csv
from datetime import datetime

import openpyxl
import pytest
import xlrd
from hypothesis import given
from hypothesis import strategies as st

from merbench import InputError
from merbench.tables import read_sheets, read_table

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
    assert [record.to_number(text, "a") for text in ("-1,234.5", "−1.234,5", "-1\xa0234,5")] == [-1234.5] * 3
    with pytest.raises(InputError, match="not a number"):
        record.to_number("1.234.5", "a")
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


@pytest.mark.parametrize(
    ("header", "onset"),
    [
        ("Onset,OnsetF,ApexF1,OffsetF", "b"),
        ("Onset (frame),Onset (ms),Apex,Offset", "a"),
        ("x,ONSET_FRAME_NO,apex.frame,Offset Frame", "b"),
        ("x,onset,apex,offset", "b"),
    ],
)
def test_the_more_specific_heading_wins(tmp_path, header, onset):
    (tmp_path / "t.csv").write_text(f"{header}\na,b,c,d")
    (record,) = read_table(tmp_path / "t.csv", ("onset", "apex", "offset")).records
    assert [record.get(column) for column in ("onset", "apex", "offset")] == [onset, "c", "d"]


@pytest.mark.parametrize(
    ("header", "rivals", "column"),
    [
        ("Emotion,Class,onset,apex", '"Emotion" and "Class"', "label"),
        ("OnsetF,Onset Frame,label,apex", '"OnsetF" and "Onset Frame"', "onset"),
        ("apex,apexf,label,onset", '"apex" and "apexf"', "apex"),
    ],
)
def test_two_columns_that_could_be_meant_get_a_message_until_one_is_chosen(tmp_path, header, rivals, column):
    path, wanted = tmp_path / "t.csv", ("label", "onset", "apex")
    path.write_text(f"A title\n{header}\na,b,c,d")
    with pytest.raises(InputError, match=f"t.csv, line 2: {rivals} could each be the {column}"):
        read_table(path, wanted)
    for heading, value in zip(header.split(","), "ab", strict=False):
        assert read_table(path, wanted, columns={column: heading}).records[0].get(column) == value
    path.write_text(f"{header}\na,A,c,d")
    assert read_table(path, wanted).records[0].get(column).lower() == "a"


def test_columns_maps_any_heading(tmp_path):
    (tmp_path / "t.csv").write_text("被试,label,Mood\n006,é1,happy\n010,b,sad\n", encoding="utf-8")
    assert rows(tmp_path / "t.csv", columns={"subject": "被试", "Clip": "label", "emotion": "mood"}) == ROWS
    with pytest.raises(InputError, match=r'no column "Mood" here\. Write its own name first'):
        rows(tmp_path / "t.csv", columns={"Mood": "label"})
    with pytest.raises(InputError, match="no header has the column Moood"):
        rows(tmp_path / "t.csv", columns={"subject": "被试", "clip": "label", "label": "Moood"})


def test_errors_dates_and_truth_values_read_alike_in_both_kinds_of_workbook(tmp_path):
    import xlwt

    old, new, day = xlwt.Workbook(), openpyxl.Workbook(), datetime(2026, 1, 2)
    page = old.add_sheet("A")
    for column, heading in enumerate("abcd"):
        page.write(0, column, heading)
    page.row(1).set_cell_error(0, "#N/A!")
    page.row(1).set_cell_error(1, "#REF!")
    page.write(1, 2, day, xlwt.easyxf(num_format_str="D-MMM"))
    page.write(1, 3, True)
    old.save(tmp_path / "t.xls")
    new.active.append(list("abcd"))
    new.active.append(["#N/A", "#REF!", day, True])
    new.save(tmp_path / "t.xlsx")
    for name in ("t.xls", "t.xlsx"):
        (record,) = read_table(tmp_path / name, "abcd").records
        assert (record.cells, record.known("a")) == (["#N/A", "#REF!", "2026-01-02 00:00:00", "True"], False)
        for column in "abcd":
            with pytest.raises(InputError, match=f"row 2: (it has no {column}|{column} is)"):
                record.whole_number(column)


def test_an_xls_workbook_that_holds_a_zip_archive_is_read(real_data):
    path = real_data / "annotations" / "CAS(ME)3_part_C.xls"
    assert read_sheets(path)[0].lines[0][1] == xlrd.open_workbook(path)[0].row_values(0)


@pytest.mark.parametrize(("label", "encoding", "option"), [("厌恶", "gbk", None), ("喜び", "shift_jis", "shift_jis")])
def test_text_is_read_as_it_was_typed(tmp_path, label, encoding, option):
    (tmp_path / "t.csv").write_bytes(CLEAN.replace("é", "e").replace("happy", label).encode(encoding))
    assert rows(tmp_path / "t.csv", encoding=option)[0][2] == label
    with pytest.raises(InputError, match="line 2: this is not utf-8 text"):
        rows(tmp_path / "t.csv", encoding="utf-8")
    with pytest.raises(InputError, match='encoding: "klingon" is unknown'):
        rows(tmp_path / "t.csv", encoding="klingon")
