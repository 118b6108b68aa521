import zipfile
from datetime import date, datetime
from io import BytesIO

import numpy as np
import openpyxl
import pytest
import xlsxwriter

from fedworth.errors import InputError
from fedworth.tables import limits, read_table, reading
from fedworth.tables.formats import workbook

ROWS = [["age", "ward", "ill"], [63, "north", "yes"], [41, "south", "no"], [57, "south", "no"]]
SHEET = "xl/worksheets/sheet1.xml"


def saved(rows=ROWS, change=lambda sheet: None, **options):
    with xlsxwriter.Workbook(content := BytesIO(), {"in_memory": True} | options) as book:
        for title, cells in (rows if isinstance(rows, dict) else {"Data": rows}).items():
            sheet = book.add_worksheet(title)
            for at, row in enumerate(cells):
                sheet.write_row(at, 0, row)
        change(sheet)
    return content.getvalue()


def edited(content, part, old, new):
    with zipfile.ZipFile(BytesIO(content)) as before:
        parts = {member: before.read(member) for member in before.namelist()}
    assert old in parts[part]
    with zipfile.ZipFile(out := BytesIO(), "w", zipfile.ZIP_DEFLATED) as after:
        for member, data in (parts | {part: parts[part].replace(old, new)}).items():
            after.writestr(member, data)
    return out.getvalue()


def read(content, **options):
    return read_table(content, name="a.xlsx", **options)


@pytest.mark.parametrize("from_1904", [False, True])
def test_date_cells_are_dates_whatever_they_show(from_1904):
    rows = [["seen", "n"], [date(1970, 2, 1), 1], [datetime(1970, 1, 2, 18), 2], ["1970-01-04", 3]]
    table = read(saved(rows, default_date_format="m/d/yy", date_1904=from_1904))
    assert table.dates("seen").tolist() == [31, 1.75, 3]


def test_numbers_and_numbers_kept_as_text_do_not_sway_each_other():
    table = read(saved([["x", "y"], [1.234, 2.5], ["2,5", "1,234"]]))
    assert table.numbers("x").tolist() == [1.234, 2.5]
    assert table.numbers("y").tolist() == [2.5, 1.234]
    with pytest.raises(InputError, match=r"row 3, column 'y': .*1\.234 or 1234"):
        read(saved([["x", "y"], [1, 2.5], [2, "1,234"]])).numbers("y")


def test_a_named_sheet_is_read_whatever_the_others_hold():
    book = saved({"All": ROWS + ROWS[1:], "Empty": [], "Year 2": ROWS}, lambda last: last.hide())
    table = read(book, sheet="year 2")
    assert (table.name, len(table), table.notes) == ("a.xlsx, sheet 'Year 2'", 3, ())
    with pytest.raises(InputError, match=r"no sheet 'Z'\. Its sheets are 'All', 'Empty', 'Year 2'"):
        read(book, sheet="Z")
    with pytest.raises(InputError, match="'Empty' has no values"):
        read(book, sheet="Empty")


