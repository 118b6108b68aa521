"""Train challenged coalitions again, and hold the result against what was recorded."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedworth.engine.preparation import Preparation
from fedworth.engine.scoring.game import TrainingGame
from fedworth.engine.scoring.scores import Scores
from fedworth.learning import METRICS, METRICS_BY_CLASS, Cohort
from fedworth.learning.model import LABEL_METRICS
from fedworth.valuation import Evidence, recompute
from fedworth.valuation.arrays import Bools, Floats

TOLERANCE = 0.005
"""Of the values' mean size. Two trainings of a coalition differ in their last digits."""
MAX_RESAMPLED_WEIGHT = 12
"""About the most that one row counts for in a resample."""


@dataclass(frozen=True)
class Discrepancy:
    coalition: Bools
    recorded: float
    replayed: float


class Retraining:
    """`prepared` has the model that the game was played with."""

    def __init__(
        self, prepared: Preparation, cohort: Cohort, evidence: Evidence, batch_size: int = 0
    ) -> None:
        self._prepared, self._cohort, self._evidence = prepared, cohort, evidence
        settings, validation = prepared.settings, prepared.validation
        self._batches: list[Scores] = []
        cohort.batch_number = lambda: 0
        self._game = TrainingGame(
            settings,
            cohort,
            validation,
            evidence.seed,
            self._batches.append,
            resample=True,
            loss=prepared.loss if evidence.by_loss else None,
        )
        self.trainer = self._game.trainer
        self.trainer.batch_size = batch_size or self.trainer.batch_size

    def scores(self, coalitions: Bools) -> Scores:
        self._batches.clear()
        self._game(coalitions)
        return Scores.joined(self._batches)

    def discrepancies(self, recorded: Scores) -> list[Discrepancy]:
        """For each coalition that has one, its utility, or else another number that is off."""
        found, result = self.scores(recorded.coalitions), recompute(self._evidence)
        own, by_loss = (
            TOLERANCE * np.abs(each.values).mean() for each in (result, result.by_loss or result)
        )
        ties = self._near_ties(recorded.coalitions)[:, None]
        slack = own + ties, own + MAX_RESAMPLED_WEIGHT * ties, by_loss, by_loss
        worst: dict[int, Discrepancy] = {}
        own_unit = _unit(recorded.utilities, found.utilities)
        loss_unit = _unit(recorded.losses, found.losses)
        units = own_unit, own_unit, loss_unit, loss_unit
        for given, due, allowed, unit in zip(
            recorded.numbers, found.numbers, slack, units, strict=True
        ):
            given, due = given.reshape(len(given), -1), due.reshape(len(due), -1) / unit
            # What was not recorded is NaN, which exceeds nothing.
            excess = np.abs(given - due) - allowed - 1e-6 * np.abs(due)
            for at in np.flatnonzero((excess > 0).any(1)).tolist():
                column = np.nanargmax(excess[at])
                numbers = float(given[at, column]), float(due[at, column])
                worst.setdefault(at, Discrepancy(recorded.coalitions[at], *numbers))
        return [worst[at] for at in sorted(worst)]

    def _near_ties(self, coalitions: Bools) -> Floats:
        """How far each utility can jump, where the last digits decide a row's class or rank."""
        settings, validation = self._prepared.settings, self._prepared.validation
        if settings.metric not in LABEL_METRICS or not settings.model.drift:
            return np.zeros(len(coalitions))
        metric = (METRICS_BY_CLASS if settings.by_class else METRICS)[settings.metric]

        def jump(outputs: Tensor) -> Tensor:
            towards = (2 * validation.truth(outputs.dtype).T - 1)[-outputs.shape[1] :]
            nudge = settings.model.drift * outputs.abs().mean((1, 2), keepdim=True) * towards
            change = metric(outputs + nudge, validation) - metric(outputs - nudge, validation)
            return change.reshape(len(outputs), -1).abs().amax(1)

        members = self._cohort.with_base(torch.from_numpy(coalitions).to(self._cohort.device))
        batches = torch.split(members, self.trainer.batch_size)
        jumps = torch.cat([self.trainer.utilities(each, jump) for each in batches])
        return np.asarray(jumps.abs())


def _unit(given: Floats, due: Floats) -> float:
    """The power of ten by which `payable` divided numbers that were too large for the log."""
    known = np.isfinite(given)
    ours, theirs = np.abs(due[known]).sum(), np.abs(given[known]).sum()
    return 10.0 ** round(math.log10(ours / theirs)) if ours > theirs > 0 else 1
