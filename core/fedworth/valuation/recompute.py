"""From evidence to values. A run and its audit both come through here."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fedworth.parameters import of_type
from fedworth.valuation.arrays import Floats, Ints, length
from fedworth.valuation.estimators.classwise import exact_classwise_values, normalised
from fedworth.valuation.estimators.crossfit import layer_means
from fedworth.valuation.estimators.influence import influence_moments, resampled_values, step_misses
from fedworth.valuation.estimators.marginals import (
    layer_moments,
    layers_of,
    marginal_moments,
    marginals_of,
    required_orders,
    required_samples,
)
from fedworth.valuation.estimators.mixture import mixture_moments
from fedworth.valuation.estimators.moments import Errors, Moments, stratum_deviations
from fedworth.valuation.estimators.stratified import exact_values, stratified_moments
from fedworth.valuation.evidence import Evidence, require
from fedworth.valuation.methods.method import INFLUENCE, ClosedForm, Method
from fedworth.valuation.methods.registry import METHODS
from fedworth.valuation.methods.weights import Semivalue, choose
from fedworth.valuation.result import Estimate

EXACT = "exact/1"
UNFINISHED = "unfinished/1"
"""Utilities saved on the way. A run can go on from them, but no values follow."""


def exact_populations(method: Method, n: int) -> Ints:
    """How many coalitions of each size, 0 to n, an exact value needs."""
    if method.by_class:
        return np.array([choose(n, size) if size else 0 for size in range(n + 1)])
    return Semivalue.of(method, n).populations


def _exact_moments(evidence: Evidence) -> Moments:
    method, n = evidence.method, evidence.players.n
    counts = np.bincount(evidence.coalitions.sum(1), minlength=n + 1)
    complete = (counts >= exact_populations(method, n)).all()
    require(complete, "lacks coalitions that an exact value needs")
    if method.by_class:
        return Moments(exact_classwise_values(evidence))
    return Moments(exact_values(evidence, Semivalue.of(method, n)))


_ESTIMATORS: dict[str, Callable[[Evidence], Moments]] = {
    EXACT: _exact_moments,
    "stratified/1": stratified_moments,
    "mixture/1": mixture_moments,
    "pairs/1": marginal_moments,
    "permutations/1": marginal_moments,
    "layers/1": layer_moments,
    "influence/1": influence_moments,
}
_WITHOUT_SURROGATE: dict[str, Callable[[Evidence], Moments]] = {
    "stratified/1": partial(stratified_moments, fit=layer_means),
    "mixture/1": partial(mixture_moments, fit=layer_means),
}


def recompute(evidence: Evidence) -> Estimate:
    """The values that follow from the evidence. Draws no random numbers and plays no game.

    Raises `VerificationError` if the evidence does not hold what its method needs.
    """
    of_type("evidence", evidence, Evidence, "a result's, or what `Evidence.from_bytes` gives")
    method, players = evidence.method, evidence.players
    require(evidence.estimator != UNFINISHED, "is of an unfinished run. Resume it to get values")
    moments = _moments(evidence)
    exact = evidence.estimator == EXACT
    resampled = None if evidence.resampled is None else partial(_resampled, evidence)
    if isinstance(method, ClosedForm):
        exact, resampled = method.exact, partial(_by_parts, evidence, method)
    warnings, miss = method.warnings(players.n), None
    if evidence.steps:
        resampled = partial(_of_steps, evidence, moments.values)
        miss = length(step_misses(evidence.steps)) / (length(moments.values) or 1)

    unscaled: list[int] = []
    if method.normalise:
        moments, unscaled = normalised(moments, evidence)
    if unscaled:
        warnings.append("Classes whose values do not sum to a positive number were left unscaled.")
    if method.truncation and not exact:
        warnings.append("Truncation biases the values, and the error bars do not include that.")
    shortfall = _shortfall(evidence)
    if shortfall:
        warnings.append(f"The guarantee does not hold: {shortfall}.")
    guaranteed = method.guarantee is not None and not shortfall

    player_values = moments.values
    if players.owners is not None:
        moments = moments.mapped(players.by_owner(moments.values), players.by_owner)
    return Estimate(
        moments.values,
        exact=exact,
        converged=exact or guaranteed,
        guaranteed=guaranteed,
        warnings=tuple(warnings),
        unscaled_classes=tuple(unscaled),
        player_values=player_values,
        evidence=evidence,
        _errors=Errors.of(moments),
        by_loss=_by_loss(evidence, len(moments.values)),
        _resampled=resampled,
        step_miss=miss,
    )


def with_resamples(result: Estimate, evidence: Evidence) -> Estimate:
    """A quick `recompute(evidence)`, where that only adds resamples and losses to `result`'s."""
    adds = evidence.resampled is not None and not evidence.steps
    return replace(
        result,
        evidence=evidence,
        by_loss=_by_loss(evidence, len(result.values)),
        _resampled=partial(_resampled, evidence) if adds else result._resampled,
    )


