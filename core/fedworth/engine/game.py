"""Sites and a model as a game: a coalition's utility is its model's score."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedworth.engine.scores import Scores
from fedworth.engine.settings import Settings
from fedworth.errors import TrainingError
from fedworth.learning import METRICS, METRICS_BY_CLASS, Cohort, Data, Parameters, chunks
from fedworth.learning.devices import is_out_of_memory
from fedworth.learning.faults import SiteMemoryError


class TrainingGame:
    def __init__(
        self,
        settings: Settings,
        cohort: Cohort,
        validation: Data,
        seed: int,
        on_batch: Callable[[Scores], object] = lambda batch: None,
    ) -> None:
        self.trainer = settings.model.trainer(cohort, validation, seed)
        self.trainings = 0
        self._metric = (METRICS_BY_CLASS if settings.by_class else METRICS)[settings.metric]
        self._validation, self._cohort, self._on_batch = validation, cohort, on_batch

    def __call__(self, coalitions: NDArray[np.bool_]) -> NDArray[np.float64]:
        utilities = []
        while len(coalitions):
            batch = coalitions[next(chunks(len(coalitions), self.trainer.batch_size))]
            try:
                scores = self.trainer.utilities(self._on_device(batch), self._score)
            except (RuntimeError, MemoryError, SiteMemoryError) as error:
                self._shrink(len(batch), error)
                continue
            utilities.append(scores.cpu().numpy())
            coalitions = coalitions[len(batch) :]
            self.trainings += len(batch)
            self._on_batch(Scores(batch, utilities[-1]))
        return np.concatenate(utilities)

    def parameters(self, coalition: NDArray[np.bool_]) -> Parameters:
        """One coalition's model, on the CPU."""
        return self.trainer.parameters(self._on_device(coalition))

    def baseline(self) -> Tensor:
        """The empty coalition's outputs on the validation set, `[outputs, rows]`."""
        nobody = self._on_device(np.zeros((1, self._cohort.game_players), bool))
        return self.trainer.utilities(nobody, lambda outputs: outputs.double())[0]

    def _on_device(self, coalitions: NDArray[np.bool_]) -> Tensor:
        return self._cohort.with_base(torch.from_numpy(coalitions).to(self._cohort.device))

    def _score(self, outputs: Tensor) -> Tensor:
        # Some metrics only rank outputs, and would give a model that has diverged a score.
        if not outputs.sum().isfinite():
            raise TrainingError(
                "A coalition's model gives outputs that are not finite. Lower its "
                "`learning_rate`, or standardise the data."
            )
        return self._metric(outputs, self._validation)

    def _shrink(self, tried: int, error: Exception) -> None:
        """Halve the batches for good, if memory was what failed, here or on a node."""
        if not (tried > 1 if isinstance(error, SiteMemoryError) else is_out_of_memory(error)):
            raise error
        if tried == 1:
            raise TrainingError(
                "There is not enough memory to train even one coalition. Choose a smaller model "
                "or `batch_size`, or another device."
            ) from error
        self.trainer.batch_size = tried // 2
