"""CSV in which no text of a user's can become a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

# A spreadsheet that expects semicolons between cells starts a new cell after each one.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-=+@－＝＋＠])|^(?=\s)""")


def write_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, headings))
    writer.writerows(map(_cell, row) for row in rows)
    # Without the byte order mark, Excel reads UTF-8 names in a local code page.
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _cell(value: object) -> object:
    if isinstance(value, Decimal):
        return f"{value:f}"
    return _FORMULA.sub("'", value) if isinstance(value, str) else value
