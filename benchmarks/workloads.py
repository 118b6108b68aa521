"""The games that the benchmarks play: scikit-learn's data sets, with rows as players."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.datasets import load_breast_cancer, load_digits

from fedworth.engine import Settings
from fedworth.engine.local.sites import local_cohort
from fedworth.engine.scoring.game import TrainingGame
from fedworth.learning import Data

LOADERS = {"breast cancer": load_breast_cancer, "digits": load_digits}


@dataclass(frozen=True)
class Workload:
    """Encoded as the product encodes, with a fifth of the data set to score on."""

    x: np.ndarray
    y: np.ndarray
    validation_x: np.ndarray
    validation_y: np.ndarray

    @classmethod
    def of(cls, name: str, rows: int = 100) -> "Workload":
        x, y = LOADERS[name](return_X_y=True)
        order = np.random.default_rng(0).permutation(len(y))
        train, held = order[:rows], order[-(len(y) // 5) :]
        scale = x[held].std(0)
        x = ((x - x[held].mean(0)) / np.where(scale > 0, scale, 1)).clip(-5, 5)
        return cls(x[train], y[train], x[held], y[held])

    @property
    def classes(self) -> int:
        return int(self.validation_y.max()) + 1

    def game(
        self, device: torch.device, owners: np.ndarray | None = None, **settings: object
    ) -> TrainingGame:
        train, validation = (
            Data(torch.tensor(x, device=device), torch.tensor(y, device=device), self.classes)
            for x, y in ((self.x, self.y), (self.validation_x, self.validation_y))
        )
        chosen = Settings.from_json(settings)
        owners = np.arange(len(self.y)) if owners is None else owners
        return TrainingGame(chosen, local_cohort(chosen, train, owners)[0], validation, seed=0)


def mid_band(count: int, players: int = 100) -> np.ndarray:
    """Coalitions of the sizes that δ-Shapley trains."""
    rng = np.random.default_rng(1)
    sizes = rng.integers(players // 3, 2 * players // 3 + 1, (count, 1))
    return rng.permuted(np.arange(players) < sizes, axis=1)
