"""Measure what each owner's data adds to a model.

`__all__` is the public interface. Subpackages are the project's own and may change. Names are
imported on first use, so that neither valuing a game of your own nor predicting with trees or a
linear model loads PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fedworth.errors import FedworthError, InputError, NodeError, TrainingError, VerificationError

if TYPE_CHECKING:
    from fedworth.delivery import TrainedModel, load_model
    from fedworth.engine import Forecast, Progress, Valuation, value
    from fedworth.reports import Evaluation, Report, evaluate, report
    from fedworth.valuation import (
        Estimate,
        Evidence,
        HistoryDeviation,
        MaxTime,
        MaxTrainings,
        MaxUpdates,
        Plan,
        Precision,
        estimate,
        plan,
    )
    from fedworth.valuation.recompute import recompute

__version__ = "0.2.0"

__all__ = [
    "Estimate",
    "Evaluation",
    "Evidence",
    "FedworthError",
    "Forecast",
    "HistoryDeviation",
    "InputError",
    "MaxTime",
    "MaxTrainings",
    "MaxUpdates",
    "NodeError",
    "Plan",
    "Precision",
    "Progress",
    "Report",
    "TrainedModel",
    "TrainingError",
    "Valuation",
    "VerificationError",
    "estimate",
    "evaluate",
    "load_model",
    "plan",
    "recompute",
    "report",
    "value",
]


def __getattr__(name: str) -> object:
    if name in __all__:
        for package in ("valuation", "delivery", "engine", "reports"):
            module = import_module(f"{__name__}.{package}")
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
