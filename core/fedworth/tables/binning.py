"""Rows as the bins that trees split on. One binning serves every coalition."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fedworth.errors import InputError
from fedworth.tables.rows import Rows
from fedworth.tables.schema import Schema

MAX_BINS = 256
"""Of one column, with bin 0, which is for missing cells. A bin's number then fits in a byte."""
_MAX_EDGES_IN_A_GAP = 8


@dataclass(frozen=True)
class Binning:
    """`cuts` has an ascending entry for each column.

    For a number or date it holds the edges: a cell's bin is 1 plus the edges below it. For text it
    holds the indices of the levels that have bins 1, 2, …; other levels count as missing. A sparse
    column has none, so trees see only whether its cell is empty.
    """

    schema: Schema
    cuts: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.cuts) == len(self.schema.columns) or max(self.sizes) > MAX_BINS:
            raise InputError(f"A binning has up to {MAX_BINS} bins for each column of a table.")
        for column, cuts in zip(self.schema.columns, self.cuts, strict=True):
            known = column.is_number or {*cuts} <= {*range(len(column.levels))}
            if not (known and np.isfinite(cuts).all() and (np.diff(cuts) > 0).all()):
                raise InputError(f"The bins of {column.name!r} are out of order or out of range.")

    @classmethod
    def fit(cls, rows: Rows, bins: int) -> Self:
        """From the buyer's rows, with up to `bins` for a number's cells that are not missing."""
        cuts = []
        for column, values in zip(rows.schema.columns, rows.values.T, strict=True):
            present = values[~np.isnan(values)]
            if column.kind == "text":
                counts = np.bincount(present.astype(np.intp), minlength=len(column.levels))
                cuts.append(sorted((-counts).argsort(stable=True)[: MAX_BINS - 1].tolist()))
            else:
                cuts.append(_edges(np.unique(present), bins - 1) if column.is_number else [])
        return cls(rows.schema, tuple(map(tuple, cuts)))

    @property
    def is_text(self) -> list[bool]:
        return [column.kind == "text" for column in self.schema.columns]

    @property
    def sizes(self) -> list[int]:
        """How many bins each column has."""
        return [len(cuts) + 2 - text for cuts, text in zip(self.cuts, self.is_text, strict=True)]

    def codes(self, rows: Rows) -> NDArray[np.uint8]:
        """`[rows, columns]`: each cell's bin."""
        codes = np.zeros(rows.values.shape, np.uint8)
        for at, (column, cuts) in enumerate(zip(self.schema.columns, self.cuts, strict=True)):
            values = np.ascontiguousarray(rows.values[:, at])
            if column.kind == "text":
                bins = np.zeros(len(column.levels) + 1, np.uint8)  # the last is for a missing cell
                bins[np.array(cuts, np.intp)] = 1 + np.arange(len(cuts))
                codes[:, at] = bins[np.fmin(values, len(column.levels)).astype(np.intp)]
            else:
                codes[:, at] = (1 + np.searchsorted(cuts, values)) * ~np.isnan(values)
        return codes


def _edges(distinct: NDArray[np.float64], most: int) -> list[float]:
    """Evenly spread over the ranks of the sorted values, and rounded to their own spacing.

    Nodes are sent the edges, so none is one of the values. Where there are edges to spare, several
    go into each gap, since the contributors hold values that the buyer's few rows lack. The
    widest gaps always get one, as they part clusters.
    """
    known = distinct if len(distinct) else np.zeros(1)
    gaps = np.diff(known) if len(known) > 1 else np.ones(1)
    widened = np.concatenate([known[:1] - gaps[0], known, known[-1:] + gaps[-1]])
    widest = gaps.argsort(stable=True)[::-1][: most // 16] + 1.5
    count = min(most - len(widest), _MAX_EDGES_IN_A_GAP * len(known))
    spread = np.linspace(0, len(known) + 1, count + 2)[1:-1]
    ranks = np.arange(len(widened))
    places = np.concatenate([spread, widest])
    points = np.interp(places, ranks, widened)
    reach = (spread[0] / 2) * np.array([[-1], [1]])
    spacing = np.diff(np.interp(places + reach, ranks, widened), axis=0)[0]
    finest = 1 if (known == known.round()).all() else 1e-300
    steps = 10 ** np.floor(np.log10(spacing.clip(finest)))
    rounded = (np.floor(points / steps) + 0.5) * steps
    # Many values with few decimals fill every round place, so an edge there takes another digit.
    for digit in range(1, 14):
        rounded = np.array([float(f"{edge:.14g}") for edge in rounded])
        if not (taken := np.isin(rounded, distinct)).any():
            break
        rounded[taken] += steps[taken] * 0.5 / 10**digit
    return list(np.setdiff1d(rounded, distinct).tolist())
