"""Logistic regression. Sites add up losses and gradients, so the model is the pooled one."""

import math
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from fedworth.errors import InputError
from fedworth.learning.faults import SLACK, Fault
from fedworth.learning.influence.objective import Objective
from fedworth.learning.linear.gradients import (
    DEFAULT_TOLERANCE,
    EASY_ROUNDS,
    HARD_ROUNDS,
    MAX_ROUNDS,
    GradientTrainer,
)
from fedworth.learning.linear.logistic_site import LogisticSite, census
from fedworth.learning.linear.model import AVERAGES, DEFAULT_L2, LinearModel
from fedworth.learning.linear.sparse import SparseSite, log_loss, sparse_tasks
from fedworth.learning.model import CLASS_METRICS
from fedworth.learning.sites import Arrays, Cohort, Data, Fits, Site
from fedworth.learning.tasks import COALITIONS, Shape, Task
from fedworth.parameters import choice, flag, number, whole
from fedworth.tables.schema import SparseShape

if TYPE_CHECKING:
    from fedworth.learning.linear.fused.solver import FusedSolver

MAX_COUNTED = 2**24
"""Single precision counts exactly up to here."""
FUSED_PLAYERS = 8
"""Fewer have too few coalitions to repay loading the fused kernel."""
FUSED_BYTES = 2**24
"""Of the rows. Beyond the cache, it is better that a batch's coalitions share each pass."""
_MISCOUNTED = Fault("bad-reply", "Its rows are not as many as it signed up with.")


@dataclass(frozen=True)
class Logistic(LinearModel):
    """Minimises (log loss summed over the coalition's rows) / N + l2 / 2 · ‖W‖²."""

    name: ClassVar[str] = "logistic"
    metrics: ClassVar[tuple[str, ...]] = CLASS_METRICS

    l2: float | None = None
    """0.1 unless `C` is given."""
    C: float | None = None
    """scikit-learn's way to state the penalty: l2 = 1 / (C · N)."""
    average: str = "all"
    """N counts the rows of `all` participants, or those of the `coalition`."""
    standardise: bool = True
    tolerance: float | None = None
    """On the largest gradient entry: 1e-6, or less in proportion to a penalty under 0.1."""
    max_rounds: int = MAX_ROUNDS
    prior: bool | None = None
    """Whether the penalty pulls the intercept to the validation set's class shares, not to 0."""
    class_weight: str | None = None

    def __post_init__(self) -> None:
        choice("average", self.average, AVERAGES)
        flag("standardise", self.standardise)
        flag("prior", self.prior is not None and self.prior)
        if self.tolerance is not None:
            number("tolerance", self.tolerance, below=1)
        whole("max_rounds", self.max_rounds, most=100_000)
        if self.C is None:
            object.__setattr__(self, "l2", number("l2", DEFAULT_L2 if self.l2 is None else self.l2))
        elif self.l2 is not None or self.average != "all":
            raise InputError("`C` weighs the summed loss, so it excludes `l2` and `average`.")
        else:
            number("C", self.C)

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        if classes < 2:
            raise InputError(
                "The model `logistic` needs a label with classes. For a number, choose `ridge`."
            )

    def expected_rounds(self, sites: int, batches: int) -> int:
        return batches * (EASY_ROUNDS if self.well_conditioned else HARD_ROUNDS)

    def tasks(self, shape: tuple[int, ...], classes: int, players: int) -> dict[str, Task]:
        outputs, width = 1 if classes == 2 else classes, math.prod(shape)
        weights = (COALITIONS, outputs, width + 1)
        by_class: dict[str, Shape] = {"class_weights": (classes,)} if self.class_weight else {}
        counted = {"census": Task({}, {"counts": (players, classes)}, "the rows of each class")}
        if isinstance(shape, SparseShape):
            return counted | sparse_tasks(width, outputs, players, **by_class)
        return counted | {
            "gradient": Task(
                {"members": (COALITIONS, players), "models": weights} | by_class,
                {"losses": (COALITIONS,), "gradients": weights},
                "each model's loss and gradient, summed over the rows",
            ),
        }

    def convexity(self, total_rows: int) -> float | None:
        return self.penalty(total_rows) if self.standardise and not self.class_weight else None

    def objective(self, validation: Data, total_rows: int) -> Objective:
        return Objective(
            quadratic=False,
            l2=self.penalty(total_rows),
            rows=total_rows if self.average == "all" else None,
            centre=validation.prior() * bool(self.prior),
            class_weights=validation.class_weights() if self.class_weight else None,
        )

    @property
    def plans_by_cost(self) -> bool:
        return bool(self.prior)

    def seconds(self, validation: Data, rows: float) -> float | None:
        # The first release's models keep their default number of trainings.
        if not self.plans_by_cost or validation.sparse is not None:
            return super().seconds(validation, rows)
        weights = self.size(validation.features.shape[1:], validation.classes)
        per_round = rows * (2e-10 * weights + 2e-8 * validation.classes) + 1e-7 * weights
        return 0.5 * self.expected_rounds(1, 1) * per_round

    def penalty(self, total_rows: int) -> float:
        return self.l2 or 1 / ((self.C or 1) * total_rows)

    @property
    def well_conditioned(self) -> bool:
        """Whether single precision and a short memory reach the tolerance."""
        strong = self.l2 is not None and self.l2 >= DEFAULT_L2
        plain = self.standardise and not self.prior and not self.class_weight
        return strong and plain and (self.tolerance or 1) >= DEFAULT_TOLERANCE

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32 if self.well_conditioned else torch.float64

    def site(self, data: Data, players: Tensor) -> Site:
        if data.sparse is not None:
            return SparseSite(data, players, log_loss)
        return LogisticSite(data, players, self.dtype)

    def trainer(self, cohort: Cohort, validation: Data, seed: int) -> "LogisticTrainer":
        return LogisticTrainer(self, cohort, validation)


