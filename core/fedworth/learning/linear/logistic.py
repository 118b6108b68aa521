"""Logistic regression. Sites add up losses and gradients, so the model is the pooled one."""

import itertools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from fedworth.errors import InputError, TrainingError
from fedworth.learning.devices import batch_bytes
from fedworth.learning.faults import SLACK, Fault, NotFiniteError
from fedworth.learning.influence.objective import Objective
from fedworth.learning.linear.fault_attribution import attribute_faults
from fedworth.learning.linear.lbfgs import Loss, Solver, StallError
from fedworth.learning.linear.logistic_site import LogisticSite, census
from fedworth.learning.linear.model import (
    AVERAGES,
    DEFAULT_L2,
    LinearModel,
    LinearTrainer,
)
from fedworth.learning.linear.preconditioner import Preconditioner
from fedworth.learning.model import CLASS_METRICS
from fedworth.learning.sites import Arrays, Cohort, Data
from fedworth.learning.tasks import COALITIONS, Shape, Task
from fedworth.parameters import choice, flag, number, whole

if TYPE_CHECKING:
    from fedworth.learning.linear.fused.solver import FusedSolver

DEFAULT_TOLERANCE = 1e-6
MILD_CONDITION = 10
"""Up to this condition number, the features' axes save no rounds."""
MAX_AXES = 32
SUSPICIOUS = 5
"""Times the expected rounds. Nodes are then examined, long before the solver gives up."""
TAME_WEIGHT = 1e12
"""No true loss overflows at weights up to this."""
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
    max_rounds: int = 1000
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
        return batches * (20 if self.well_conditioned else 100)

    def tasks(self, shape: tuple[int, ...], classes: int, players: int) -> dict[str, Task]:
        weights = (COALITIONS, 1 if classes == 2 else classes, math.prod(shape) + 1)
        by_class: dict[str, Shape] = {"class_weights": (classes,)} if self.class_weight else {}
        return {
            "census": Task({}, {"counts": (players, classes)}, "the rows of each class"),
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
        if not self.plans_by_cost:
            return None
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

    def site(self, data: Data, players: Tensor) -> LogisticSite:
        return LogisticSite(data, players, self.dtype)

    def trainer(self, cohort: Cohort, validation: Data, seed: int) -> "LogisticTrainer":
        return LogisticTrainer(self, cohort, validation)


class LogisticTrainer(LinearTrainer):
    def __init__(self, model: Logistic, cohort: Cohort, validation: Data) -> None:
        super().__init__(cohort, validation, model.average)
        self.model, self.classes = model, validation.classes
        # At zero, a sigmoid's second derivative is 1/4, and a softmax's is 1 / classes.
        self.bend = 1 / (4 if self.classes == 2 else self.classes)
        self.shape = (1 if self.classes == 2 else self.classes, self.validation.shape[1])
        self.centre = self.validation.new_zeros(self.shape)
        """What the penalty pulls to. The solver's weights are counted from here."""
        if model.prior:
            self.centre[:, -1] = validation.prior()
        self.common = {"class_weights": validation.class_weights()} if model.class_weight else {}
        l2 = model.penalty(cohort.total_rows)
        # Weights are off by up to the gradient over l2, so a weak penalty needs a small gradient.
        tolerance = DEFAULT_TOLERANCE * min(max(l2 / DEFAULT_L2, 1e-4), 1)
        self.solver = Solver(
            self._preconditioner(l2),
            l2=l2,
            tolerance=model.tolerance or tolerance,
            max_rounds=model.max_rounds,
            memory=2 if model.well_conditioned else 20,
        )
        self._fused: FusedSolver | None = None
        self._pooled: LogisticSite | None = None
        self.counts = self._pool() if cohort.poolable else self._ask_census()
        """`[players, classes]`"""
        self._examined = False

        model_bytes = self.shape[0] * self.shape[1] * model.dtype.itemsize
        state_bytes = model_bytes * (2 * self.solver.memory + 6) + 8 * cohort.n_players
        if cohort.message_bytes is None:
            # Wide models outgrow any cache, and then gain from sharing each pass over the rows.
            room = max(batch_bytes(cohort.device), min(64 * state_bytes, 2**28))
            self.batch_size = max(1, room // state_bytes)
        else:
            self.batch_size = max(1, min(cohort.message_bytes // model_bytes, 2**28 // state_bytes))

    def _pool(self) -> Tensor:
        """Take all local rows as one site's, and count them."""
        cohort, dtype = self.cohort, self.model.dtype
        data, players = cohort.pooled()
        shares = cohort.weights[players]
        if self.common:
            shares *= self.common["class_weights"][data.targets]
        small = len(players) * self.shape[1] * dtype.itemsize <= FUSED_BYTES
        if players.is_cpu and small and cohort.n_players >= FUSED_PLAYERS:
            # Imported here, so that nodes and the coordinator need not load Numba.
            from fedworth.learning.linear.fused.solver import CACHED, FusedSolver

            if CACHED:
                offsets = self.centre[:, -1]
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
        weights = self._minimise(members)
        if self.model.prior:
            return weights + self.centre
        if self.classes == 2:
            return weights
        return _tie_absent_classes(weights, members.double() @ self.counts == 0)

    def _minimise(self, members: Tensor) -> Tensor:
        if self._fused:
            weights, rounds = self._fused.minimise(members, *self._scales(members), self.strengths)
            self.cohort.rounds += rounds
            return weights
        loss, curvature = self._problems(members)
        try:
            watched = self._watched(loss) if self.cohort.remote else loss
            return self.solver.minimise(watched, curvature, self.shape[0], self.strengths).double()
        except StallError:
            self._attribute_faults()
            raise

    def _scales(self, members: Tensor) -> tuple[Tensor, Tensor]:
        """What each coalition's summed loss is multiplied by, and a guess of its curvature then."""
        rows = (members.double() @ (self.cohort.weights * self.cohort.rows)).to(self.model.dtype)
        scale = 1 / self.divisors(rows)
        return scale, rows * scale * self.bend

    def _problems(self, members: Tensor) -> tuple[Loss, Tensor]:
        scale, curvature = self._scales(members)

        def loss(live: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
            sums, factor = self._sums(members[live], weights), scale[live]
            return sums["losses"].mul_(factor), sums["gradients"].mul_(factor[:, None, None])

        return loss, curvature

    def _sums(self, members: Tensor, weights: Tensor) -> Arrays:
        """One round."""
        models = weights + self.centre if self.model.prior else weights
        if self._pooled:
            self.cohort.rounds += 1
            return self._pooled.gradient(members, models, None)
        shapes = {"losses": (), "gradients": self.shape}
        fits = self._fits_census if self.cohort.remote and not weights.any() else None
        return self.cohort.total("gradient", members, models, shapes, fits, **self.common)

    def _fits_census(self, site: int, members: Tensor, reply: Arrays) -> bool:
        """At the start only intercepts count, so the loss and their slopes follow from it."""
        if max(self.cohort.holdings[site].rows) > MAX_COUNTED:
            return True
        counts = members.double() @ self._census[site] * self.common.get("class_weights", 1)
        log_shares = pad(self.centre[:, -1], (self.classes - self.shape[0], 0)).log_softmax(0)
        losses, rows = -counts @ log_shares, counts.sum(1, keepdim=True)
        slopes = (rows * log_shares.exp() - counts)[:, -self.shape[0] :]
        return bool(
            ((reply["losses"] - losses).abs() <= SLACK * losses).all()
            and ((reply["gradients"][:, :, -1] - slopes).abs() <= SLACK * rows).all()
        )

    def _watched(self, loss: Loss) -> Loss:
        rounds, suspicious = itertools.count(), SUSPICIOUS * self.model.expected_rounds(1, 1)

        def watched(live: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
            if next(rounds) == suspicious and not self._examined:
                self._attribute_faults()
            try:
                return loss(live, weights)
            except NotFiniteError:
                if (weights.abs() <= TAME_WEIGHT).all():
                    raise
            # One node's false gradient can lead to weights at which the honest ones overflow.
            self._attribute_faults()
            raise TrainingError(
                "Training diverged, and no node is shown to be the cause. Standardise the data, "
                "or strengthen the penalty."
            )

        return watched

    def _attribute_faults(self) -> None:
        if self.cohort.remote:
            self._examined, strengths, self.strengths = True, self.strengths, 1.0
            attribute_faults(
                self.cohort, self.solver, self._problems, self.shape[0], self.model.well_conditioned
            )
            self.strengths = strengths

    def _preconditioner(self, l2: float) -> Preconditioner:
        if not self.model.well_conditioned:
            return Preconditioner.complete(self.validation)
        negligible = MILD_CONDITION * l2 / self.bend
        return Preconditioner.principal(self.validation, MAX_AXES, self.model.dtype, negligible)


def _tie_absent_classes(weights: Tensor, absent: Tensor) -> Tensor:
    """Classes that a coalition lacks have equal weights. Rounding must not break their ties."""
    lacking = absent.any(1).nonzero()[:, 0]
    own, absent = weights[lacking], absent[lacking, :, None]
    shared = (own * absent).sum(1, keepdim=True) / absent.sum(1, keepdim=True)
    weights[lacking] = torch.where(absent, shared, own)
    return weights
