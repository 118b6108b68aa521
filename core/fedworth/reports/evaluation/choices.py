"""The methods and models of an evaluation, checked before anything is read or trained."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from fedworth.engine import Settings
from fedworth.engine.local.game import check_row_method
from fedworth.errors import InputError
from fedworth.learning import Model
from fedworth.learning.model import NUMBER_METRICS
from fedworth.parameters import choice, named


def settings_by_name(
    methods: object, common: Mapping[str, Any], regression: bool
) -> dict[str, Settings]:
    specs = [methods] if isinstance(methods, str | Mapping) else methods
    if not isinstance(specs, Sequence) or not specs:
        raise InputError("`methods` is a list of one method or more, such as ['delta', 'loo'].")
    found: dict[str, Settings] = {}
    for spec in specs:
        name = _name(spec)
        settings = Settings.from_json(
            {**common, "method": spec}, regression=regression, default_model="auto", local=True
        )
        check_row_method(settings)
        if any(settings.method == other.method for other in found.values()):
            raise InputError(f"The method `{name}` is given twice. Keep one.")
        found[name] = settings
    return found


def transfer_settings(spec: object, valued: Settings, regression: bool) -> Settings:
    """Ten rounds of `fedavg` among single rows are ten steps, after which a network has learnt
    next to nothing. So one that is given no strategy is trained by plain SGD."""
    if isinstance(spec, str):
        spec = {"name": spec}
    if isinstance(spec, Mapping) and not spec.keys() & {"module", "estimator"}:
        spec = {"name": "mlp", **spec}
        if spec["name"] in ("mlp", "cnn"):
            spec = {"strategy": "sequential", **spec}
    backbone = valued.backbone and valued.backbone.to_json()
    asked = {"model": spec, "backbone": backbone, "positive": valued.positive}
    try:
        return Settings.from_json(asked, regression=regression)
    except InputError as error:
        raise InputError(f"{error} That is of the model in `transfer`.") from error


def curve_metric(asked: object, models: Sequence[Model], regression: bool) -> str:
    """One that suits the label and every model that is retrained."""
    shared = [each for each in models[0].metrics if all(each in m.metrics for m in models)]
    default = "squared_error" if regression else "accuracy"
    return choice(
        "test metric", default if asked is None else asked, NUMBER_METRICS if regression else shared
    )


def _name(spec: object) -> str:
    """As the command line takes it: `delta`, or `delta:band=low,estimator=pairs`."""
    name, parameters = named("method", spec)
    pairs = ",".join(f"{key}={_written(given)}" for key, given in parameters.items())
    return f"{name}:{pairs}" if pairs else str(name)


def _written(given: object) -> str:
    return (
        given if isinstance(given, str) else json.dumps(given, separators=(",", ":"), default=str)
    )
