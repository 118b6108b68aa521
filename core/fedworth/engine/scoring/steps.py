"""Local rows under a convex model as `Steps`: one training scores each row joining or leaving."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vecdot

from fedworth.engine.preparation import Preparation
from fedworth.engine.scoring.bootstrap import RESAMPLES, resampled
from fedworth.engine.scoring.game import Fold, TrainingGame
from fedworth.errors import InputError
from fedworth.learning import METRICS, METRICS_BY_CLASS, Cohort, Data, chunks
from fedworth.learning.influence.hessians import MAX_SIDE, Hessian, fits_whole, hessian
from fedworth.learning.influence.objective import Objective
from fedworth.learning.influence.optimum import Optimum
from fedworth.learning.influence.rows import RowBlocks
from fedworth.learning.influence.span import MAX_SPANNED, RowSpan
from fedworth.learning.linear.model import LinearTrainer
from fedworth.valuation.arrays import Bools, Floats, Ints
from fedworth.valuation.estimators.steps import Changes

FEW_RESAMPLES = 16
"""Where each costs a pass over the rows, or memory is short."""
MAX_SCORED = 2**30
"""Stepped models times validation outputs, for one coalition."""
SINGLE_CONDITION = 1e5
"""Up to this condition number of a Hessian, products of rows are in single precision."""
LONG_REACH = 0.75
"""A step that moves its own row's logits further is too long to trust."""
MOST_MENDED = 64
"""Of a coalition's long steps, so many are replaced by retrainings."""
MENDING_TOLERANCE, RETRAINING_TOLERANCE = 1e-2, 1e-5
"""In parts of one row's gradient. The first will do for a row that pulls hard."""
MENDED_REACH = 0.1
"""Such a retraining is about as sure as a step of this length."""
_NUMBERS_AT_ONCE = 2**24
_SAMPLE_ROWS = 512


def row_steps(
    prepared: Preparation,
    cohort: Cohort,
    metric: str,
    by_class: bool,
    game: Callable[[], TrainingGame],
    on_trained: Callable[[int], object],
) -> "GameSteps":
    """`game` gives the game once it is made, and `on_trained` is told of trainings as they end.

    Raises:
        InputError: The players, the model or the metric allow no steps.
    """
    model, validation = prepared.settings.model, prepared.validation
    if cohort.local is None or len(cohort.local[1]) != cohort.game_players:
        raise InputError("The estimator `influence` needs each player to be one local row.")
    if prepared.settings.scorer:
        raise InputError("The estimator `influence` needs one of fedworth's metrics, by its name.")
    if (objective := model.objective(validation, cohort.total_rows)) is None:
        raise InputError(
            f"The estimator `influence` needs the model `logistic` or `ridge`, not `{model.name}`."
        )
    if validation.sparse is not None and int(cohort.rows.sum()) > MAX_SPANNED:
        raise InputError(
            f"With {prepared.encoding.schema.sparse_named}, the estimator `influence` takes up to "
            f"{MAX_SPANNED:,} rows. The methods `oob` and `knn` take more."
        )
    steps = GameSteps(prepared, cohort, objective, metric, by_class, game, on_trained)
    if not steps.smooth and steps.scored > MAX_SCORED:
        raise InputError(
            f"With the metric `{metric}`, the estimator `influence` would score each of "
            f"{cohort.game_players:,} rows' models on {len(validation.targets):,} validation rows. "
            "Use fewer of either, or the default method and metric."
        )
    return steps


@dataclass(frozen=True, eq=False)
class _Space:
    """The rows in the coordinates that steps are taken in."""

    rows: RowBlocks
    """The players' in their order, and then the base's."""
    validation: RowBlocks
    axes: Tensor | None

    def turned(self, model: Tensor) -> Tensor:
        return model if self.axes is None else model @ self.axes


