"""The game of local rows. It may be cross-fitted, and serves the methods that read single rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fedworth.engine.local.folds import Folds, FoldTrainer, Split
from fedworth.engine.local.rows import neighbour_parts, out_of_bag_parts
from fedworth.engine.local.sites import local_cohort, local_game
from fedworth.engine.players import PlayerCells
from fedworth.engine.preparation import Preparation
from fedworth.engine.run import Forecast, Progress, Run
from fedworth.engine.scoring.game import Fold, TrainingGame
from fedworth.engine.settings import LINEAR_MODELS, Settings
from fedworth.errors import InputError
from fedworth.learning import Cohort, Data, Model
from fedworth.valuation.arrays import Ints
from fedworth.valuation.methods.rows import Parts, RowMethod, own_trainings
from fedworth.valuation.payouts.proportional import PROPORTIONAL
from fedworth.valuation.payouts.rule import PayoutRule


class LocalGame(TrainingGame):
    def __init__(
        self,
        prepared: Preparation,
        folds: Folds | None,
        on_progress: Callable[[Progress], object] | None,
        settings: Settings,
        cohort: Cohort,
        validation: Data,
        seed: int,
        *others: Any,
        **named: Any,
    ) -> None:
        """With `folds`, the players are rows, and a utility is a cross-validated score."""
        super().__init__(settings, cohort, validation, seed, *others, **named)
        assert cohort.local is not None
        self._prepared, self._on_progress = prepared, on_progress
        self._rows, self._owners = cohort.local
        self._by_rows = bool((self._owners.diff() == 1).all())
        if folds:
            self._splits = folds.splits(validation)
            self.folds = [
                Fold(settings.model.trainer(cohort, s.validation, seed), s.trained, s.places)
                for s in self._splits
            ]
            self.trainer = FoldTrainer(self._splits, [fold.trainer for fold in self.folds])
        else:
            self._splits = [Split(self._owners >= 0, self.folds[0].places, validation)]

    def neighbours(self, k: int, seed: int) -> Parts:
        return self._by_owner(neighbour_parts(self._rows, self._splits, k, seed, self._step))

    def out_of_bag(self, repeats: int, score: str, seed: int) -> Parts:
        prepared, cohort, rows = self._prepared, self.cohort, self._rows
        if not self._by_rows:
            each_row = np.arange(len(rows.targets))
            cohort, _ = local_cohort(prepared.settings, rows, each_row, base=prepared.base_site())
        parts = out_of_bag_parts(rows, cohort, prepared, repeats, score, seed, self._step)
        return self._by_owner(parts)

    def _by_owner(self, parts: Parts) -> Parts:
        if self._by_rows:
            return parts
        owners = self._owners.cpu().numpy()
        return Parts(np.stack([np.bincount(owners, sums) for sums in parts.sums]), parts.counts)

    def _step(self, done: int, steps: int) -> None:
        if self._on_progress:
            self._on_progress(Progress(done, steps, None))


def check_row_method(settings: Settings) -> None:
    if settings.method.local_only and settings.model.private:
        raise InputError(
            f"The method `{settings.method.name}` reads single rows, which "
            f"`{settings.model.name}` is there to hide. Choose another model or method."
        )


def model_for_rows(settings: Settings) -> Model:
    """Where rows are the players, `auto` is linear, but for a method that trains only a few."""
    return settings.model if own_trainings(settings.method) else settings.model.among(LINEAR_MODELS)


def chosen_game(
    prepared: Preparation, data: Data, owners: Ints, cap: int | None, folds: Folds | None
) -> tuple[Preparation, Cohort, PlayerCells]:
    """As `local_game`. With `folds`, a model is chosen on the first, and trained on the others."""
    if folds is None:
        return local_game(prepared, data, owners, cap)
    first = folds.splits(prepared.validation)[0]
    trial, rest = replace(prepared, validation=first.validation), data.take(first.trained)
    one_owner = np.zeros(len(rest.targets), np.int64)
    cohort, _ = local_cohort(prepared.settings, rest, one_owner, base=prepared.base_site())
    model, rounds = prepared.settings.model.chosen(cohort, trial.validation), cohort.rounds
    del cohort, rest
    prepared = replace(prepared.with_model(model), fits=folds.count)
    cohort, players = local_cohort(prepared.settings, data, owners, base=prepared.base_site())
    cohort.rounds = rounds
    return prepared, cohort, players


class RowRun(Run):
    """Of a method that reads rows. Its trainings, if any, are of no coalition."""

    def forecast(self) -> Forecast:
        return replace(super().forecast(), trainings=own_trainings(self._method))


def local_run(
    prepared: Preparation,
    cohort: Cohort,
    players: PlayerCells,
    seed: int,
    on_progress: Callable[[Progress], object] | None = None,
    rule: PayoutRule = PROPORTIONAL,
    folds: Folds | None = None,
) -> Run:
    game = partial(LocalGame, prepared, folds, on_progress)
    if isinstance(prepared.settings.method, RowMethod):
        # The game tells of its own steps.
        return RowRun(prepared, cohort, players, seed, rule=rule, game=game)
    return Run(prepared, cohort, players, seed, on_progress, rule=rule, game=game)
