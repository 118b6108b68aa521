"""Which of a schema's levels or classes each cell is, and what was taken for what on the way."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from fedworth.tables.cells.numerals import plain_numeral
from fedworth.tables.cells.spelling import clean, fold, is_missing, listed, quoted
from fedworth.tables.table import Spelling, Table

# Namibia or sodium, and two names. Nobody means anything else by "?" or "N/A".
_MAY_BE_MEANT = ("na", "nan", "null")
_MOST_NAMED = 5


def places(spellings: Sequence[Spelling], names: Sequence[str]) -> NDArray[np.float64]:
    """Where each is among the names, or NaN.

    Spelling plays no part, except for names that differ in nothing else or that mark a missing
    cell. Those must be written exactly.
    """
    counts = Counter(map(fold, names))
    exact, alike = {}, {}
    for place, name in enumerate(names):
        if counts[fold(name)] > 1 or is_missing(clean(name)):
            exact[clean(name)] = place
        else:
            alike[fold(name)] = place
    found = (
        exact.get(clean(written), exact.get(tidy, alike.get(fold(tidy), np.nan)))
        for written, tidy in spellings
    )
    return np.fromiter(found, np.float64, len(spellings))


def spelling_notes(table: Table, column: str, names: Sequence[str]) -> Iterator[str]:
    """Of the cells that count as a name that they do not spell, or as missing."""
    spellings = sorted(set(table.spellings(column)[0]))
    found = places(spellings, names).tolist()
    ways, merged, missing = Counter(found), [], []
    for (written, tidy), place in zip(spellings, found, strict=True):
        if np.isnan(place):
            missing += [written] * (written.lower() in _MAY_BE_MEANT)
        # A file has its way to write numbers. But with both 250.1 and 250.10, they may be codes.
        elif written != (name := clean(names[int(place)])) and (
            not plain_numeral(tidy) or (ways[place] > 1 and written[:-2] != name)
        ):
            merged.append(f"{quoted(written)} as {quoted(name)}")
    where = f"{table.name}, column {quoted(column)}: counted"
    if merged:
        more = f" and {len(merged) - _MOST_NAMED:,} more" * (len(merged) > _MOST_NAMED)
        yield (
            f"{where} {', '.join(merged[:_MOST_NAMED])}{more}. If they differ, rename one, or "
            "list both in the pool's schema."
        )
    if missing:
        yield (
            f"{where} {listed(missing)} as missing. If it is a value, rename it, or list it in "
            "the pool's schema."
        )
