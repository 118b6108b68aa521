import gzip
import io
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from fedworth.errors import InputError
from fedworth.tables import conform, infer_schema, read_table, reading
from fedworth.tables.formats import delimited

CLEAN = (
    "age,blood pressure,pain,ill\n"
    "63,145.5,typical,yes\n"
    "41,,aiguë,no\n"
    "57,1120.25,none,no\n"
    "49,130,typical,yes\n"
)
SEMICOLONS = CLEAN.replace(",", ";")


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def read(text, **options):
    return read_table(text if isinstance(text, bytes) else text.encode(), name="a.csv", **options)


SAVED = {
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace("d p", "d_p").replace(",,", ",?,").replace(",", "   "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas and thousands": SEMICOLONS.replace(".", ",").replace("1120", "1.120"),
    "thousands": CLEAN.replace("1120.25", '"1,120.25"'),
    "thousands by no-break space": SEMICOLONS.replace(".", ",").replace("1120", "1\xa0120"),
    "exponents": CLEAN.replace("145.5", "1.455E+02"),
    "full-width digits": CLEAN.replace("63", "６３"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "utf-8 with a mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "utf-16 big-endian": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("ë", "e\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Heart study\n\n" + CLEAN,
    "padded title": "Heart study,,,\n,,,\n" + CLEAN,
    "export details": "Exported by,Ann,Monday,\nSite,North,,\n" + CLEAN,
    "title with many commas": "Ann, Bo, Cy, Di, and Ed\n" + CLEAN,
    "excel's hint": "sep=;\n" + SEMICOLONS,
    "code fence": f"```csv\n{CLEAN}```\n",
    "empty rows": CLEAN.replace("no\n", "no\n\n  \n,,,\n"),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": each_line(lambda line: '"' + line.replace(",", '" , "') + '"'),
    "trailing delimiter": each_line(lambda line: line + ","),
    "columns reversed": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "capitals": CLEAN.upper(),
    "header spacing": CLEAN.replace("blood pressure", "BloodPressure"),
    **{f"missing as {m!r}": CLEAN.replace(",,", f",{m},") for m in ("?", "NA", " ", "-", "NaN")},
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_however_a_file_is_saved_it_gives_the_same_rows(saved):
    schema = infer_schema(read(CLEAN), label="ill")
    rows = conform(read(saved), schema)
    expected = [[63, 145.5, 2], [41, np.nan, 0], [57, 1120.25, 1], [49, 130, 2]]
    np.testing.assert_array_equal(rows.values, expected)
    assert rows.labels.tolist() == [1, 0, 0, 1]
    assert rows.digest() == conform(read(CLEAN), schema).digest()


@pytest.mark.parametrize(
    ("charset", "words"),
    [
        ("cp1251", ["боль в груди", "одышка при нагрузке", "нет жалоб", "головная боль"]),
        ("cp932", ["胸の痛みがある", "息切れがします", "症状はありません", "めまいがする"]),
    ],
)
def test_other_windows_code_pages_are_recognised_and_noted(charset, words):
    table = read(("n,pain\n" + "".join(f"1,{word}\n" for word in words)).encode(charset))
    assert table.texts("pain") == words
    assert f"read as {charset}" in table.notes[0]


@pytest.mark.parametrize("word", ["España", "5 £", "25 °C"])
def test_a_file_too_short_for_a_good_guess_has_a_note_and_the_option(word):
    content = ("n,town\n" + f"2,{word}\n" * 4).encode("cp1252")
    assert "--encoding" in read(content).notes[0]
    assert read(content, encoding="cp1252").texts("town") == [word] * 4


@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig"])
def test_utf_8_with_a_stray_byte_is_not_read_in_silence(charset):
    assert "is not UTF-8" in read("x,y\n1,éèàç\n".encode(charset) + b"2,\xff\n").notes[0]


@pytest.mark.parametrize("word", ["Malmö", "sévère", "naïve"])
@pytest.mark.parametrize("above", [0, 50_000])
def test_western_letters_are_read_wherever_they_first_come(word, above):
    text = "n,town\n" + "1,Rome\n" * above + f"2,{word}\n" * 4
    assert read(text.encode("cp1252")).texts("town")[-1] == word


POLISH = "n,town\n1,Łódź\n2,Kraków\n"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_named_encoding_overrides_the_guess(pack, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(pack(POLISH.encode("cp1250")))
    assert "--encoding" in read_table(path).notes[0]
    table = read_table(path, encoding="cp1250")
    assert (table.texts("town"), table.notes) == (["Łódź", "Kraków"], ())


@pytest.mark.parametrize(
    ("encoding", "cause"),
    [("utf-8", "row 2: these bytes"), ("polish", "not an encoding"), ("hex", "not an encoding")],
)
def test_a_wrong_encoding_is_named(encoding, cause):
    with pytest.raises(InputError, match=cause):
        read(POLISH.encode("cp1250"), encoding=encoding)


def test_what_was_skipped_is_noted_and_rows_keep_their_line_numbers():
    table = read('Title\n\nx,y,z\n1,a,2\n\n3,"b\nc",4\n5,d,6\n')
    assert table.lines.tolist() == [4, 6, 8]
    assert len(table.notes) == 3
    for fact in ("row 3 as the header", "2 empty rows", "lines 6 to 7"):
        assert fact in " ".join(table.notes)


def test_a_clean_file_has_no_notes(tmp_path):
    path = tmp_path / "clean.csv"
    path.write_text(CLEAN, encoding="utf-8")
    table = read_table(path)
    assert (table.name, len(table), table.notes) == (str(path), 4, ())


@pytest.mark.parametrize("text", ["1.5,2.5\n3.5,4.5\n", "1,5;2,5\n3,5;4,5\n", "1,5 2,5\n3,5 4,5\n"])
def test_without_a_header_columns_are_numbered(text):
    table = read(text, header=False)
    assert table.columns == ("1", "2")
    assert table.numbers("2").tolist() == [2.5, 4.5]


def test_headers_that_pandas_writes_are_headers():
    assert read(",0,1\n0,5.5,7\n1,6.5,3\n").columns == ("unnamed 1", "0", "1")
    assert read(",x,y\nfirst,a,b\nsecond,c,d\n").columns == ("unnamed 1", "x", "y")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,y\n1.234,1\n", 1.234),
        ("x;y\n1.234;0.5\n", 1.234),
        ("x;y\n1.234;0,5\n", 1234),
        ("x;y\n1,234;0,5\n", 1.234),
        ('x,y\n"1,234",0.5\n', 1234),
        ('x,y\n1.234,"Smith, Ann"\n', 1.234),
    ],
)
def test_other_cells_settle_the_decimal_mark(text, expected):
    assert read(text).numbers("x").tolist() == [expected]


@pytest.mark.parametrize("text", ["x;y\n1.234;1\n", 'x,y\n"1,234",1\n', 'x,y\n1.234,"1,2"\n'])
def test_a_number_with_two_readings_is_refused(text):
    with pytest.raises(InputError, match=r"a.csv, row 2, column 'x': .* 1\.234 or 1234"):
        read(text).numbers("x")


def zipped(member):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(member, "x")
    return content.getvalue()


REFUSED = {
    "is empty": " \n\n",
    "header but no rows": "x,y\n",
    "row 3 has 2 cells, but row 1 has 3": "x y z\n1 2 3\n4 5\n6 7 8\n",
    "row 3 has 3 cells, but row 1 has 2": "x,y\n1,2\n4,5,5\n6,7\n",
    "row 2: a quote": 'x,y\n1,"a\n2,b\n3,c\n',
    "row 1 looks like data": "63,145,yes\n41,120,no\n",
    "row 2 has words above columns of numbers": "age,mass,ill\nyears,kg,\n63,80,yes\n",
    "row 6 repeats the header": CLEAN + CLEAN,
    "row 2 holds only dashes": "x,y,z\n-,,-\n1,a,0\n",
    "row 4 starts with .Total.": "id,x,y\n1,2,1\n2,3,1\nTotal,5,2\n",
    "not a text file": bytes(range(32)) * 8,
    "incomplete gzip": gzip.compress(CLEAN.encode())[:-9],
    "other office file.*Save it as": zipped("[Content_Types].xml"),
    r"old \(.xls\) or password-protected.*Save it as": b"\xd0\xcf\x11\xe0\xa1\xb1",
    "OpenDocument.*Save it as": zipped("mimetype"),
    "SPSS.*Save the table as CSV": b"$FL2@(#) IBM SPSS",
    "pickle": b"\x80\x04\x95",
    "a single NumPy array": b"\x93NUMPY\x01",
    "an archive": b"BZh91AY&SY",
    "If it holds tables, give those files": zipped("x.csv"),
    "encrypted Parquet file": b"PAR1\x15\x04",
    "a web page": "<!DOCTYPE html><p>Sign in",
    "limit of 5,000 columns": "x," * 5001,
    "limit of 1,000,000 characters": "x" * 1_000_001,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(cause):
    with pytest.raises(InputError, match=rf"^a\.csv.*{cause}"):
        read(REFUSED[cause])


def test_a_path_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent\.csv"):
        read_table(tmp_path / "absent.csv")


def test_size_is_limited_before_and_after_decompression(monkeypatch, tmp_path):
    monkeypatch.setattr(reading, "MAX_BYTES", 1000)
    monkeypatch.setattr(reading, "MAX_LOCAL_BYTES", 4000)
    large = b"x,y\n" + b"1,2\n" * 1000
    (tmp_path / "large.csv").write_bytes(large)
    with pytest.raises(InputError, match=r"large\.csv is over the limit"):
        read_table(tmp_path / "large.csv")
    # The damaged end is never reached: unpacking stops at the limit.
    with pytest.raises(InputError, match="unpacked, is over the limit"):
        read(gzip.compress(large * 20)[:-4])


def test_lines_are_limited(monkeypatch):
    monkeypatch.setattr(delimited, "MAX_LINES", 4)
    assert len(read(CLEAN)) == 4
    with pytest.raises(InputError, match="limit of 4 lines"):
        read(CLEAN + "1,2,none,no\n")


def test_importing_needs_only_numpy():
    code = "import sys, fedworth.tables; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    heavy = {"pandas", "scipy", "torch", "PIL", "chardet", "openpyxl", "pyarrow"}
    assert not heavy & set(run.stdout.split())
