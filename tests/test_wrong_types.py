"""Every public function, with each argument in turn of a type that it does not take."""

import inspect
from functools import cache

import numpy as np
import pandas as pd
import pytest

import fedworth
from fedworth import InputError

ROWS = pd.DataFrame(
    {"x": np.sin(np.arange(40)) + np.arange(40) % 2, "y": np.arange(40) % 2, "o": [*"aabb"] * 10}
)
LOCAL = {"data": ROWS, "label": "y", "owner": "o", "model": "ridge"}
WRONG = {
    "an object": object(),
    "an array": np.array([0.5, 1.5, 2.5]),
    "a series": pd.Series([0.5, 1.5, 2.5]),
    "a list": [object(), object(), object()],
    "a complex number": 1j,
}


@cache
def valuation():
    return fedworth.value(**LOCAL)


@cache
def evaluation():
    return fedworth.evaluate(**LOCAL, methods="loo", transfer=None, runs=1, flip=0)


def game(coalitions):
    return coalitions.sum(1)


CALLS = {
    "value": lambda: (fedworth.value, LOCAL),
    "evaluate": lambda: (fedworth.evaluate, LOCAL | {"runs": 1, "methods": "loo"}),
    "estimate": lambda: (fedworth.estimate, {"game": game, "n_players": 4}),
    "plan": lambda: (fedworth.plan, {"n_players": 4}),
    "recompute": lambda: (fedworth.recompute, {}),
    "report": lambda: (fedworth.report, {}),
    "load_model": lambda: (fedworth.load_model, {}),
    "Precision": lambda: (fedworth.Precision, {}),
    "HistoryDeviation": lambda: (fedworth.HistoryDeviation, {}),
    "MaxTime": lambda: (fedworth.MaxTime, {}),
    "MaxTrainings": lambda: (fedworth.MaxTrainings, {}),
    "MaxUpdates": lambda: (fedworth.MaxUpdates, {}),
    "Evidence.from_bytes": lambda: (fedworth.Evidence.from_bytes, {}),
    "Estimate.interval": lambda: (valuation().estimate.interval, {}),
    "Estimate.share_interval": lambda: (valuation().estimate.share_interval, {}),
    "TrainedModel.predict": lambda: (valuation().model.predict, {"rows": ROWS}),
    "TrainedModel.predict_proba": lambda: (valuation().model.predict_proba, {"rows": ROWS}),
    "Evaluation.save_plots": lambda: (evaluation().save_plots, {}),
}
SPOKEN = {
    "target": "precision",
    "most": "max_",
    "stop": "stopping rule",
    "methods": "method",
}
"""What a message may call an argument instead."""


def test_every_public_function_is_tried():
    functions = {name for name in fedworth.__all__ if inspect.isfunction(getattr(fedworth, name))}
    assert functions <= CALLS.keys()


@pytest.mark.parametrize("call", CALLS)
def test_an_argument_of_the_wrong_type_is_named(call):
    function, usual = CALLS[call]()
    parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
    names += ["header", "encoding", "sheet"] * call.startswith("TrainedModel")
    unnamed = []
    for name in names:
        for kind, wrong in WRONG.items():
            try:
                function(**usual | {name: wrong})
                outcome = "accepted"
            except InputError as error:
                outcome = str(error)
                if any(
                    w in outcome for w in (name, name.replace("_", " "), SPOKEN.get(name, name))
                ):
                    continue
            except Exception as error:
                outcome = repr(error)
            unnamed.append(f"{name} as {kind}: {outcome[:110]}")
    assert not unnamed, "\n".join(unnamed)
