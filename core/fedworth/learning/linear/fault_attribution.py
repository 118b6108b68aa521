"""Finding whose gradients are false, by training each player alone.

Alone, a player's trial points follow from its own replies only, so no one else can be the cause
of what it is blamed for. Slowness proves nothing, since the buyer chose the solver's limits.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.linalg import vecdot

from fedworth.learning.faults import Fault
from fedworth.learning.linear.lbfgs import Loss, Solver, StallError
from fedworth.learning.sites import Cohort

Problems = Callable[[Tensor], tuple[Loss, Tensor]]
"""From coalitions to their losses, and the guesses of these losses' curvature."""

MAX_ROUNDS = 500
EASY_TOLERANCE = 1e-5
ROUNDING = 1e-3
"""Relative. Far more than single precision loses in a sum over rows."""

_CONTRADICTS = Fault("false-gradients", "Its gradients contradict its own losses.")
_ENDLESS = Fault("false-gradients", "Trained alone, its gradients lead to no minimum.")


def attribute_faults(
    cohort: Cohort, solver: Solver, problems: Problems, outputs: int, easy: bool
) -> None:
    """Raise `SiteError` for those who are shown to answer falsely, if there are any.

    `easy` says that every true loss is solved in a small part of `MAX_ROUNDS`.
    """
    alone = torch.eye(cohort.n_players, dtype=torch.bool, device=cohort.device)
    loss, curvature = problems(alone)
    patient = replace(solver, max_rounds=MAX_ROUNDS, memory=20, tolerance=EASY_TOLERANCE)
    try:
        patient.minimise(_cross_examined(cohort, loss), curvature, outputs)
    except StallError as stall:
        if easy and len(stall.unsolved) < cohort.n_players:
            raise cohort.blame(stall.unsolved, _ENDLESS) from None


def _cross_examined(cohort: Cohort, loss: Loss) -> Loss:
    """`loss`, with each answer held against the first and the one before it."""
    witnessed: list[list[Tensor]] = []

    def examined(live: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        if (astray := ~weights.isfinite().flatten(1).all(1)).any():
            raise cohort.blame(live[astray], _ENDLESS)
        value, gradient = loss(live, weights)
        said = [part.double().clone() for part in (weights.flatten(1), value, gradient.flatten(1))]
        if not witnessed:
            witnessed.extend([part.clone() for part in said] for _ in range(2))
        at_zero = witnessed[0][1][live]
        for earlier in witnessed:
            sound = _convex([part[live] for part in earlier], said, at_zero)
            if not sound.all():
                raise cohort.blame(live[~sound], _CONTRADICTS)
        for kept, part in zip(witnessed[1], said, strict=True):
            kept[live] = part
        return value, gradient

    return examined


def _convex(before: list[Tensor], after: list[Tensor], scale: Tensor) -> Tensor:
    """Between two points, a convex loss rises by no less than its first slope, and by no more
    than its last. Each list holds points, values and gradients."""
    step, rise = after[0] - before[0], after[1] - before[1]
    sizes = before[1].abs() + after[1].abs() + vecdot(before[2].abs() + after[2].abs(), step.abs())
    slack = ROUNDING * (sizes + scale.abs())
    within = (vecdot(before[2], step) <= rise + slack) & (rise <= vecdot(after[2], step) + slack)
    return torch.logical_and(within, slack.isfinite())
