"""Numbers as bars on one scale through zero, for a table's last column."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_SIGNIFICANT_DIGITS = 4
_MAX_PLACES = 12

Interval = tuple[float, float]


@dataclass(frozen=True)
class Bar:
    """`zero`, `end` and `whisker` are percentages of the column's width."""

    value: float
    interval: Interval | None
    places: int
    zero: float
    end: float
    whisker: Interval | None


def bars(values: Sequence[float], intervals: Sequence[Interval | None]) -> list[Bar]:
    """An interval that has no width, or no end, is left out."""
    spans = [each if each and 0 < each[1] - each[0] < math.inf else None for each in intervals]
    reached = [0, *values, *(end for span in spans if span for end in span)]
    low, width = min(reached), max(reached) - min(reached) or 1
    largest = max(map(abs, values), default=0) or 1
    places = _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(largest))
    places = min(max(places, 0), _MAX_PLACES)

    def at(number: float) -> float:
        return round(1 + 98 * (number - low) / width, 2)

    return [
        Bar(value, span, places, at(0), at(value), span and (at(span[0]), at(span[1])))
        for value, span in zip(values, spans, strict=True)
    ]
