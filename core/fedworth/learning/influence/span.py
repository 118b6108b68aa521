"""Sparse features as dense coordinates in the span of the rows, where every Newton step lies."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fedworth.learning.linear.gradients import GradientTrainer
from fedworth.learning.linear.model import LinearTrainer
from fedworth.learning.linear.sparse import word_rarity
from fedworth.learning.sites import Data

MAX_SPANNED = 4096
"""Rows. Finding their span takes the cube of them."""
_NEGLIGIBLE = 1e-10


class RowSpan:
    """The axes are orthonormal under the words' scales, so the penalty is the same along each."""

    def __init__(self, rows: Data, validation: Data) -> None:
        assert rows.sparse is not None
        rarity = word_rarity(validation)
        self._rows, self._weighed = rows.sparse, (rows.sparse * rarity**2).T.tocsr()
        spread, turn = np.linalg.eigh((self._rows @ self._weighed).toarray())
        kept = spread > _NEGLIGIBLE * spread[-1]
        self._turn = turn[:, kept] / np.sqrt(spread[kept])
        """From products with each row to coordinates."""

    def dense(self, data: Data) -> Data:
        assert data.sparse is not None
        along = torch.from_numpy((data.sparse @ self._weighed).toarray() @ self._turn)
        features = torch.cat([along.to(data.features.device), data.features.double()], dim=1)
        return replace(data, features=features, sparse=None)

    def models(self, models: Tensor, trainer: LinearTrainer) -> Tensor:
        """From that trainer's `[coalitions, outputs, width]`."""
        assert isinstance(trainer, GradientTrainer)
        assert trainer.held is not None
        held = trainer.held.held.cpu().numpy()
        weights = models[..., : len(held)].flatten(0, 1).cpu().numpy()
        along = torch.from_numpy((self._rows[:, held] @ weights.T).T @ self._turn).to(models)
        return torch.cat(
            [along.reshape(*models.shape[:2], along.shape[1]), models[..., len(held) :]], dim=2
        )
