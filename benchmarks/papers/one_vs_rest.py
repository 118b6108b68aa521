"""The δ-Shapley authors' model: liblinear's logistic regression, one class against the rest.

`logistic` has a softmax instead, and on unscaled columns with C = 10 it takes hundreds of rounds,
as a federated solver must. Here all rows are at hand, so Newton's method finds the same optimum as
liblinear for a whole batch. It works on a coefficient for each row, since coalitions are small.
"""

import numpy as np
import torch
from torch import Tensor
from torch.linalg import solve_triangular
from torch.nn.functional import logsigmoid, one_hot, softplus

from fedworth.learning import Data, chunks
from fedworth.learning.linear.model import with_intercept

C = 10
STEPS = torch.tensor([4, 2, 1, 1 / 2, 2**-2, 2**-4, 2**-7, 2**-11, 2**-16, 2**-22]).double()
"""The multiples of a Newton step that are tried."""
MAX_STEPS = 200


class OneVsRest:
    def __init__(self, data: Data) -> None:
        self.features = with_intercept(data.features, torch.float64)
        self.kernel = self.features @ self.features.T
        signs = 2.0 * one_hot(data.targets, data.classes).T.double() - 1
        self.signs = signs[1:] if data.classes == 2 else signs

    def fit(self, coalitions: np.ndarray, start: Tensor | None = None) -> Tensor:
        """`[coalitions, rows]` booleans to coefficients `[coalitions, outputs, rows]`."""
        members, outputs = torch.from_numpy(coalitions), len(self.signs)
        found = self.kernel.new_zeros(len(members), *self.signs.shape)
        found = found if start is None else start.clone()
        # A row that only the start holds stays in at no cost, and so fades out.
        used = members | found.any(1)
        by_size = used.sum(1).argsort()
        for part in chunks(len(members), max(1, 128 // outputs)):
            chosen = by_size[part]
            size = max(1, int(used[chosen].sum(1).max()))
            rows = (~used[chosen]).argsort(dim=1, stable=True)[:, :size]
            places = chosen[:, None, None], torch.arange(outputs)[:, None], rows[:, None]
            kernels = self.kernel[rows[:, :, None], rows[:, None]]
            found[places] = _newton(
                kernels.repeat_interleave(outputs, 0),
                self.signs[:, rows].transpose(0, 1).flatten(0, 1),
                C * members[chosen].gather(1, rows).double().repeat_interleave(outputs, 0),
                found[places].flatten(0, 1),
            ).unflatten(0, (-1, outputs))
        return found

    def outputs(self, coefficients: Tensor, features: Tensor) -> Tensor:
        """`[coalitions, outputs, rows]`, as the metrics take them."""
        margins = coefficients @ (self.features @ with_intercept(features, torch.float64).T)
        # scikit-learn scales the classes' sigmoids to sum to 1, which is a softmax of their logs.
        return margins if len(self.signs) == 1 else logsigmoid(margins)


def _newton(kernels: Tensor, signs: Tensor, costs: Tensor, start: Tensor) -> Tensor:
    """Minimises a·Ka / 2 + Σ costs · softplus(−signs · Ka). Vectors are `[problems, rows]`."""

    def times_kernel(vectors: Tensor) -> Tensor:
        return (vectors[:, None] @ kernels)[:, 0]

    solved, live, point = start.clone(), torch.arange(len(start)), start
    margins = times_kernel(point)
    for _ in range(MAX_STEPS):
        wrong = (-signs * margins).sigmoid()
        residual, root = costs * signs * wrong - point, (costs * wrong * (1 - wrong)).sqrt()
        system = (kernels * root[:, None]).mul_(root[:, :, None])
        system.diagonal(dim1=1, dim2=2).add_(1)
        right = (root * times_kernel(residual))[:, :, None]
        lower = torch.from_numpy(np.linalg.cholesky(system.numpy()))
        halfway = solve_triangular(lower, right, upper=False)
        step = residual - root * solve_triangular(lower.mT, halfway, upper=True)[:, :, 0]
        moves = times_kernel(step)

        trials = margins[:, None] + STEPS[:, None] * moves[:, None]
        penalties = STEPS * (step * margins).sum(1, True)
        penalties += STEPS.square() / 2 * (step * moves).sum(1, True)
        losses = (softplus(-signs[:, None] * trials, threshold=40) * costs[:, None]).sum(2)
        length = STEPS[(penalties + losses).argmin(1), None]
        point, margins = point + length * step, margins + length * moves

        solved[live] = point
        going = (residual * moves).sum(1) > 1e-6
        if not going.any():
            return solved
        if not going.all():
            state = live, kernels, signs, costs, point, margins
            live, kernels, signs, costs, point, margins = (each[going] for each in state)
    raise ArithmeticError(f"Newton's method did not converge in {MAX_STEPS} steps.")
