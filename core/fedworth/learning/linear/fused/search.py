"""The steps of `linear/lbfgs.py`, for one coalition after another, each inside the cache."""

from typing import NamedTuple

import numpy as np

from fedworth.learning.linear.fused.loss import Rows, Selection, evaluate, select
from fedworth.learning.linear.fused.products import Floats, Ints, accumulate, project
from fedworth.learning.linear.fused.simd import BYTES, below, full, load, maximum, store, total
from fedworth.learning.trees.compiling import compiled_from_folder, inner


class Rules(NamedTuple):
    """A `Solver` and its `Preconditioner`."""

    l2: float
    max_rounds: int
    eps: float
    tiny: float
    axes: Floats
    """`[kept, width]`"""
    every_axis: Ints
    """Their numbers. Like `spread`, it is filled up to a multiple of four, with no effect."""
    spread: Floats
    rest: float


class State(NamedTuple):
    """One thread's room. A vector is `[outputs · width]`."""

    vectors: Floats
    """Four: the point and its gradient, and the trial and its gradient."""
    steps: Floats
    """`[memory, outputs · width]`, a ring."""
    changes: Floats
    """Of the gradient, over each step."""
    inverses: Floats
    """`[memory]`: one over each step times its change."""
    amounts: Floats
    """`[memory]`"""
    along: Floats
    """`[outputs, axes]`"""


@compiled_from_folder
def minimise(
    rows: Rows,
    rules: Rules,
    own: Selection,
    state: State,
    members: Floats,
    problems: Floats,
    solutions: Floats,
    rounds: Ints,
) -> None:
    """`problems` holds each coalition's scale, curvature and tolerance. Writes `solutions`, and
    the `rounds` that each took, or 0 for one that is not solved."""
    for at in range(len(members)):
        count = select(rows, members[at], problems[at, 0], own)
        curvature, tolerance = problems[at, 1], problems[at, 2]
        rounds[at] = _solve(rows, rules, own, count, state, curvature, tolerance, solutions[at])


@inner
def _solve(
    rows: Rows,
    rules: Rules,
    own: Selection,
    count: int,
    state: State,
    curvature: float,
    tolerance: float,
    solution: Floats,
) -> int:
    point, gradient = state.vectors[0], state.vectors[1]
    trial, found = state.vectors[2], state.vectors[3]
    trial[:] = 0
    value, damping, l2 = 0.0, 1.0, rules.l2
    for learned in range(rules.max_rounds):
        reached = evaluate(rows, own, count, trial, found) + l2 / 2 * _dot(trial, trial)
        _combine(found, found, l2, trial)
        if _all_under(found, tolerance):
            width = rows.features.shape[1]
            for output in range(solution.shape[0]):
                for column in range(solution.shape[1]):
                    solution[output, column] = trial[output * width + column]
            return learned + 1

        downhill = True
        if learned:
            slot = (learned - 1) % len(state.steps)
            step, change = state.steps[slot], state.changes[slot]
            _combine(step, trial, -1.0, point)
            _combine(change, found, -1.0, gradient)
            bend, squares, slope = _dot(step, change), _dot(step, step), _dot(step, gradient)
            sound = bend > squares * l2 / 2 and bend > rules.tiny
            state.inverses[slot] = 1 / bend if sound else 0
            seen = (bend - squares * l2) / _weigh(rules, step, squares, state.along)
            if sound and 0 < seen < np.inf:
                curvature = seen
            rounding = 64 * rules.eps * abs(value)
            downhill = reached <= value + 1e-4 * slope - rounding or (
                reached <= value + rounding and bend <= -2 * slope
            )
        if downhill:
            point, gradient, trial, found, value = trial, found, point, gradient, reached
        damping = 1.0 if downhill else damping / 2
        _direct(rules, state, learned, curvature, gradient, trial)
        _combine(trial, point, -damping, trial)
    return 0


@inner
def _direct(
    rules: Rules, state: State, learned: int, curvature: float, gradient: Floats, direction: Floats
) -> None:
    """Writes the inverse Hessian's estimate times `gradient`."""
    memory = len(state.steps)
    oldest, lanes = max(learned - memory, 0), BYTES // gradient.itemsize
    so_far = gradient
    for age in range(learned - 1, oldest - 1, -1):
        slot = age % memory
        state.amounts[slot] = _dot(state.steps[slot], so_far) * state.inverses[slot]
        _combine(direction, so_far, -state.amounts[slot], state.changes[slot])
        so_far = direction

    across, along = 1 / (curvature * rules.rest + rules.l2), state.along
    project(so_far, rules.axes, rules.every_axis, along)
    for axis in range(len(rules.spread)):
        gain = 1 / (curvature * rules.spread[axis] + rules.l2) - across
        for output in range(len(along)):
            along[output, axis] *= gain
    for at in range(0, len(direction), lanes):
        store(direction, at, load(so_far, at) * across)
    accumulate(direction, rules.axes, rules.every_axis, along)

    for age in range(oldest, learned):
        slot = age % memory
        amount = state.amounts[slot] - _dot(state.changes[slot], direction) * state.inverses[slot]
        _combine(direction, direction, amount, state.steps[slot])


@inner
def _weigh(rules: Rules, step: Floats, squares: float, along: Floats) -> float:
    project(step, rules.axes, rules.every_axis, along)
    weighed = squares * rules.rest
    for output in range(len(along)):
        for axis in range(len(rules.spread)):
            weighed += along[output, axis] ** 2 * (rules.spread[axis] - rules.rest)
    return weighed


@inner
def _dot(left: Floats, right: Floats) -> float:
    lanes = BYTES // left.itemsize
    # Four sums, since each addition must wait for the one before it.
    a = b = c = d = full(left, 0)
    whole = len(left) - len(left) % (4 * lanes)
    for at in range(0, whole, 4 * lanes):
        a += load(left, at) * load(right, at)
        b += load(left, at + lanes) * load(right, at + lanes)
        c += load(left, at + 2 * lanes) * load(right, at + 2 * lanes)
        d += load(left, at + 3 * lanes) * load(right, at + 3 * lanes)
    for at in range(whole, len(left), lanes):
        a += load(left, at) * load(right, at)
    return total(a + b + (c + d))  # type: ignore[no-any-return]


@inner
def _combine(result: Floats, base: Floats, amount: float, other: Floats) -> None:
    for at in range(0, len(result), BYTES // result.itemsize):
        store(result, at, load(base, at) + load(other, at) * amount)


@inner
def _all_under(vector: Floats, limit: float) -> bool:
    """In size. What is not a number is under no limit."""
    lanes = BYTES // vector.itemsize
    for at in range(0, len(vector), lanes):
        entries = load(vector, at)
        if total(below(maximum(entries, 0 - entries), limit)) < lanes:
            return False
    return True
