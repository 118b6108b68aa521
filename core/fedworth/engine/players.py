"""Who the players of a valuation are: owners, class-wise the cells of owners, or rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedworth.learning import Data, Holding
from fedworth.tables import Encoding, Rows

WHOLE = -1
"""The class of a player that holds all of its owner's rows."""

Cell = tuple[int, int]
"""An owner's number and a class."""


@dataclass(frozen=True, eq=False)
class PlayerCells:
    cells: tuple[Cell, ...] | NDArray[np.int64]
    """One for each player, by owner. Where rows are players, many have the same."""

    @classmethod
    def of(cls, cells: Iterable[Cell]) -> "PlayerCells":
        return cls(tuple(sorted(set(cells))))

    @property
    def owners(self) -> NDArray[np.int64]:
        return np.array(self.cells)[:, 0].copy()

    @property
    def classes(self) -> NDArray[np.int64] | None:
        return None if self.cells[0][1] == WHOLE else np.array(self.cells)[:, 1].copy()

    def holding(
        self, name: str, cells: Sequence[Cell], rows: Sequence[int], weight: float = 1.0
    ) -> Holding:
        return Holding(name, tuple(self._numbers[cell] for cell in cells), tuple(rows), weight)

    @cached_property
    def _numbers(self) -> dict[Cell, int]:
        return {(owner, y): number for number, (owner, y) in enumerate(self.cells)}


def split_into_players(
    owners: Tensor, data: Data, by_class: bool
) -> tuple[list[Cell], list[int], Tensor]:
    """One site's cells, the rows of each, and the place of each row's cell among them."""
    classes = data.targets if by_class else torch.full_like(owners, WHOLE)
    pairs = torch.stack([owners, classes], dim=1)
    cells, players, rows = torch.unique(pairs, dim=0, return_inverse=True, return_counts=True)
    return [(owner, y) for owner, y in cells.tolist()], rows.tolist(), players


def encode(
    encoding: Encoding, rows: Rows, device: torch.device, dtype: torch.dtype = torch.float64
) -> Data:
    """Rows that are only trained on need no more than their model's `dtype`."""
    assert (rows.sparse is None) == (not rows.schema.sparse), "rows are copied with `take`"
    features = encoding.features(rows, np.float32 if dtype == torch.float32 else np.float64)
    targets, binning = encoding.targets(rows), encoding.binning
    return Data(
        torch.from_numpy(features).to(device),
        torch.from_numpy(targets).to(device),
        len(encoding.schema.classes),
        torch.from_numpy(binning.codes(rows)).to(device) if binning else None,
        binning,
        sparse=rows.sparse,
        words=sum(column.width for column in rows.schema.sparse if column.kind == "words"),
    )