def test_a_large_workbook_is_refused_by_the_limit_for_workbooks(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_BYTES", 2**20)
    monkeypatch.setattr(reading, "MAX_UNPACKED", 2**21)
    with pytest.raises(InputError, match="unpacked, is over the limit of 1 MiB"):
        read(edited(saved(), SHEET, b"<sheetData>", b" " * 2**22))


def test_the_largest_visible_sheet_is_read_and_the_rest_are_noted():
    sheets = {"Codes": [["age", "years"]], "Empty": [], "Data": ROWS, "Old": ROWS * 2}
    table = read(saved(sheets, lambda last: last.hide()))
    assert (table.name, len(table)) == ("a.xlsx, sheet 'Data'", 3)
    assert table.notes[0].count("2 smaller or hidden sheets: 'Codes', 'Old'.")


def test_rows_on_a_second_sheet_are_not_dropped():
    with pytest.raises(InputError, match=r"'2023', '2024' could both hold.* delete the other"):
        read(saved({"2023": ROWS, "2024": [["Title"], *ROWS[:2]]}))


def test_hidden_rows_are_read_and_noted():
    table = read(saved(change=lambda sheet: sheet.set_row(2, options={"hidden": True})))
    assert (len(table), table.notes) == (3, ("a.xlsx: also read 1 hidden row.",))


def test_a_formula_counts_by_its_stored_result():
    def add(sheet):
        sheet.write_formula("A2", "=60+4", value=64)
        sheet.write_formula("A3", "=NA()", value="#N/A")
        sheet.write_formula("A4", "=1-1", value=0)
        sheet.write_formula("B2", '="east"', value="east")

    table = read(edited(saved(change=add), "xl/workbook.xml", b'fullCalcOnLoad="1"', b""))
    np.testing.assert_array_equal(table.numbers("age"), [64, np.nan, 0])
    assert table.texts("ward")[0] == "east"


def test_a_formula_that_was_never_calculated_stops_only_its_own_column():
    rows = [*ROWS, ["=A2+1", "north", "no"]]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(without_result := BytesIO())
    for content in (without_result.getvalue(), saved(rows)):
        assert read(content).texts("ill") == ["yes", "no", "no", "no"]
        with pytest.raises(InputError, match="row 5, column 'age': the formula has not been calc"):
            read(content).numbers("age")


def test_an_error_cell_is_never_a_level():
    content = saved(change=lambda sheet: sheet.write_formula("B3", "=Z9", value="#REF!"))
    for source in (content, b"age,ward\n63,north\n41,#REF!\n"):
        with pytest.raises(InputError, match="row 3, column 'ward': a formula gave #REF!"):
            read(source).optional_texts("ward")


def test_a_cell_merged_downwards_is_in_each_of_its_rows():
    rows = [ROWS[0], [63, None, "yes"], [41, None, "no"], [57, None, "no"]]
    table = read(saved(rows, lambda sheet: sheet.merge_range("B2:B3", "east")))
    assert table.optional_texts("ward") == ["east", "east", ""]


@pytest.mark.parametrize("row", [1, 3])
def test_cells_merged_across_columns_are_refused(row):
    with pytest.raises(InputError, match=f"row {row}: the cells A{row} to B{row} are merged"):
        read(saved(change=lambda sheet: sheet.merge_range(f"A{row}:B{row}", "x")))


@pytest.mark.parametrize(
    ("part", "old", "new"),
    [
        ("docProps/core.xml", b"Z</dcterms:created>", b" noon</dcterms:created><"),
        ("xl/workbook.xml", b"Data!$1:$1", b"#N/A"),
        ("xl/charts/chart1.xml", b"<c:barChart>", b"<"),
        ("xl/_rels/workbook.xml.rels", b'"worksheets/', b'"/xl/worksheets/'),
        (SHEET, b' r="', b' x="'),
    ],
)
def test_what_the_cells_do_not_need_stops_nothing(part, old, new):
    with xlsxwriter.Workbook(content := BytesIO(), {"in_memory": True}) as book:
        sheet, chart = book.add_worksheet("Data"), book.add_chart({"type": "bar"})
        for at, row in enumerate(ROWS):
            sheet.write_row(at, 0, row)
        sheet.repeat_rows(0)
        chart.add_series({"values": "=Data!$A$2:$A$4"})
        book.add_chartsheet().set_chart(chart)
    assert read(edited(content.getvalue(), part, old, new)).numbers("age").tolist() == [63, 41, 57]


def test_a_row_out_of_order_is_not_dropped():
    with pytest.raises(InputError, match="damaged"):
        read(edited(saved(), SHEET, b'<row r="3"', b'<row r="9"'))


def test_a_sheets_stated_size_is_not_trusted():
    for stated in (b"A1", b"A1:XFD1048576"):
        assert len(read(edited(saved(), SHEET, b"A1:C4", stated))) == 3


@pytest.mark.parametrize(
    ("part", "old", "new", "times", "cause"),
    [
        (SHEET, b"<sheetData>", b" " * 1000, 1000, "unpacked, is over the limit"),
        (SHEET, b"<sheetData>", b"<row/>", 2000, "1,000 XML elements in its sheets"),
        ("xl/styles.xml", b"</cellXfs>", b"<xf/>", 2000, "1,000 XML elements in its styles"),
        (SHEET, b"<worksheet", b'<!DOCTYPE w [<!ENTITY a "b">]><worksheet', 1, "XML entities"),
    ],
)
def test_a_bomb_is_refused_before_it_is_parsed(part, old, new, times, cause, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_BYTES", 100_000)
    monkeypatch.setattr(workbook, "MAX_SHEET_ELEMENTS", 1000)
    monkeypatch.setattr(workbook, "MAX_SETTINGS_ELEMENTS", 1000)
    with pytest.raises(InputError, match=cause):
        read(edited(saved(), part, old, new * times))


def test_a_sparse_sheet_counts_by_its_rectangle(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 99)
    with pytest.raises(InputError, match="limit of 99 cells"):
        read(saved([[None] * at + [1] for at in range(10)]))


def test_rows_and_their_cells_are_counted_before_they_are_parsed(monkeypatch):
    with pytest.raises(InputError, match="limit of 5,000 columns"):
        read(edited(saved(), SHEET, b"</sheetData>", b"<row>" + b"<c" * 200_000 + b"</sheetData>"))
    monkeypatch.setattr(limits, "MAX_LINES", 9)
    with pytest.raises(InputError, match="limit of 9 rows"):
        read(edited(saved(), SHEET, b"<sheetData>", b"<sheetData>" + b"<row>" * 9))
