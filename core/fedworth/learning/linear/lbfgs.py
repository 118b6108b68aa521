"""L-BFGS on a batch of regularised linear models, with one evaluation a round."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import vecdot, vector_norm

from fedworth.errors import TrainingError
from fedworth.learning.linear.preconditioner import Preconditioner

Loss = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From the problems' numbers `[batch]` and their weights `[batch, outputs, width]` to their
convex losses `[batch]` and the gradients of these, both without the penalty."""

_LONG_VECTOR = 512


class StallError(TrainingError):
    """`unsolved` holds the numbers of the problems that are left."""

    def __init__(self, message: str, unsolved: Tensor) -> None:
        super().__init__(message)
        self.unsolved = unsolved


@dataclass(frozen=True)
class Solver:
    """Minimises `loss + l2 / 2 · ‖weights‖²` until no gradient entry reaches `tolerance`."""

    preconditioner: Preconditioner
    l2: float
    tolerance: float
    max_rounds: int
    memory: int

    def minimise(
        self, loss: Loss, curvature: Tensor, outputs: int, divisors: Tensor | float = 1.0
    ) -> Tensor:
        """Solve a batch of problems from zero, and return `[batch, outputs, width]`.

        `curvature` `[batch]` guesses each loss's Hessian as a multiple of the features' second
        moments. A problem's path depends on no other problem, and a solved one leaves the batch.
        A loss that was divided by one of `divisors` has its tolerance divided too.
        """
        axes, width = self.preconditioner.axes, self.preconditioner.width
        solutions = axes.new_zeros(len(curvature), outputs, width)
        live = torch.arange(len(curvature), device=axes.device)
        unsolved, left = torch.ones_like(live, dtype=torch.bool), len(live)
        search, tolerances = (
            _Search(self, curvature, outputs),
            torch.full_like(curvature, self.tolerance) / divisors,
        )
        for _ in range(self.max_rounds):
            trial = search.propose()
            weights = trial.view(-1, outputs, width)
            value, gradient = loss(live, weights)
            gradient = gradient.add_(weights, alpha=self.l2)
            value = value.add_(_squares(trial), alpha=self.l2 / 2)

            solved = unsolved & (gradient.abs().amax((1, 2)) < tolerances[live])
            if len(found := solved.nonzero()[:, 0]):
                solutions[live[found]] = weights[found]
                unsolved &= ~solved
                left -= len(found)
            if left == 0:
                return solutions
            search.learn(trial, value, gradient.flatten(1))
            # Leaving copies the whole state, so solved problems wait for company.
            if left <= 0.75 * len(live):
                keep = unsolved.nonzero()[:, 0]
                live, unsolved = live[keep], unsolved[keep]
                search.keep(keep)
        raise self.stalled(live[unsolved], len(solutions))

    def stalled(self, unsolved: Tensor, problems: int) -> StallError:
        return StallError(
            f"Training did not converge in {self.max_rounds} rounds, for {len(unsolved)} of "
            f"{problems} coalitions. Standardise the data, strengthen the penalty, or "
            "raise `max_rounds`.",
            unsolved,
        )


def _dots(left: Tensor, right: Tensor) -> Tensor:
    # `vecdot` writes all the products out first, which doubles the time of long vectors.
    if left.shape[1] < _LONG_VECTOR:
        return torch.as_tensor(vecdot(left, right))
    return torch.bmm(left[:, None], right[:, None].mT)[:, 0, 0]


def _squares(vectors: Tensor) -> Tensor:
    return torch.as_tensor(vector_norm(vectors, dim=1)).square_()


class _Search:
    """The state of a batch. Vectors are `[batch, parameters]`.

    There is no line search, which would cost rounds. A trial that goes uphill is not taken,
    but it still teaches curvature, and the next step is shorter.
    """

    def __init__(self, solver: Solver, curvature: Tensor, outputs: int) -> None:
        self.l2, self.memory, self.preconditioner = solver.l2, solver.memory, solver.preconditioner
        self.curvature = curvature
        self.point = curvature.new_zeros(len(curvature), outputs * self.preconditioner.width)
        self.gradient = torch.zeros_like(self.point)
        self.value = torch.zeros_like(curvature)
        self.damping = torch.ones_like(curvature)
        self.history: list[tuple[Tensor, Tensor, Tensor]] = []
        """Oldest first: a step, the gradient's change over it, and one over their product."""
        self.started = False

    def propose(self) -> Tensor:
        if not self.started:
            return self.point
        direction = self.gradient.clone()
        weights = []
        for step, change, inverse in reversed(self.history):
            weights.append(_dots(step, direction).mul_(inverse))
            direction.addcmul_(change, weights[-1][:, None], value=-1)
        direction = self.preconditioner.solve(direction, self.curvature, self.l2)
        for step, change, inverse in self.history:
            weight = weights.pop().addcmul_(_dots(change, direction), inverse, value=-1)
            direction.addcmul_(step, weight[:, None])
        return torch.addcmul(self.point, direction, self.damping[:, None], value=-1, out=direction)

    def learn(self, trial: Tensor, value: Tensor, gradient: Tensor) -> None:
        if not self.started:
            self.started, self.value, self.gradient = True, value, gradient
            return
        step, change = trial - self.point, gradient - self.gradient
        bend, squares = _dots(step, change), _squares(step)
        least_bend = squares * self.l2
        # The penalty alone bends by `least_bend`. Much less than that is rounding noise.
        sound = (bend > least_bend / 2) & (bend > torch.finfo(bend.dtype).tiny)
        self.history.append((step, change, torch.where(sound, 1 / bend, 0)))
        del self.history[: -self.memory]
        seen = (bend - least_bend) / self.preconditioner.weigh(step, squares)
        self.curvature = torch.where(sound & (seen > 0) & seen.isfinite(), seen, self.curvature)

        # Near the minimum, values differ by less than their rounding, but slopes still tell.
        slope = _dots(step, self.gradient)
        rounding = 64 * torch.finfo(value.dtype).eps * self.value.abs()
        downhill = (value <= self.value + 1e-4 * slope - rounding) | (
            (value <= self.value + rounding) & (bend <= -2 * slope)
        )
        self.damping = torch.where(downhill, 1, self.damping / 2)
        back = (~downhill).nonzero()[:, 0]
        if len(back):
            trial[back], gradient[back] = self.point[back], self.gradient[back]
            value[back] = self.value[back]
        self.point, self.value, self.gradient = trial, value, gradient

    def keep(self, index: Tensor) -> None:
        def kept(tensor: Tensor) -> Tensor:
            return tensor.index_select(0, index)

        self.point, self.gradient, self.value = map(kept, (self.point, self.gradient, self.value))
        self.curvature, self.damping = kept(self.curvature), kept(self.damping)
        self.history = [(kept(a), kept(b), kept(c)) for a, b, c in self.history]
