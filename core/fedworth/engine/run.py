"""One valuation, from sites to values. Local files and the marketplace both come through here."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedworth.delivery import TrainedModel
from fedworth.engine.game import TrainingGame
from fedworth.engine.planning import plan_run
from fedworth.engine.players import PlayerCells
from fedworth.engine.preparation import Preparation
from fedworth.engine.quality import score_model
from fedworth.engine.scores import Scores
from fedworth.learning import Cohort
from fedworth.model_scores import ModelScores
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


@dataclass(frozen=True)
class Delivery:
    """The model and its scores are None if nobody is paid."""

    model: TrainedModel | None
    scores: ModelScores | None
    warnings: list[str]


class Run:
    def __init__(
        self,
        prepared: Preparation,
        cohort: Cohort,
        players: PlayerCells,
        seed: int,
        on_progress: Callable[[Progress], object] | None = None,
        on_scores: Callable[[Scores], object] | None = None,
    ) -> None:
        """`prepared` has the model that was chosen. `on_scores` is given each trained batch."""
        self._prepared, self._cohort, self._players = prepared, cohort, players
        self._seed, self._on_progress, self._on_scores = seed, on_progress, on_scores
        settings, validation = prepared.settings, prepared.validation
        rows = (cohort.rows * cohort.weights)[: cohort.game_players].tolist()
        base = len(prepared.base.targets) if prepared.base else 0
        seconds = settings.model.seconds(validation, base + int(cohort.rows.sum() - base) / 2)
        self._planned = plan_run(
            settings, prepared.encoding.schema, rows, cohort.total_rows, players.classes, seconds
        )
        self.plan, self._method = self._planned.plan, self._planned.method
        self._precision: float | None = None
        self._game = TrainingGame(settings, cohort, validation, seed, self._trained)

    def forecast(self) -> Forecast:
        plan, sites = self.plan, len(self._cohort.holdings)
        rounds = self._planned.rounds(sites, self._game.trainer.batch_size) if plan.trainings else 0
        players, warnings = self._cohort.game_players, self._planned.warnings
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
        prepared = self._prepared
        warnings = [*result.warnings, *prepared.settings.model.caveats, *prepared.notes]
        if names := [prepared.encoding.schema.classes[y] for y in result.unscaled_classes]:
            warnings.append(f"Unscaled: {', '.join(names)}.")
        warnings += split_warnings(result, len(prepared.validation.targets))
        return replace(result, warnings=tuple(warnings))

    def deliver(self, values: NDArray[np.float64]) -> Delivery:
        """The model trained on the owners whose value is positive, if there are any."""
        paid = np.array([to_units(value) > 0 for value in values])
        if not paid.any():
            return Delivery(None, None, [])
        prepared, parameters = self._prepared, self._game.parameters(paid[self._players.owners])
        model, validation, encoding = (
            prepared.settings.model,
            prepared.validation,
            prepared.encoding,
        )
        inputs = validation.codes if model.bins else validation.features.double()
        assert inputs is not None
        outputs = model.predict(parameters, inputs.cpu()).to(inputs.device)
        scored = score_model(
            prepared.settings.metric, outputs, self._game.baseline(), validation, encoding
        )
        encoding = encoding if model.bins else replace(encoding, binning=None)
        return Delivery(TrainedModel(model, encoding, parameters, prepared.projection), *scored)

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
