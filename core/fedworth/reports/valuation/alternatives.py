"""What the other semivalues would have given, from the trainings at hand and no others."""

from dataclasses import replace
from typing import Any

import numpy as np

from fedworth.valuation import METHODS, Estimate, Evidence, Method, recompute
from fedworth.valuation.arrays import Bools
from fedworth.valuation.estimators.stratified import (
    MIN_PER_STRATUM,
    StratifiedSampler,
    deal_folds,
)
from fedworth.valuation.methods.weights import Semivalue
from fedworth.valuation.recompute import EXACT

ROUGHEST = 0.1
"""A sampled value of a worse precision would pay mostly by chance, and counts as unknown."""


def alternatives(evidence: Evidence) -> dict[Method, Estimate | None]:
    """Each other semivalue with its default parameters. None where the trainings do not tell."""
    defaults = [kind() for kind in METHODS.values() if kind.semivalue]
    others = [method for method in defaults if _defined(method) != _defined(evidence.method)]
    return {method: _estimate(evidence, method) for method in others}


def _defined(method: Method) -> dict[str, object]:
    """How a value is estimated does not make it another value."""
    return method.to_json() | {"estimator": None, "guarantee": None}


def _estimate(evidence: Evidence, method: Method) -> Estimate | None:
    # Class-wise trainings are of other players, and scored in another way.
    if evidence.players.classes is not None:
        return None
    n, sizes = evidence.players.n, evidence.coalitions.sum(1)
    semivalue = Semivalue.of(method, n)
    counts, needed = np.bincount(sizes, minlength=n + 1), semivalue.populations
    if (counts >= needed).all():
        return recompute(_for(evidence, slice(None), method=method, estimator=EXACT, draws={}))

    # Only this estimator's coalitions are a uniform sample of each size, whatever the weights.
    useful, sampler = needed[sizes] > 0, StratifiedSampler(semivalue, evidence.seed)
    if (
        evidence.estimator != sampler.id
        or (counts < np.minimum(needed, MIN_PER_STRATUM)).any()
        or useful.sum() < sampler.first_updates
    ):
        return None
    draws = {"folds": deal_folds(sizes[useful])}
    found = recompute(_for(evidence, useful, method=method, draws=draws))
    return found if found.precision <= ROUGHEST else None


def _for(evidence: Evidence, kept: Bools | slice, **changes: Any) -> Evidence:
    """The `kept` trainings, with their resamples and losses, from which a payout follows too."""
    return replace(
        evidence,
        coalitions=evidence.coalitions[kept],
        utilities=evidence.utilities[kept],
        resampled=None if evidence.resampled is None else evidence.resampled[kept],
        by_loss=evidence.by_loss and _for(evidence.by_loss, kept, **changes),
        **changes,
    )
