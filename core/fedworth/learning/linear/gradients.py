"""Training by the losses and gradients that sites add up, so that the model is the pooled one."""

import itertools

import torch
from torch import Tensor

from fedworth.errors import TrainingError
from fedworth.learning.devices import batch_bytes
from fedworth.learning.faults import NotFiniteError
from fedworth.learning.linear.fault_attribution import attribute_faults
from fedworth.learning.linear.lbfgs import Loss, Solver, StallError
from fedworth.learning.linear.model import DEFAULT_L2, LinearTrainer
from fedworth.learning.linear.preconditioner import Preconditioner, SparsePreconditioner
from fedworth.learning.linear.sparse import HeldFeatures
from fedworth.learning.sites import Arrays, Cohort, Data, Fits

DEFAULT_TOLERANCE = 1e-6
MAX_ROUNDS = 1000
EASY_ROUNDS, HARD_ROUNDS = 20, 100
"""What a batch takes, about."""
MILD_CONDITION = 10
"""Up to this condition number, the features' axes save no rounds."""
MAX_AXES = 32
SUSPICIOUS = 5
"""Times the expected rounds. Nodes are then examined, long before the solver gives up."""
TAME_WEIGHT = 1e12
"""No true loss overflows at weights up to this."""
SPARSE_MEMORY = 5
"""Of the solver. With so many weights, a longer one costs more than the rounds that it saves."""


class GradientTrainer(LinearTrainer):
    def __init__(
        self,
        cohort: Cohort,
        validation: Data,
        average: str,
        *,
        outputs: int,
        bend: float,
        l2: float,
        tolerance: float | None = None,
        max_rounds: int = MAX_ROUNDS,
        easy: bool = False,
    ) -> None:
        """`bend` is the loss's second derivative at zero. `easy` says that single precision and a
        short memory reach the tolerance."""
        super().__init__(cohort, validation, average)
        self.held = None if validation.sparse is None else HeldFeatures(cohort, validation)
        self.bend, self.easy = bend, easy and not self.held
        self.dtype = torch.float32 if self.easy else torch.float64
        preconditioner = self._preconditioner(l2)
        self.shape = (outputs, preconditioner.width)
        self.centre: Tensor | None = None
        """What the penalty pulls to, if not 0. The solver's weights are counted from here."""
        self.common: Arrays = {}
        """What every request holds besides its models."""
        self.solver = Solver(
            preconditioner,
            l2=l2,
            # Weights are off by up to the gradient over l2, so a weak penalty needs a small one.
            tolerance=tolerance or DEFAULT_TOLERANCE * min(max(l2 / DEFAULT_L2, 1e-4), 1),
            max_rounds=max_rounds,
            memory=2 if self.easy else SPARSE_MEMORY if self.held else 20,
        )
        self._examined = False

        model_bytes = self.shape[0] * self.shape[1] * self.dtype.itemsize
        state_bytes = model_bytes * (2 * self.solver.memory + 6) + 8 * cohort.n_players
        if cohort.message_bytes is None:
            # Wide models outgrow any cache, and then gain from sharing each pass over the rows.
            room = max(batch_bytes(cohort.device), min(64 * state_bytes, 2**28))
            self.batch_size = max(1, room // state_bytes)
        else:
            self.batch_size = max(1, min(cohort.message_bytes // model_bytes, 2**28 // state_bytes))

    def train(self, members: Tensor) -> Tensor:
        return self._models(self._minimise(members))

    def outputs(self, models: Tensor) -> Tensor:
        return self.held.validation.outputs(models) if self.held else super().outputs(models)

    def _in_full(self, model: Tensor) -> Tensor:
        return self.held.in_full(model) if self.held else model

    def _models(self, weights: Tensor) -> Tensor:
        """From the solver's weights."""
        scaled = weights * self.held.scales if self.held else weights
        return scaled if self.centre is None else scaled + self.centre

    def _minimise(self, members: Tensor) -> Tensor:
        loss, curvature = self._problems(members)
        try:
            watched = self._watched(loss) if self.cohort.remote else loss
            return self.solver.minimise(watched, curvature, self.shape[0], self.strengths).double()
        except StallError:
            self._attribute_faults()
            raise

    def _scales(self, members: Tensor) -> tuple[Tensor, Tensor]:
        """What each coalition's summed loss is multiplied by, and a guess of its curvature then."""
        rows = (members.double() @ (self.cohort.weights * self.cohort.rows)).to(self.dtype)
        scale = 1 / self.divisors(rows)
        return scale, rows * scale * self.bend

    def _problems(self, members: Tensor) -> tuple[Loss, Tensor]:
        scale, curvature = self._scales(members)

        def loss(live: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
            sums, factor = self._sums(members[live], weights), scale[live]
            gradients = sums["gradients"].mul_(self.held.scales) if self.held else sums["gradients"]
            return sums["losses"].mul_(factor), gradients.mul_(factor[:, None, None])

        return loss, curvature

    def _sums(self, members: Tensor, weights: Tensor, fits: Fits | None = None) -> Arrays:
        """One round."""
        shapes, models = {"losses": (), "gradients": self.shape}, self._models(weights)
        columns = self.held.columns if self.held else None
        return self.cohort.total("gradient", members, models, shapes, fits, columns, **self.common)

    def _watched(self, loss: Loss) -> Loss:
        rounds = itertools.count()
        suspicious = SUSPICIOUS * (EASY_ROUNDS if self.easy else HARD_ROUNDS)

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
            attribute_faults(self.cohort, self.solver, self._problems, self.shape[0], self.easy)
            self.strengths = strengths

    def _preconditioner(self, l2: float) -> Preconditioner:
        if self.easy:
            negligible = MILD_CONDITION * l2 / self.bend
            return Preconditioner.principal(self.validation, MAX_AXES, self.dtype, negligible)
        dense = Preconditioner.complete(self.validation)
        if not self.held:
            return dense
        count = len(self.held.held)
        # The rows span no more directions than their number.
        spread = self.held.squared_length / max(min(count, self.cohort.total_rows), 1)
        return SparsePreconditioner(dense.axes, dense.spread, dense.rest, count, spread)
