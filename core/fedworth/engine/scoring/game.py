"""Sites and a model as a game: a coalition's utility is its model's score."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedworth.engine.scoring.bootstrap import RESAMPLES, resampled
from fedworth.engine.scoring.scores import Scores
from fedworth.engine.settings import Settings
from fedworth.errors import TrainingError
from fedworth.learning import METRICS, Cohort, Data, Parameters, Trainer, chunks
from fedworth.learning.devices import coalitions_at_once, is_out_of_memory
from fedworth.learning.faults import SiteMemoryError


@dataclass(frozen=True, eq=False)
class Fold:
    """One of the models whose outputs give a coalition's utility."""

    trainer: Trainer
    trained: Tensor | None
    """`[players]`: those that it may be trained on, if not all."""
    places: Tensor
    """Of the validation rows that it is scored on."""


class TrainingGame:
    def __init__(
        self,
        settings: Settings,
        cohort: Cohort,
        validation: Data,
        seed: int,
        on_batch: Callable[[Scores], object] = lambda batch: None,
        *,
        resample: bool = False,
        loss: str | None = None,
    ) -> None:
        """`on_batch` is also given the utilities by the metric `loss`, and `resample`d ones."""
        self.trainer = settings.model.trainer(cohort, validation, seed)
        everywhere = torch.arange(len(validation.targets), device=cohort.device)
        self.folds = [Fold(self.trainer, None, everywhere)]
        self.trainings = 0
        self._metrics = [settings.measure]
        self._metrics += [METRICS[loss]] if loss else []
        self._resampled = resampled(validation) if resample else None
        self._shape = (validation.classes,) if settings.by_class else ()
        self.validation, self.cohort, self._on_batch = validation, cohort, on_batch
        # Nodes compute on devices of their own, and the splits of trees are chosen on the CPU.
        model, rows = settings.model, cohort.total_rows + len(validation.targets)
        products = rows * model.size(tuple(validation.features.shape[1:]), validation.classes)
        enough = 1 if cohort.remote or model.bins else coalitions_at_once(cohort.device, products)
        self.coalitions_at_once = min(enough, self.trainer.batch_size)
        """How many `estimate` should ask for at once, at least."""

    def __call__(self, coalitions: NDArray[np.bool_]) -> NDArray[np.float64]:
        utilities = []
        while len(coalitions):
            batch = coalitions[next(chunks(len(coalitions), self.trainer.batch_size))]
            try:
                scores = self.trainer.utilities(self._on_device(batch), self._score)
            except (RuntimeError, MemoryError, SiteMemoryError) as error:
                self._shrink(len(batch), error)
                continue
            measured = self._unpacked(batch, scores.cpu().numpy())
            utilities.append(measured.utilities)
            coalitions = coalitions[len(batch) :]
            self.trainings += len(batch)
            self._on_batch(measured)
        return np.concatenate(utilities)

    def parameters(self, coalition: NDArray[np.bool_]) -> Parameters:
        """One coalition's model, on the CPU."""
        return self.trainer.parameters(self._on_device(coalition))

    def baseline(self) -> Tensor:
        """The empty coalition's outputs on the validation set, `[outputs, rows]`."""
        return self.outputs(np.zeros(self.cohort.game_players, bool))

    def outputs(self, coalition: NDArray[np.bool_]) -> Tensor:
        """One coalition's, on the validation set: `[outputs, rows]`."""
        return self.trainer.utilities(self._on_device(coalition[None]), Tensor.double)[0]

    def _on_device(self, coalitions: NDArray[np.bool_]) -> Tensor:
        return self.cohort.with_base(torch.from_numpy(coalitions).to(self.cohort.device))

    def _score(self, outputs: Tensor) -> Tensor:
        # Some metrics only rank outputs, and would give a model that has diverged a score.
        if not outputs.sum().isfinite():
            raise TrainingError(
                "A coalition's model gives outputs that are not finite. Lower its "
                "`learning_rate`, or standardise the data."
            )
        # A trainer passes on one array, `[coalitions, numbers]`. Utilities come before resamples.
        columns = []
        for metric in self._metrics:
            columns.append(plain := metric(outputs, self.validation))
            if self._resampled:
                columns.append((metric(outputs, self._resampled) - plain).transpose(0, 1))
        return torch.cat([column.reshape(len(outputs), -1) for column in columns], dim=1)

    def _unpacked(self, batch: NDArray[np.bool_], numbers: NDArray[np.float64]) -> Scores:
        draws, width = RESAMPLES if self._resampled else 0, math.prod(self._shape)
        own, moved, loss, loss_moved = np.split(
            numbers, np.cumsum([width, draws * width, 1]), axis=1
        )
        return Scores.of(
            batch,
            own.reshape(-1, *self._shape).astype(np.float64),
            resampled=moved.reshape(-1, draws, *self._shape).astype(np.float32) if draws else None,
            losses=loss[:, 0].astype(np.float64) if loss.size else None,
            resampled_losses=loss_moved.astype(np.float32) if loss_moved.size else None,
        )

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
