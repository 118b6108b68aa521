"""Methods by name. Whatever lists or looks up a method reads `METHODS` when it does so."""

from fedworth.parameters import choice, named
from fedworth.valuation.methods.banzhaf import Banzhaf
from fedworth.valuation.methods.beta import Beta
from fedworth.valuation.methods.classwise import Classwise
from fedworth.valuation.methods.delta import Delta
from fedworth.valuation.methods.knn import NearestNeighbours
from fedworth.valuation.methods.loo import LeaveOneOut
from fedworth.valuation.methods.method import Method
from fedworth.valuation.methods.oob import OutOfBag
from fedworth.valuation.methods.random import Random
from fedworth.valuation.methods.shapley import Shapley
from fedworth.valuation.methods.tmc import TruncatedMonteCarlo

METHODS: dict[str, type[Method]] = {
    kind.name: kind
    for kind in (
        *(Delta, Shapley, Classwise, Banzhaf, Beta, LeaveOneOut, TruncatedMonteCarlo, Random),
        *(NearestNeighbours, OutOfBag),
    )
}


def method_from_json(spec: object) -> Method:
    """From `"delta"`, or from `{"name": "delta", "band": "low"}`. Raises `InputError`."""
    name, given = named("method", spec)
    return METHODS[choice("method", name, METHODS)].from_parameters(given)


def pool_methods() -> dict[str, type[Method]]:
    """Those that can value rows which stay on their nodes."""
    return {name: kind for name, kind in METHODS.items() if not kind.local_only}
