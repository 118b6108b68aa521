"""One valuation, from sites to values. Local files and the marketplace both come through here."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedworth.engine.delivery import TrainedModel
from fedworth.engine.game import TrainingGame
from fedworth.engine.planning import plan_run
from fedworth.engine.players import PlayerCells
from fedworth.engine.scores import Scores
from fedworth.engine.settings import Settings
from fedworth.learning import Cohort, Data
from fedworth.tables import Encoding
from fedworth.valuation import Estimate, Evidence, estimate, to_units
from fedworth.valuation.payouts.caution import split_warnings
from fedworth.valuation.players import Players
from fedworth.valuation.recompute import UNFINISHED


@dataclass(frozen=True)
class Progress:
    trainings: int
    planned: int
    """The most trainings that the run will take."""
    precision: float | None
    """‖stderr‖ / ‖values‖ at the last look; None before the first."""


@dataclass(frozen=True)
class Forecast:
    """What a valuation will cost, known before it starts."""

    players: int
    exact: bool
    trainings: int
    """At most."""
    rounds: int
    """About; the solver decides."""
    warnings: tuple[str, ...]


class Run:
    def __init__(
        self,
        settings: Settings,
        cohort: Cohort,
        players: PlayerCells,
        encoding: Encoding,
        validation: Data,
        seed: int,
        on_progress: Callable[[Progress], object] | None = None,
        on_scores: Callable[[Scores], object] | None = None,
    ) -> None:
        """`on_scores` is given each batch as soon as it is trained."""
        self._settings, self._cohort, self._players = settings, cohort, players
        self._encoding, self._seed, self._on_progress = encoding, seed, on_progress
        self._on_scores = on_scores
        self._validation_rows, rows = len(validation.targets), cohort.rows * cohort.weights
        self._planned = plan_run(
            settings, encoding.schema, rows.tolist(), cohort.total_rows, players.classes
        )
        self.plan, self._method = self._planned.plan, self._planned.method
        self._precision: float | None = None
        self._game = TrainingGame(settings, cohort, validation, seed, self._trained)

    def forecast(self) -> Forecast:
        plan, sites = self.plan, len(self._cohort.holdings)
        rounds = self._planned.rounds(sites, self._game.trainer.batch_size) if plan.trainings else 0
        players, warnings = self._cohort.n_players, self._planned.warnings
        return Forecast(players, plan.exact, plan.trainings, rounds, warnings)

    def evidence_of(self, game_id: str, scores: Scores) -> Evidence:
        """Saved utilities of this very game, for `estimate` to resume from."""
        held = self._players
        players = Players.of(self._method, len(held.cells), held.classes, held.owners)
        known = scores.coalitions, scores.utilities
        return Evidence(self._method, players, self._seed, UNFINISHED, *known, game_id=game_id)

    def estimate(
        self,
        game_id: str,
        resume: Evidence | None = None,
        on_estimate: Callable[[Estimate], object] | None = None,
        on_evidence: Callable[[Evidence], object] | None = None,
    ) -> Estimate:
        """A value for each owner."""

        def observe(so_far: Estimate) -> None:
            self._precision = so_far.precision if math.isfinite(so_far.precision) else None
            self._report()
            if on_estimate:
                on_estimate(so_far)

        self._report()
        result = estimate(
            self._game,
            **self._planned.arguments,
            seed=self._seed,
            owners=self._players.owners,
            game_id=game_id,
            resume=resume,
            on_estimate=observe,
            on_evidence=on_evidence,
        )
        warnings = [*result.warnings, *self._settings.model.caveats]
        if names := [self._encoding.schema.classes[y] for y in result.unscaled_classes]:
            warnings.append(f"Unscaled: {', '.join(names)}.")
        warnings += split_warnings(result, self._validation_rows)
        return replace(result, warnings=tuple(warnings))

    def deliver(self, values: NDArray[np.float64]) -> TrainedModel | None:
        """The model trained on the owners whose value is positive, if there are any."""
        paid = np.array([to_units(value) > 0 for value in values])
        if not paid.any():
            return None
        parameters = self._game.parameters(paid[self._players.owners])
        return TrainedModel(self._settings.model, self._encoding, parameters)

    def _trained(self, batch: Scores) -> None:
        if self._on_scores:
            self._on_scores(batch)
        self._report()

    def _report(self) -> None:
        if self._on_progress:
            self._on_progress(Progress(self._game.trainings, self.plan.trainings, self._precision))


def payout_intervals(result: Estimate, pot: int, payouts: list[int]) -> list[tuple[int, int]]:
    """The 95% interval of what each owner would get from exact values, in minor units."""
    if not result.stderr.any():
        return [(payout, payout) for payout in payouts]
    return [
        (min(math.floor(low * pot), payout), max(math.ceil(high * pot), payout))
        for (low, high), payout in zip(result.share_interval().tolist(), payouts, strict=True)
    ]
