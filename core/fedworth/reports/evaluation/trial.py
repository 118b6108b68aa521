"""One run of an evaluation: rows to value, rows to value them on, and rows to test that on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from numpy.typing import NDArray

from fedworth.engine import Preparation, Progress, Run, Settings
from fedworth.engine.local.game import local_run
from fedworth.engine.local.inputs import encoded, prepare, with_own
from fedworth.engine.local.sites import local_cohort, local_game
from fedworth.engine.local.sources import Pooled
from fedworth.engine.preparation import check_defined
from fedworth.engine.scoring.game import TrainingGame
from fedworth.engine.settings import LINEAR_MODELS
from fedworth.engine.start import Start
from fedworth.errors import InputError
from fedworth.learning import Data, Model
from fedworth.tables import Encoding
from fedworth.valuation.methods.loo import LeaveOneOut
from fedworth.valuation.methods.rows import own_trainings

if TYPE_CHECKING:
    from fedworth.learning.own.scorer import Scorer

_HALVES, _FLIPS, _ORDERS = range(2**32, 2**32 + 3)
"""Streams of random numbers, apart from those that a valuation draws from the same seed."""


@dataclass(frozen=True, eq=False)
class Trial:
    model: Model
    encoding: Encoding
    data: Data
    owners: NDArray[np.int64]
    validation: Data
    test: Data
    seed: int
    asked: Model | None = None
    """What `model` was chosen from."""

    @property
    def players(self) -> int:
        return int(self.owners.max()) + 1

    def chosen(self) -> Self:
        """With the model that `auto` chooses here. It never sees the test rows."""
        model = self.model
        if self.players == len(self.owners):
            model = model.among(LINEAR_MODELS)
        return replace(self, model=self._choice(model), asked=self.model)

    @cached_property
    def _for_bags(self) -> Model:
        """A method that trains only a few models may have trees, even among rows."""
        by_rows = self.players == len(self.owners)
        return self._choice(self.asked) if self.asked and by_rows else self.model

    def _choice(self, model: Model) -> Model:
        prepared = Preparation(_whole_owners(model, ""), None, self.encoding, self.validation)
        return local_game(prepared, self.data, self.owners)[0].settings.model

    def valuation(
        self, settings: Settings, on_progress: Callable[[Progress], object] | None = None
    ) -> Run:
        """By the method, metric and effort of `settings`. It never sees the test rows."""
        model = self._for_bags if own_trainings(settings.method) else self.model
        settings = replace(settings, model=model)
        cohort, players = local_cohort(settings, self.data, self.owners)
        check_defined(settings.metric, self.validation, "validation rows of a run")
        validation = replace(self.validation, by_choice=settings.by_choice)
        prepared = Preparation(settings, None, self.encoding, validation)
        return local_run(prepared, cohort, players, self.seed, on_progress)

    def retraining(self, metric: str) -> TrainingGame:
        """The game of whole owners, scored on the test rows."""
        settings = _whole_owners(self.model.retrained(), metric)
        cohort, _ = local_cohort(settings, self.data, self.owners)
        asked = self.validation
        test = replace(self.test, positive=asked.positive, balanced=asked.balanced, known=asked)
        check_defined(metric, test, "test rows")
        return TrainingGame(
            settings, cohort, replace(test, by_choice=settings.by_choice), self.seed
        )

    def shuffles(self, count: int) -> NDArray[np.int64]:
        """`[count, players]`: random orders of the players."""
        rng = np.random.default_rng([self.seed, _ORDERS])
        return np.stack([rng.permutation(self.players) for _ in range(count)])

    def mislabelled(self, share: float) -> tuple[Self, NDArray[np.bool_]]:
        """With another class, at random, for every row of this share of the players. Also gives
        which those are: at least one, and never all."""
        rng, classes = np.random.default_rng([self.seed, _FLIPS]), self.data.classes
        count = min(max(round(share * self.players), 1), self.players - 1)
        flipped = rng.permutation(self.players) < count
        shifts = rng.integers(1, classes, len(self.owners)) * flipped[self.owners]
        targets = self.data.targets + torch.from_numpy(shifts).to(self.data.targets.device)
        return replace(self, data=replace(self.data, targets=targets % classes)), flipped


@dataclass(frozen=True, eq=False)
class Material:
    """What all runs share. Rows are encoded once, since a backbone makes that slow."""

    model: Model
    encoding: Encoding
    data: Data
    owners: NDArray[np.int64]
    held_out: Data
    test: Data | None
    scorer: "Scorer | None" = None

    @classmethod
    def of(
        cls,
        settings: Settings,
        pooled: Pooled,
        start: Start | None,
        device: torch.device,
    ) -> Self:
        prepared, test = prepare(settings, pooled, start, device), pooled.test
        return cls(
            prepared.settings.model,
            prepared.encoding,
            encoded(pooled, prepared),
            pooled.owners,
            prepared.validation,
            with_own(prepared.encode(test), pooled.own.test if pooled.own else None, prepared)
            if test
            else None,
            prepared.settings.scorer,
        )

    def suits(self, model: Model) -> bool:
        """Whether another model would have the rows encoded in the same way."""
        by_bounds = self.encoding.bounded or model.private
        binned = model.bins in (None, self.model.bins)
        scaled = model.standardise == self.encoding.standardise
        return scaled and binned and model.class_weight == self.model.class_weight and not by_bounds

    def trial(self, seed: int) -> Trial:
        if self.test is None:
            validation, test = _halves(self.held_out, np.random.default_rng([seed, _HALVES]))
        else:
            validation, test = self.held_out, self.test
        return Trial(self.model, self.encoding, self.data, self.owners, validation, test, seed)


def _whole_owners(model: Model, metric: str) -> Settings:
    return Settings(LeaveOneOut(), model, metric, None, 0, None)


def _halves(data: Data, rng: np.random.Generator) -> tuple[Data, Data]:
    """Every other row, once rows are sorted by class and shuffled within it."""
    if len(data.targets) < 2:
        raise InputError(
            "One held-out row cannot serve both to value and to test. Give a larger validation "
            "set (--validation), or a test set (--test)."
        )
    keys = [rng.random(len(data.targets)), *([data.targets.cpu().numpy()] if data.classes else [])]
    order = torch.from_numpy(np.lexsort(keys)).to(data.targets.device)
    first, second = (data.take(rows) for rows in (order[::2], order[1::2]))
    return first, second
