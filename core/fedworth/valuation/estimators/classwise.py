"""For a method that values by class: its exact values, and their normalisation."""

import numpy as np

from fedworth.valuation.arrays import Floats, Ints
from fedworth.valuation.estimators.moments import Moments
from fedworth.valuation.evidence import Evidence
from fedworth.valuation.methods.weights import Semivalue


def within_class(cells: Ints) -> Semivalue:
    return Semivalue(np.full(len(cells), 1 / len(cells)))


def exact_classwise_values(evidence: Evidence) -> Floats:
    n = evidence.players.n
    values = np.zeros(n)
    for y, cells in evidence.players.by_class().items():
        members, shapley = evidence.coalitions[:, cells], within_class(cells)
        utilities = evidence.method.class_utility(evidence.utilities, y, members)
        populations = shapley.populations[members.sum(1)] * 2.0 ** (n - len(cells))
        values[cells] = shapley.combine(members, utilities / populations)
    return values


def normalised(moments: Moments, evidence: Evidence) -> tuple[Moments, list[int]]:
    """Scale each class to sum to the full model's score on it. Also gives the classes left
    unscaled, whose sum is not positive."""
    raw, of_all = moments.values, evidence.of_all()
    classes = evidence.players.by_class()

    def rounding(y: int) -> float:
        """A sum under this counts as zero."""
        members = evidence.coalitions[:, classes[y]]
        return 1e-12 * float(evidence.method.class_utility(evidence.utilities, y, members).max())

    scaled = {y: cells for y, cells in classes.items() if raw[cells].sum() > rounding(y)}
    factors = np.ones(len(raw))
    for y, cells in scaled.items():
        factors[cells] = of_all[y] / raw[cells].sum()

    def derivative(block: Floats) -> Floats:
        moved = block.copy()
        for cells in scaled.values():
            moved[:, cells] -= np.outer(block[:, cells].sum(1), raw[cells] / raw[cells].sum())
        return moved * factors

    return moments.mapped(raw * factors, derivative), [y for y in classes if y not in scaled]