class LogisticTrainer(GradientTrainer):
    def __init__(self, model: Logistic, cohort: Cohort, validation: Data) -> None:
        self.model, self.classes = model, validation.classes
        super().__init__(
            cohort,
            validation,
            model.average,
            outputs=1 if self.classes == 2 else self.classes,
            # At zero, a sigmoid's second derivative is 1/4, and a softmax's is 1 / classes.
            bend=1 / (4 if self.classes == 2 else self.classes),
            l2=model.penalty(cohort.total_rows),
            tolerance=model.tolerance,
            max_rounds=model.max_rounds,
            easy=model.well_conditioned,
        )
        self.intercepts = self.validation.new_zeros(self.shape[0])
        """Of the untrained model."""
        if model.prior:
            self.intercepts = validation.prior()
            self.centre = pad(self.intercepts[:, None], (self.shape[1] - 1, 0))
        if model.class_weight:
            self.common = {"class_weights": validation.class_weights()}
        self._fused: FusedSolver | None = None
        self._pooled: LogisticSite | None = None
        self.counts = self._pool() if cohort.poolable and not self.held else self._ask_census()
        """`[players, classes]`"""

    def _pool(self) -> Tensor:
        """Take all local rows as one site's, and count them."""
        cohort, dtype = self.cohort, self.model.dtype
        data, players = cohort.pooled()
        shares = cohort.weights[players]
        if self.common:
            shares *= self.common["class_weights"][data.targets]
        small = len(players) * self.shape[1] * dtype.itemsize <= FUSED_BYTES
        # The engine's benchmarks also run on machines that have little besides PyTorch.
        if players.is_cpu and small and cohort.n_players >= FUSED_PLAYERS and find_spec("numba"):
            # Imported here, so that nodes and the coordinator need not load Numba.
            from fedworth.learning.linear.fused.solver import CACHED, FusedSolver

            if CACHED:
                offsets = self.intercepts
                self._fused = FusedSolver(self.solver, data, players, shares, offsets, dtype)
        if not self._fused:
            self._pooled = LogisticSite(
                data, players, dtype, shares if (shares != 1).any() else None
            )
        cohort.rounds += 1
        return census(players, data.targets, cohort.n_players, self.classes).double()

    def _ask_census(self) -> Tensor:
        """This tells the coordinator nothing new: any gradient at zero holds the class counts."""
        cohort = self.cohort
        replies = cohort.per_site("census", {"counts": (self.classes,)})
        self._census = [reply["counts"].double() for reply in replies]
        counts = cohort.by_player(self._census)
        miscounted = (counts.sum(1) != cohort.rows) & (cohort.rows <= MAX_COUNTED)
        if (miscounted := miscounted | (counts < 0).any(1)).any():
            raise cohort.blame(miscounted.nonzero()[:, 0], _MISCOUNTED)
        return counts

    def train(self, members: Tensor) -> Tensor:
        weights = super().train(members)
        if self.model.prior or self.classes == 2:
            return weights
        return _tie_absent_classes(weights, members.double() @ self.counts == 0)

    def _minimise(self, members: Tensor) -> Tensor:
        if self._fused:
            weights, rounds = self._fused.minimise(members, *self._scales(members), self.strengths)
            self.cohort.rounds += rounds
            return weights
        return super()._minimise(members)

    def _sums(self, members: Tensor, weights: Tensor, fits: Fits | None = None) -> Arrays:
        if self._pooled:
            self.cohort.rounds += 1
            return self._pooled.gradient(members, self._models(weights), None)
        at_start = self.cohort.remote and not weights.any()
        return super()._sums(members, weights, self._fits_census if at_start else fits)

    def _fits_census(self, site: int, members: Tensor, reply: Arrays) -> bool:
        """At the start only intercepts count, so the loss and their slopes follow from it."""
        if max(self.cohort.holdings[site].rows) > MAX_COUNTED:
            return True
        counts = members.double() @ self._census[site] * self.common.get("class_weights", 1)
        log_shares = pad(self.intercepts, (self.classes - self.shape[0], 0)).log_softmax(0)
        losses, rows = -counts @ log_shares, counts.sum(1, keepdim=True)
        slopes = (rows * log_shares.exp() - counts)[:, -self.shape[0] :]
        return bool(
            ((reply["losses"] - losses).abs() <= SLACK * losses).all()
            and ((reply["gradients"][:, :, -1] - slopes).abs() <= SLACK * rows).all()
        )


def _tie_absent_classes(weights: Tensor, absent: Tensor) -> Tensor:
    """Classes that a coalition lacks have equal weights. Rounding must not break their ties."""
    lacking = absent.any(1).nonzero()[:, 0]
    own, absent = weights[lacking], absent[lacking, :, None]
    shared = (own * absent).sum(1, keepdim=True) / absent.sum(1, keepdim=True)
    weights[lacking] = torch.where(absent, shared, own)
    return weights
