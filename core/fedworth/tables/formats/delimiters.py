"""Which character parts the cells of a text.

Ours, because libraries misread files that must be read: title lines and decimal commas mislead
`csv.Sniffer`, and padded quotes and decimal commas between spaces mislead CleverCSV.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from fedworth.tables.cells.amounts import amount_in
from fedworth.tables.cells.numerals import readings
from fedworth.tables.limits import MAX_LINE_LENGTH

# In order of preference: a cell is less likely to hold a tab than a comma or a space.
_DELIMITERS = "\t;,| "
_SAMPLE_LINES = 100
_SAMPLE_CHARACTERS = 2 * MAX_LINE_LENGTH


def reader(lines: Iterable[str], delimiter: str, *, strict: bool) -> Any:
    """A `csv.reader`, of the lines without the padding that a strict one would trip over."""
    after_quote = re.compile(rf'" +(?={re.escape(delimiter)}|$)')

    def prepared() -> Iterator[str]:
        for line in lines:
            if delimiter == " ":
                yield line.replace("\t", " ").strip() + "\n"
            else:
                yield (after_quote.sub('"', line) if '" ' in line else line) + "\n"

    return csv.reader(prepared(), delimiter=delimiter, skipinitialspace=True, strict=strict)


def find_delimiter(lines: Iterable[str]) -> str:
    """The one that cuts the most rows to one width, and then leaves the most numbers."""
    sample = _sample(lines)
    cuts = [_Cut(sample, delimiter) for delimiter in _DELIMITERS]
    # A cut that misses a cell's quotes takes its lines for rows, and would win by their number.
    cuts = [cut for cut in cuts if cut.joins_lines] or cuts
    cuts = [cut for cut in cuts if not any(other.explains(cut) for other in cuts)]
    best = max(cuts, key=lambda cut: (cut.agreeing, cut.numbers))
    return next((cut for cut in cuts[: cuts.index(best)] if cut.covers(best)), best).delimiter


class _Cut:
    """The sample as one delimiter would cut it."""

    def __init__(self, sample: list[str], delimiter: str) -> None:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(reader(sample, delimiter, strict=False))
        self.delimiter = delimiter
        self.split = [row for row in rows if len(row) > 1]
        width, self.agreeing = [*Counter(map(len, self.split)).most_common(1), (0, 0)][0]
        cells = [cell for row in rows[-10:] if len(row) == width for cell in row[:100]]
        self.numbers = sum(bool(readings(c.strip(), None)) for c in cells) / max(len(cells), 1)
        self.cuts_the_last = len(self.split) > 1 and len(rows[-1]) > 1
        # Whether it reads well-quoted cells across lines, and so gives every row the same width.
        self.joins_lines = False
        if 1 < self.agreeing == len(rows) < len(sample):
            with suppress(csv.Error):
                self.joins_lines = list(reader(sample, delimiter, strict=True)) == rows

    def explains(self, other: "_Cut") -> bool:
        """Whether the other delimiter only ever stands within one of these cells, as in 36,5."""
        if self.delimiter not in "\t;|" or other.delimiter not in ", " or not self.cuts_the_last:
            return False
        cells = [cell.strip() for row in self.split[1:] for cell in row[:100]]
        holding = [cell for cell in cells if other.delimiter in cell]
        if other.delimiter == " ":  # which also parts cells that are lined up by runs of tabs
            return self.agreeing >= other.agreeing and not any(map(_is_two_numbers, holding))
        return len(self.split) >= other.agreeing and all(map(_is_number, holding))

    def covers(self, other: "_Cut") -> bool:
        """Whether it cuts more rows than the other, though some leave out their last cells."""
        if self.agreeing >= other.agreeing:
            return False
        if other.delimiter != " ":
            return len(self.split) > len(other.split)
        # A space in every row is no surprise, as in a date with a time. Runs of tabs are, and so
        # are commas within numbers.
        within_words = sum(
            any(self.delimiter in cell and not _is_number(cell) for cell in row[:100])
            for row in other.split
        )
        wins_a_tie = self.delimiter != "\t" and within_words > 0.9 * len(other.split)
        return len(self.split) + wins_a_tie > other.agreeing


def _is_number(cell: str) -> bool:
    return bool(readings(amount_in(cell).numeral, None))


def _is_two_numbers(cell: str) -> bool:
    return all(map(_is_number, cell.split()[:2])) and not _is_number(cell)


def _sample(lines: Iterable[str]) -> list[str]:
    sample, size = [], 0
    for line in islice(filter(str.strip, lines), _SAMPLE_LINES):
        size += len(line)
        if size > _SAMPLE_CHARACTERS:
            break
        sample.append(line)
    return sample