class GameSteps:
    def __init__(
        self,
        prepared: Preparation,
        cohort: Cohort,
        objective: Objective,
        metric: str,
        by_class: bool,
        game: Callable[[], TrainingGame],
        on_trained: Callable[[int], object],
    ) -> None:
        assert cohort.local is not None
        self.objective, self.validation, self.on_trained = (
            objective,
            prepared.validation,
            on_trained,
        )
        self.metric = (METRICS_BY_CLASS if by_class else METRICS)[metric]
        self.smooth = metric == ("squared_error" if objective.quadratic else "log_loss")
        self.exact = objective.quadratic and objective.rows is not None
        self._cohort, self._game, self._base = cohort, game, prepared.base
        self._rows, self._owners = cohort.local
        self._fixed = len(prepared.base.targets) if prepared.base else 0
        self._span = None
        if self._rows.sparse is not None:
            span = RowSpan(Data.joined([self._rows, *filter(None, [self._base])]), self.validation)
            self._span, self._base = span, self._base and span.dense(self._base)
            self._rows, self.validation = span.dense(self._rows), span.dense(self.validation)

        rows, held = cohort.game_players, len(self.validation.targets)
        width = min(self._rows.features[0].numel() + 1, rows + self._fixed)
        self.scored = rows * held * objective.outputs
        whole = fits_whole(objective, width)
        roomy = self.smooth and whole and rows * RESAMPLES <= _NUMBERS_AT_ONCE
        self.resamples = RESAMPLES if roomy else FEW_RESAMPLES
        side, weights = objective.coupled * width, objective.outputs * width
        products = (3 * rows + held) * side * weights + side**3 if whole else 500 * rows * weights
        scoring = 0 if self.smooth else self.scored * (3e-8 + 5e-11 * width)
        self.seconds = prepared.fits * (3e-3 + 5e-11 * products + 5e-9 * rows * weights) + scoring
        # Without a whole Hessian, a retraining takes too many rounds.
        self.mends = whole and not objective.quadratic
        """Whether long steps are replaced by retrainings."""
        if self.mends:
            reach = float(self.leverage(np.array([rows // 2]))[0]) / objective.bend
            long = min(rows * reach**3, MOST_MENDED)
            each = rows * (5e-8 * objective.outputs + 5e-10 * weights)
            self.seconds += prepared.fits * (0.02 * min(long, 1) + long * each)

    def leverage(self, sizes: Ints) -> Floats:
        bends, members = self._bends, sizes + self._fixed
        # It is smooth in the size, so a few sizes stand for millions.
        grid = np.geomspace(1, members.max() + 1, 128)[:, None]
        penalty = self.objective.l2 * (self.objective.rows or grid)
        at_grid = (bends / ((grid - 1) * bends + penalty)).sum(1)
        return np.asarray(np.interp(members + 1, grid[:, 0], at_grid))

    @cached_property
    def _bends(self) -> Floats:
        """A row's curvature along each principal axis, at the untrained model."""
        rows = RowBlocks(self._rows, self.objective.outputs, None)
        sample = rows.take(rows.everyone()[:: len(rows) // _SAMPLE_ROWS + 1]).features
        spread = torch.linalg.svdvals(sample).square() / len(sample)
        return np.asarray(spread.cpu().numpy() * self.objective.bend)

    @cached_property
    def space(self) -> _Space:
        objective, data, validation = self.objective, self._rows, self.validation
        # Class-wise, an owner may have a row of each class, and its players go by class.
        places = self._owners * data.classes + data.targets if data.classes else self._owners
        if (places.diff() < 0).any():
            data = data.take(places.argsort())
        data = Data.joined([data, self._base]) if self._base else data
        condition = self._bends.max() * len(data.targets) / objective.l2
        single = condition < SINGLE_CONDITION * objective.divisor(len(data.targets))
        dtype = torch.float32 if single else torch.float64
        rows = RowBlocks(data, objective.outputs, objective.class_weights, dtype)
        weights = validation.class_weights() if validation.balanced else None
        held = RowBlocks(validation, objective.outputs, weights, dtype)
        short = min(len(rows), rows.width)
        if short > MAX_SIDE or (short == rows.width and fits_whole(objective, rows.width)):
            return _Space(rows, held, None)
        # Every step lies in the span of the rows, so nothing is lost.
        axes = rows.principal_axes()
        return _Space(rows.along(axes), held.along(axes), axes)

    @cached_property
    def weighings(self) -> Tensor:
        """`[1 + resamples, validation rows]`. The first weighs all alike."""
        others = resampled(self.validation).resamples
        assert others is not None
        return torch.cat([torch.ones_like(others[:1]), others[: self.resamples]])

    def trained(self, coalitions: Bools) -> Iterator["_Coalition"]:
        folds, players = self._game().folds, self._cohort.game_players
        most = min(folds[0].trainer.batch_size, _NUMBERS_AT_ONCE // players)
        for part in chunks(len(coalitions), most):
            members = torch.from_numpy(coalitions[part]).to(self._cohort.device)
            by_fold = [list(self._fits(fold, members)) for fold in folds]
            self.on_trained(len(members))
            # A coalition keeps its Hessians, so each is let go before the next.
            while by_fold[0]:
                yield _Coalition(self, [fits.pop(0) for fits in by_fold])

    def _fits(self, fold: Fold, members: Tensor) -> Iterator["_Fit"]:
        assert isinstance(fold.trainer, LinearTrainer)
        members = members if fold.trained is None else members & fold.trained
        models, space = fold.trainer.train(self._cohort.with_base(members)), self.space
        outputs = fold.trainer.outputs(models)
        models = self._span.models(models, fold.trainer) if self._span else models
        centre = torch.zeros_like(models[0])
        centre[:, -1] = self.objective.centre
        fixed = members.new_ones(self._fixed)
        for own, model, its_outputs in zip(members, models, outputs, strict=True):
            inside = torch.cat([own, fixed])
            turned = space.turned(model), space.turned(centre)
            optimum = Optimum(self.objective, space.rows, inside, *turned)
            yield _Fit(self, fold, optimum, its_outputs)


@dataclass(frozen=True, eq=False)
class _Fit:
    """A coalition's model for one fold."""

    steps: GameSteps
    fold: Fold
    optimum: Optimum
    outputs: Tensor
    """`[outputs, the fold's validation rows]`"""

    @cached_property
    def _held(self) -> RowBlocks:
        return self.steps.space.validation

    @cached_property
    def _features(self) -> Tensor:
        return self._held.take(self.fold.places).features

    def counted(self, rows: Tensor) -> Tensor | slice:
        """Which of these rows the fold trains on. The others change nothing."""
        trained = self.fold.trained
        return slice(None) if trained is None else trained[rows].nonzero()[:, 0]

    def moved(self, steps: Tensor) -> Tensor:
        """How far steps `[..., outputs, width]` move the outputs."""
        return (steps @ self._features.to(steps.dtype).T).double()

    def stepped(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The steps, and their reach."""
        taken = self.optimum.stepped(rows)
        steps = taken.steps
        if (shrinking := self.optimum.shrinking) is not None:
            steps = steps + self.optimum.signs(rows)[:, None, None] * shrinking
        return steps, taken.reach

    def expansion(self, weighings: Tensor) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """From rows to their steps' changes of the summed validation loss, to second order and
        under each weighing, `[weighings, rows]`, and to the steps' reach."""
        optimum, objective, held = self.optimum, self.steps.objective, self._held
        places, means = self.fold.places, objective.means(self.outputs).to(held.dtype)
        slopes = means.new_zeros(len(weighings), *optimum.model.shape)
        for part in held.parts(len(places), len(weighings) * objective.outputs):
            features, truth, weights = held.take(places[part])
            shares = weighings[:, None, places[part]].to(held.dtype) * weights
            slopes += (shares * (means[:, part] - truth)) @ features
        solved, curvature = optimum.hessian.solve(slopes), self._curvature()

        def changes(rows: Tensor) -> tuple[Tensor, Tensor]:
            steps, features, pulls = taken = optimum.stepped(rows)
            first = vecdot(solved @ features.T, pulls, dim=1)
            if (shrinking := optimum.shrinking) is not None:
                signs = optimum.signs(rows)
                first += (slopes * shrinking).sum((1, 2)).outer(signs)
                steps = steps + signs[:, None, None] * shrinking
            return first + curvature.quadratic(steps) / 2, taken.reach

        return changes

    def _curvature(self) -> Hessian:
        return hessian(self.steps.objective, self._held, self.fold.places, self.optimum.model, 0)


class _Coalition:
    def __init__(self, steps: GameSteps, fits: Sequence[_Fit]) -> None:
        self._steps, self._fits = steps, fits
        self._device = steps.validation.targets.device

    def step(self, players: Ints, resample: bool) -> Changes:
        steps, rows = self._steps, torch.from_numpy(players).to(self._device)
        weighings = steps.weighings if resample else steps.weighings[:1]
        found = (self._expanded if steps.smooth else self._scored)(rows, weighings)
        # A few rows, such as those of a rare level, can hold nearly all of the steps' error.
        long = np.flatnonzero(found.reach > LONG_REACH)
        if steps.mends and len(long):
            long = long[np.argsort(-found.reach[long], kind="stable")[:MOST_MENDED]]
            real = self._retrained(rows[long], weighings, MENDING_TOLERANCE)
            found.changes[:, long], found.reach[long] = real.changes, MENDED_REACH
        return found

    def _scored(self, rows: Tensor, weighings: Tensor) -> Changes:
        outputs, reach = self._outputs(), torch.zeros(len(rows), device=self._device)
        before, changes = self._score(outputs[None], weighings), []
        for part in self._parts(len(rows), outputs.numel()):
            moved = outputs.repeat(len(rows[part]), 1, 1)
            for fit in self._fits:
                counted = fit.counted(rows[part])
                if len(own := rows[part][counted]):
                    taken, lengths = fit.stepped(own)
                    reach[part][counted] = reach[part][counted].maximum(lengths.float())
                    self._add(moved, fit, counted, fit.moved(taken))
            changes.append(self._score(moved, weighings) - before)
        return Changes(*(t.cpu().numpy() for t in (before, torch.cat(changes, 1), reach)))

    def _expanded(self, rows: Tensor, weighings: Tensor) -> Changes:
        """The metric is the model's own loss, so no stepped model needs to be scored."""
        steps, space = self._steps, self._steps.space
        changes = torch.zeros(len(weighings), len(rows), dtype=space.rows.dtype, device=rows.device)
        reach = torch.zeros_like(changes[0])
        for fit in self._fits:
            expansion = fit.expansion(weighings)
            for part in self._parts(len(rows), len(weighings) * steps.objective.outputs):
                counted = fit.counted(rows[part])
                if len(own := rows[part][counted]):
                    found, lengths = expansion(own)
                    reach[part][counted] = reach[part][counted].maximum(lengths)
                    changes[:, part][:, counted] += found
        changes *= -(2 if steps.objective.quadratic else 1) / len(space.validation)
        return Changes(np.zeros((len(weighings), 1)), changes.cpu().numpy(), reach.cpu().numpy())

    def retrain(self, players: Ints, resample: bool) -> Changes:
        steps, rows = self._steps, torch.from_numpy(players).to(self._device)
        weighings = steps.weighings if resample else steps.weighings[:1]
        found = self._retrained(rows, weighings, RETRAINING_TOLERANCE)
        steps.on_trained(len(rows))
        return found

    def _retrained(self, rows: Tensor, weighings: Tensor, tolerance: float) -> Changes:
        outputs, changes = self._outputs(), []
        each = max(outputs.numel() * 4, 64 * self._fits[0].optimum.model.numel())
        for part in chunks(len(rows), _NUMBERS_AT_ONCE // each):
            moved = outputs.repeat(1 + len(rows[part]), 1, 1)
            for fit in self._fits:
                counted = fit.counted(rows[part])
                if len(own := rows[part][counted]):
                    moves = fit.moved(fit.optimum.retrained(own, tolerance))
                    self._add(moved, fit, slice(None), moves[:1])
                    self._add(moved[1:], fit, counted, moves[1:] - moves[:1])
            scores = self._score(moved, weighings)
            before = scores[:, :1]
            changes.append(scores[:, 1:] - before)
        found = before.cpu().numpy(), torch.cat(changes, 1).cpu().numpy()
        return Changes(*found, np.zeros(len(rows)))

    def _parts(self, count: int, numbers: int) -> Iterator[slice]:
        objective, rows = self._steps.objective, self._steps.space.rows
        coupled = objective.coupled if fits_whole(objective, rows.width) else 1
        return rows.parts(count, max(numbers, coupled * objective.outputs * rows.width))

    def _outputs(self) -> Tensor:
        """`[outputs, validation rows]`, each row's from its own fold's model."""
        order = torch.cat([fit.fold.places for fit in self._fits]).argsort()
        return torch.cat([fit.outputs for fit in self._fits], 1)[:, order]

    @staticmethod
    def _add(outputs: Tensor, fit: _Fit, models: Tensor | slice, moves: Tensor) -> None:
        if fit.fold.trained is None:
            outputs += moves
        else:
            chosen = torch.arange(len(outputs), device=outputs.device)[models]
            outputs.transpose(1, 2)[chosen[:, None], fit.fold.places] += moves.mT

    def _score(self, outputs: Tensor, weighings: Tensor) -> Tensor:
        return self._steps.metric(outputs, replace(self._steps.validation, resamples=weighings))
