import os

import pytest

from fedworth.errors import InputError
from fedworth.tables import Column, Schema, conform, read_table
from fedworth_client.node.parsed import ParsedRows

SCHEMA = Schema((Column("x", "number"),), "y", ("no", "yes"))


def test_rows_are_kept_until_the_content_or_the_options_change(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,y\n1,no\n")
    parsed, was = ParsedRows(), path.stat()

    def rows(how=None):
        return parsed.of(path, how, lambda: conform(read_table(path), SCHEMA))

    first = rows()
    assert rows() is first
    path.write_text("x,y\n2,no\n")
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert (second := rows()).values.tolist() == [[2]]
    assert rows("cp1250") is not second
    path.unlink()
    with pytest.raises(InputError, match="Cannot read"):
        rows("cp1250")


def test_rows_of_a_file_that_changed_while_it_was_read_are_not_kept(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,y\n1,no\n")
    parsed = ParsedRows()

    def read(text):
        path.write_text(text)
        return conform(read_table(path), SCHEMA)

    parsed.of(path, None, lambda: read("x,y\n2,no\n"))
    path.write_text("x,y\n1,no\n")
    assert parsed.of(path, None, lambda: read("x,y\n1,no\n")).values.tolist() == [[1]]
