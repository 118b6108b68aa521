"""Cross-fitting: every row is valued, and scores only models that were trained without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedworth.learning import Data, Parameters, Trainer, chunks, working_bytes
from fedworth.learning.model import Score
from fedworth.tables import Rows

FOLDS = 5
MAX_SCORED = 50_000
"""With more rows, a sample of so many is scored on. Half of the rows then train nearly as good a
model as all do, so two folds are enough."""
_OUTPUT_BYTES = 2**27
"""Of one batch's models on all folds."""


@dataclass(frozen=True, eq=False)
class Folds:
    of_rows: NDArray[np.int64]
    """Each row's fold."""
    scored: NDArray[np.int64]
    """The places of the rows that are the validation set too, ascending."""

    @classmethod
    def dealt(cls, labels: NDArray[Any], seed: int) -> Self:
        """Rows go to the folds in turn, once they are sorted by label and shuffled within it."""
        rows = len(labels)
        order = np.lexsort([np.random.default_rng(seed).random(rows), labels])
        count, of_rows = FOLDS if rows <= MAX_SCORED else 2, np.empty(rows, np.int64)
        of_rows[order] = np.arange(rows) % count
        turns = np.arange(rows) // count % -(-rows // MAX_SCORED)
        return cls(of_rows, np.sort(order[turns == 0]))

    @property
    def count(self) -> int:
        return int(self.of_rows.max()) + 1

    def scored_of(self, parts: Sequence[Rows]) -> Rows:
        rows = parts[0] if len(parts) == 1 else Rows.joined(parts)
        if len(self.scored) == len(rows):
            return rows
        return replace(rows.take(self.scored), notes=())

    def splits(self, validation: Data) -> list["Split"]:
        of_rows = torch.from_numpy(self.of_rows).to(validation.targets.device)
        of_scored = of_rows[torch.from_numpy(self.scored).to(of_rows.device)]
        return [
            Split(of_rows != fold, places, replace(validation.take(places), known=validation))
            for fold in range(self.count)
            for places in [(of_scored == fold).nonzero()[:, 0]]
        ]


@dataclass(frozen=True, eq=False)
class Split:
    """One fold, and the rest."""

    trained: Tensor
    """`[rows]`: whether each lies outside the fold."""
    places: Tensor
    """Of the fold's rows in the whole validation set."""
    validation: Data
    """Those rows, with the whole set's class shares."""


class FoldTrainer:
    """A coalition has a model for each fold, and its outputs are those out of fold."""

    def __init__(self, splits: Sequence[Split], trainers: Sequence[Trainer]) -> None:
        """Each trainer scores on its split's rows. The players are rows, and then any base."""
        self._splits, self._trainers = splits, trainers
        self._order = torch.cat([split.places for split in splits]).argsort()
        self._bytes = 8 * len(self._order) * max(splits[0].validation.classes, 1)
        self.batch_size = max(1, min(trainers[0].batch_size, _OUTPUT_BYTES // self._bytes))

    def utilities(self, members: Tensor, score: Score) -> Tensor:
        by_fold = []
        for split, trainer in zip(self._splits, self._trainers, strict=True):
            outside = members.clone()
            outside[:, : len(split.trained)] &= split.trained
            by_fold.append(trainer.utilities(outside, Tensor.double))
        parts = chunks(len(members), working_bytes(members.device) // self._bytes)
        joined = (torch.cat([outputs[part] for outputs in by_fold], dim=2) for part in parts)
        return torch.cat([score(outputs.index_select(2, self._order)) for outputs in joined])

    def parameters(self, members: Tensor) -> Parameters:
        """Of one model, trained on the coalition's rows of all folds."""
        return self._trainers[0].parameters(members)
