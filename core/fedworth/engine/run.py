"""One valuation, from sites to values. Local files and the marketplace both come through here."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fedworth.delivery import TrainedModel
from fedworth.engine.planning import plan_run
from fedworth.engine.players import PlayerCells
from fedworth.engine.preparation import Preparation
from fedworth.engine.scoring.bootstrap import MAX_NUMBERS, RESAMPLES
from fedworth.engine.scoring.game import TrainingGame
from fedworth.engine.scoring.quality import score_model
from fedworth.engine.scoring.scores import Scores, ScoreTable
from fedworth.engine.scoring.steps import GameSteps, row_steps
from fedworth.engine.settings import Settings
from fedworth.learning import Cohort
from fedworth.model_scores import ERRORS, ModelScores
from fedworth.progress import progress_bar
from fedworth.valuation import Estimate, Evidence, estimate
from fedworth.valuation.methods.delta import Delta
from fedworth.valuation.methods.method import INFLUENCE
from fedworth.valuation.payouts.caution import metric_step, split_warnings, validation_warnings
from fedworth.valuation.payouts.proportional import PROPORTIONAL
from fedworth.valuation.payouts.rule import PayoutRule
from fedworth.valuation.players import Players
from fedworth.valuation.recompute import UNFINISHED, with_resamples

LOSS_PRECISION = 0.1
"""Enough to tell the rows that do not help."""
_NOT_RESAMPLED = (
    "The error bars leave out the validation set: the trainings are too many to keep that for, "
    "were resumed from a run that did not measure it, or have a metric without `sample_weight`."
)


@dataclass(frozen=True)
class Progress:
    trainings: int
    """With those of the run that this one goes on from."""
    planned: int
    """The most trainings that the run will take."""
    precision: float | None
    """‖stderr‖ / ‖values‖ at the last look; None before the first."""


@contextmanager
def reporting(
    shown: bool, on_progress: Callable[[Progress], object] | None, unit: str = "trainings"
) -> Iterator[Callable[[Progress], object] | None]:
    """`on_progress`, which if progress is to be `shown` also moves a bar."""
    if not shown:
        yield on_progress
        return
    with progress_bar(unit) as show:

        def report(now: Progress) -> None:
            show(now.trainings, now.planned, now.precision)
            if on_progress:
                on_progress(now)

        yield report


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
        rule: PayoutRule = PROPORTIONAL,
        game: Callable[..., TrainingGame] = TrainingGame,
    ) -> None:
        """`prepared` has the model that was chosen. `on_scores` is given each trained batch."""
        self._prepared, self._cohort, self._players = prepared, cohort, players
        self._seed, self._on_progress, self._on_scores = seed, on_progress, on_scores
        settings, validation = prepared.settings, prepared.validation
        self._plan(settings)
        self._precision: float | None = None
        self._reused = 0
        labels = validation.targets.cpu().numpy()
        self._cautions = validation_warnings(labels, prepared.encoding.schema.classes)
        # By class, every metric counts a row as one of all.
        metric = "accuracy" if settings.by_class else settings.metric
        self._step = metric_step(metric, labels, validation.classes, validation.positive)
        kept = 1 if self.plan.design else self.plan.trainings
        numbers = kept * RESAMPLES * (validation.classes if settings.by_class else 1)
        loss = prepared.loss
        is_other = loss in ERRORS and loss != settings.metric
        self._rule, self._loss = rule, loss if rule.needs_losses and is_other else None
        self._table, scorer = ScoreTable(len(labels)), settings.scorer
        self._game_on = partial(game, settings, cohort)
        self._game = self._game_on(
            validation,
            seed,
            self._trained,
            resample=numbers <= MAX_NUMBERS and (not scorer or scorer.resamples(kept)),
            loss=self._loss,
        )

    def _plan(self, settings: Settings) -> None:
        prepared, cohort = self._prepared, self._cohort
        rows = (cohort.rows * cohort.weights)[: cohort.game_players].tolist()
        base = len(prepared.base.targets) if prepared.base else 0
        middling = base + int(cohort.rows.sum() - base) / 2
        seconds = settings.model.seconds(prepared.validation, middling)
        self._planned = plan_run(
            settings,
            prepared.encoding.schema,
            rows,
            cohort.total_rows,
            self._players.classes,
            seconds and seconds * prepared.fits,
            partial(self._steps, settings.metric, settings.by_class) if cohort.local else None,
        )
        self.plan, self._method = self._planned.plan, self._planned.method

    def _steps(self, metric: str, by_class: bool) -> GameSteps:
        def count(trainings: int) -> None:
            self._game.trainings += trainings
            self._report()

        return row_steps(self._prepared, self._cohort, metric, by_class, lambda: self._game, count)

    def forecast(self) -> Forecast:
        plan, sites = self.plan, len(self._cohort.holdings)
        rounds = self._planned.rounds(sites, self._game.trainer.batch_size) if plan.trainings else 0
        players, warnings = self._cohort.game_players, (*self._cautions, *self._planned.warnings)
        return Forecast(players, plan.exact, plan.trainings, rounds, warnings)

    def evidence_of(self, game_id: str, scores: Scores) -> Evidence:
        """Saved utilities of this very game, for `estimate` to resume from."""
        held = self._players
        players = Players.of(self._method, len(held.cells), held.classes, held.owners)
        known = scores.coalitions, scores.utilities
        self._table.add(scores)
        return Evidence(self._method, players, self._seed, UNFINISHED, *known, game_id=game_id)

    def estimate(
        self,
        game_id: str,
        resume: Evidence | None = None,
        on_estimate: Callable[[Estimate], object] | None = None,
        on_evidence: Callable[[Evidence], object] | None = None,
        *,
        for_pay: bool = True,
    ) -> Estimate:
        """A value for each owner. `for_pay` warns of what makes them unfit to split money on."""

        def observe(so_far: Estimate) -> None:
            self._precision = so_far.precision if math.isfinite(so_far.precision) else None
            self._reused = max(self._reused, so_far.trainings - self._game.trainings)
            self._report()
            if on_estimate:
                on_estimate(with_resamples(so_far, self._table.completed(so_far.evidence)))

        settings = self._prepared.settings
        if isinstance(resume, Evidence) and self.plan.design and not resume.method.reads_rows:
            # Trainings that were saved without steps are of use only to an estimator without.
            self._plan(replace(settings, any_estimator=False))
        if isinstance(resume, Evidence) and not self._table:
            self._table.add(Scores.in_evidence(resume))
        if isinstance(resume, Evidence) and (resume.method, resume.seed) == (
            self._method,
            self._seed,
        ):
            # Another sample's trainings count only as this one comes to them.
            self._reused = resume.trainings
        self._report()
        result = estimate(
            self._game,
            **self._planned.arguments,
            seed=self._seed,
            owners=self._players.owners,
            game_id=game_id,
            resume=resume,
            on_estimate=observe,
            on_evidence=on_evidence and (lambda so_far: on_evidence(self._table.completed(so_far))),
        )
        if self._loss and len(result.evidence.coalitions) and not self._method.by_class:
            self._with_losses(result.evidence.coalitions)
        prepared, evidence = self._prepared, self._table.completed(result.evidence)
        if self._loss and evidence.steps:
            evidence = replace(evidence, by_loss=self._stepped_losses(self._loss))
        elif self._loss and self._method.by_class:
            evidence = replace(evidence, by_loss=self._whole_owners())
        result = with_resamples(result, evidence)
        warnings = [*result.warnings, *prepared.settings.model.caveats, *prepared.notes]
        if names := [prepared.encoding.schema.classes[y] for y in result.unscaled_classes]:
            warnings.append(f"Unscaled: {', '.join(names)}.")
        if result.trainings and evidence.resampled is None:
            warnings.append(_NOT_RESAMPLED)
        if for_pay:
            rows = len(prepared.validation.targets)
            warnings += [*self._cautions, *split_warnings(result, rows, self._rule, self._step)]
        return replace(result, warnings=tuple(warnings))

    def _with_losses(self, coalitions: NDArray[np.bool_]) -> Scores:
        """Any that have none are trained now, such as those of evidence under another rule."""
        if len(lacking := self._table.lacking_losses(coalitions)):
            self._game(lacking)
        return self._table.find(coalitions)

    def _stepped_losses(self, loss: str) -> Evidence:
        """The rows' values by loss, from steps of their own. Class-wise, that is δ-Shapley."""
        method = Delta(estimator=INFLUENCE) if self._method.by_class else self._method
        played = estimate(
            lambda coalitions: self._with_losses(coalitions).losses,
            self._cohort.game_players,
            method.to_json(),
            precision=LOSS_PRECISION,
            seed=self._seed,
            owners=self._players.owners,
            steps=self._steps(loss, by_class=False),
        ).evidence
        return replace(played, validation_rows=len(self._prepared.validation.targets))

    def _whole_owners(self) -> Evidence:
        """δ-Shapley of the owners by loss. A class-wise sample holds too few whole owners to tell
        one that does not help, so any that it lacks are trained now."""
        owners = self._players.owners
        count = int(owners.max()) + 1
        played = estimate(
            lambda coalitions: self._with_losses(coalitions[:, owners]).losses,
            count,
            max_trainings=max(256, 8 * count),
            seed=self._seed,
        ).evidence
        return self._table.resampled(
            played, self._table.find(played.coalitions[:, owners]).resampled_losses
        )

    def deliver(self, weights: Sequence[int]) -> Delivery:
        """The model trained on the owners whose weight is positive, if there are any."""
        paid = np.array(weights) > 0
        if not paid.any():
            return Delivery(None, None, [])
        prepared, members = self._prepared, paid[self._players.owners]
        model, validation = prepared.settings.model, prepared.validation
        encoding, parameters = prepared.encoding, self._game.parameters(members)
        if prepared.fits > 1:
            # The delivered model has seen the validation rows. Those of the folds have not.
            outputs = self._game.outputs(members)
        else:
            outputs = model.outputs(parameters, validation)
        both = choices = outputs, self._game.baseline()
        if model.variants and validation.classes and not validation.by_choice:
            # A user's estimator need not choose its likeliest class.
            choosing = self._game_on(replace(validation, by_choice=True), self._seed)
            choices = choosing.outputs(members), choosing.baseline()
        scores, warnings = score_model(prepared.settings, both, choices, validation, encoding)
        if encoding.schema.sparse and not model.sparse:
            warnings.append(
                f"The model `{model.name}` saw only whether a row has "
                f"{encoding.schema.sparse_named}, so nobody is valued for its content."
            )
        encoding = encoding if model.bins else replace(encoding, binning=None)
        trained = TrainedModel(model, encoding, parameters, prepared.projection)
        return Delivery(trained, scores, warnings)

    def _trained(self, batch: Scores) -> None:
        self._table.add(batch)
        if self._on_scores:
            self._on_scores(batch)
        self._report()

    def _report(self) -> None:
        if self._on_progress:
            done = min(self._reused + self._game.trainings, self.plan.trainings)
            self._on_progress(Progress(done, self.plan.trainings, self._precision))


def payout_intervals(result: Estimate, pot: int, payouts: list[int]) -> list[tuple[int, int]]:
    """The 95% interval of what each owner would get if the values were known, in minor units."""
    if not result.total_stderr.any():
        return [(payout, payout) for payout in payouts]
    return [
        (min(math.floor(low * pot), payout), max(math.ceil(high * pot), payout))
        for (low, high), payout in zip(result.share_interval().tolist(), payouts, strict=True)
    ]
