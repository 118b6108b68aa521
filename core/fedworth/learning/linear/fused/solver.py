"""Between tensors and the kernel: the layout of its arrays, and its threads."""

import numpy as np
import torch
from torch import Tensor

from fedworth.learning.linear.fused.loss import BLOCK, Rows, Selection
from fedworth.learning.linear.fused.products import Floats
from fedworth.learning.linear.fused.search import Rules, State, minimise
from fedworth.learning.linear.fused.simd import BYTES
from fedworth.learning.linear.lbfgs import Solver
from fedworth.learning.sites import Data
from fedworth.learning.trees.threads import across_coalitions

CACHED = minimise.stats.cache_path is not None  # type: ignore[attr-defined]
"""With no folder to write to, every process would compile for longer than the kernel saves."""


class FusedSolver:
    def __init__(
        self,
        solver: Solver,
        data: Data,
        players: Tensor,
        shares: Tensor,
        offsets: Tensor,
        dtype: torch.dtype,
    ) -> None:
        """`players` and `shares` give each row's player, and what the row counts for. `offsets`
        `[outputs]` are added to the logits."""
        self.solver, self.dtype, self.lanes = solver, dtype, BYTES // dtype.itemsize
        columns, kept = solver.preconditioner.axes.shape
        self.shape, self.width = (len(offsets), columns), columns + -columns % self.lanes

        features = self._zeros(len(players), self.width)
        features[:, : columns - 1], features[:, columns - 1] = data.features.flatten(1).numpy(), 1
        targets, weights, logits = (
            each.to(dtype).contiguous().numpy() for each in (data.targets, shares, offsets)
        )
        self.rows = Rows(features, targets, weights, players.contiguous().numpy(), logits)

        rest, limits = solver.preconditioner.rest, torch.finfo(dtype)
        axes = self._zeros(kept + -kept % 4, self.width)
        axes[:kept, :columns] = solver.preconditioner.axes.T.numpy()
        spread = np.full(len(axes), rest)
        spread[:kept] = solver.preconditioner.spread.numpy()
        numbers = solver.l2, solver.max_rounds, limits.eps, limits.tiny
        self.rules = Rules(*numbers, axes, np.arange(len(axes)), spread, rest)

    def minimise(
        self, members: Tensor, scale: Tensor, curvature: Tensor, divisors: Tensor | float
    ) -> tuple[Tensor, int]:
        """As `Solver.minimise`, for summed losses times `scale`. Also returns the most rounds."""
        count, inside = len(members), members.contiguous().numpy()
        tolerances = torch.full_like(curvature, self.solver.tolerance) / divisors
        problems = torch.stack([scale, curvature, tolerances], dim=1).double().numpy()
        solutions, rounds = np.empty((count, *self.shape)), np.zeros(count, np.int64)

        def solve(first: int, end: int) -> None:
            own = (each[first:end] for each in (inside, problems, solutions, rounds))
            minimise(self.rows, self.rules, *self._room(), *own)

        across_coalitions(solve, np.arange(count + 1) * self.rows.features.size)
        if not rounds.all():
            raise self.solver.stalled(torch.from_numpy(np.flatnonzero(rounds == 0)), count)
        return torch.from_numpy(solutions), int(rounds.max())

    def _room(self) -> tuple[Selection, State]:
        outputs, memory, zeros = self.shape[0], self.solver.memory, self._zeros
        rows, size = len(self.rows.players) + self.lanes, outputs * self.width
        own = zeros(rows), zeros(rows), zeros(outputs, BLOCK), zeros(size)
        vectors = zeros(4, size), zeros(memory, size), zeros(memory, size)
        along = zeros(outputs, len(self.rules.axes))
        return (
            Selection(np.zeros(rows, np.int64), *own),
            State(*vectors, np.zeros(memory), np.zeros(memory), along),
        )

    def _zeros(self, *shape: int) -> Floats:
        """Unlike NumPy, PyTorch aligns memory so that no vector spans two lines of the cache."""
        return torch.zeros(shape, dtype=self.dtype).numpy()
