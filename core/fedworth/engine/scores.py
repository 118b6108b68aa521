"""Utilities as they are saved while a valuation runs."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Scores:
    coalitions: NDArray[np.bool_]
    """`[trainings, players]`"""
    utilities: NDArray[np.float64]
    """`[trainings]`; class-wise, `[trainings, classes]`."""

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([batch.coalitions for batch in batches]),
            np.concatenate([batch.utilities for batch in batches]),
        )

    def among(self, kept: NDArray[np.bool_]) -> Self:
        """In the game of the `kept` players: the coalitions that hold no other."""
        inside = ~self.coalitions[:, ~kept].any(1)
        return type(self)(self.coalitions[inside][:, kept], self.utilities[inside])

    def widened(self, kept: NDArray[np.bool_]) -> Self:
        """The reverse: in the larger game, of which these players are the `kept` ones."""
        coalitions = np.zeros((len(self.coalitions), len(kept)), bool)
        coalitions[:, kept] = self.coalitions
        return type(self)(coalitions, self.utilities)

    def to_bytes(self) -> bytes:
        file, packed = io.BytesIO(), np.packbits(self.coalitions, axis=1)
        np.savez(file, allow_pickle=False, coalitions=packed, utilities=self.utilities)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, players: int) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as saved:
            coalitions = np.unpackbits(saved["coalitions"], axis=1, count=players)
            return cls(coalitions.astype(bool), saved["utilities"])