def _by_loss(evidence: Evidence, owners: int) -> Estimate | None:
    if evidence.by_loss is None:
        return None
    result = recompute(evidence.by_loss)
    require(len(result.values) == owners, "values other owners by loss")
    return result


def _resampled(evidence: Evidence) -> Floats:
    """`[resamples, owners]`: how far each resample of the validation set moves the values.

    A surrogate for each would take too long. Without one, sampling adds a little to the spread.
    """
    assert evidence.resampled is not None
    estimator = _WITHOUT_SURROGATE.get(evidence.estimator) or _ESTIMATORS[evidence.estimator]

    def values(utilities: Floats) -> Floats:
        # Rounding must not take a class's score below 0, where a root or logarithm would fail.
        other = replace(
            evidence, utilities=utilities.clip(0) if evidence.method.by_class else utilities
        )
        moments = estimator(other)
        moments = normalised(moments, other)[0] if evidence.method.normalise else moments
        return moments.values

    moved = np.array(
        [values(evidence.utilities + each) for each in evidence.resampled.swapaxes(0, 1)]
    )
    moved -= moved.mean(0)
    return moved if evidence.players.owners is None else evidence.players.by_owner(moved)


def _of_steps(evidence: Evidence, values: Floats) -> Floats:
    """The same under `influence`. Class-wise, each class's sum is held as it is."""
    assert evidence.steps is not None
    moments = Moments(values, partial(iter, [resampled_values(evidence.steps)]))
    if evidence.method.normalise:
        moments = normalised(moments, evidence)[0]
    assert moments.deviations is not None
    return evidence.players.by_owner(next(moments.deviations()))


def _by_parts(evidence: Evidence, method: ClosedForm) -> Floats:
    """What stands for resamples, where each part of the validation set gave values of its own."""
    players = evidence.players
    parts = method.repeats(evidence.drawn, players.n) if method.exact else None
    if parts is None:
        return players.by_owner(np.zeros((0, players.n)))
    return players.by_owner((parts - parts.mean(0)) / np.sqrt(len(parts)))


def _moments(evidence: Evidence) -> Moments:
    method, estimator = evidence.method, evidence.estimator
    closed = {kind.estimator_id for kind in METHODS.values() if issubclass(kind, ClosedForm)}
    require(estimator in {*_ESTIMATORS, *closed}, f"has the unknown estimator {estimator!r}")
    require(_suits(estimator, method), "has another method's estimator")
    require(bool(evidence.steps) == (method.estimator == INFLUENCE), "has or lacks steps wrongly")
    evidence.check()
    if isinstance(method, ClosedForm):
        require(evidence.resampled is None, "has resamples, though its method trains nothing")
        drawn, n = evidence.drawn, evidence.players.n
        repeats = None if method.exact else method.repeats(drawn, n)
        spread = None if repeats is None else lambda: iter([stratum_deviations(repeats)])
        return Moments(method.values(drawn, n), spread)
    return _ESTIMATORS[estimator](evidence)


def _suits(estimator: str, method: Method) -> bool:
    if isinstance(method, ClosedForm):
        return estimator == method.estimator_id
    mixed = method.by_class and method.estimator == "stratified"
    return estimator.split("/")[0] in ("exact", "mixture" if mixed else method.estimator)


def _shortfall(evidence: Evidence) -> str:
    """Why the method's guarantee does not hold; empty if it does, or if there is none."""
    guarantee, n = evidence.method.guarantee, evidence.players.n
    if guarantee is None:
        return ""
    required = required_samples(evidence.method, n)
    if evidence.estimator != EXACT:
        layers, owners = layers_of(evidence), evidence.players.owners
        taken = np.bincount(layers, minlength=n)
        if (taken < required).any():
            wanted = sum(required.tolist())
            return f"the run stopped at {taken.sum():,} of {wanted:,} marginals for each player"
        for k, seen in zip(layers.tolist(), np.abs(marginals_of(evidence)).max(1), strict=True):
            # A layer that was listed whole has no sampling error, whatever its marginals are.
            if taken[k] < choose(n - 1, k) and seen > (bound := guarantee.largest_marginal(k)):
                return (
                    f"a player that joined {k} others moved the utility by {seen:.3g}, "
                    f"but its constants allow at most {bound:.3g}"
                )
        if owners is not None and np.bincount(owners).max() > 1:
            return "it bounds the error of each of `player_values`, not of an owner's sum"
    if guarantee.orders < (orders := required_orders(guarantee, required)):
        return f"each utility must be the mean of {orders:,} orders, not of {guarantee.orders:,}"
    return ""
