"""Models by name and plain parameters, so that a node never runs code from the network."""

from collections.abc import Mapping
from pkgutil import resolve_name

from torch import nn

from fedworth.learning.model import Model
from fedworth.learning.networks.module import UserModule
from fedworth.models import MODELS
from fedworth.parameters import build, choice, named


def model_from_json(spec: object) -> Model:
    """From `"logistic"`, or from `{"name": "logistic", "l2": 0.01}`.

    In Python it also takes a module or an estimator, which no JSON can hold: bare, or with
    parameters as in `{"module": net, "rounds": 5}`.
    """
    if isinstance(spec, nn.Module):
        spec = {"module": spec}
    elif hasattr(spec, "fit"):
        spec = {"estimator": spec}
    if isinstance(spec, Mapping) and "name" not in spec:
        if "module" in spec:
            return build(UserModule, "a module", spec)
        if "estimator" in spec:
            # scikit-learn takes a second to import, and no other model needs it.
            from fedworth.learning.estimator import UserEstimator

            return build(UserEstimator, "an estimator", spec)
    name, parameters = named("model", spec)
    name = choice("model", name, MODELS)
    kind: type[Model] = resolve_name(MODELS[name])
    return build(kind, f"the model `{name}`", parameters)
