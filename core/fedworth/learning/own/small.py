"""Settings that suit all the rows, and on which a library would refuse a part of them.

Each rule changes a setting only where the fit or the prediction would otherwise fail, so a
coalition on which the estimator works as it is gets exactly that estimator.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

Changes = dict[str, Any]


@dataclass(frozen=True)
class Coalition:
    rows: int
    classes: NDArray[Any]
    """All that there are, in order. Empty in regression."""
    held: NDArray[np.bool_]
    """Which of them its rows have."""


def parts(estimator: Any) -> Iterator[Any]:
    """The estimator, and those within it."""
    yield estimator
    for each in estimator.get_params().values():
        if hasattr(each, "get_params") and not isinstance(each, type):
            yield each


def library_of(part: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(part).__mro__}


def clone_for(estimator: Any, coalition: Coalition) -> Any:
    # A frozen step is its own clone, and is the user's.
    copy, shared = clone(estimator), set(map(id, parts(estimator)))
    for part in parts(copy):
        for rule in () if id(part) in shared else _RULES:
            if changes := rule(part, coalition):
                part.set_params(**changes)
    return copy


def _no_more_than_rows(part: Any, coalition: Coalition) -> Changes:
    neighbours = isinstance(part, KNeighborsClassifier | KNeighborsRegressor)
    name = "n_neighbors" if neighbours else "n_components" if isinstance(part, PCA) else ""
    count = getattr(part, name, None)
    too_many = isinstance(count, int | np.integer) and count > coalition.rows
    return {name: coalition.rows} if too_many else {}


def _unseen_levels(part: Any, coalition: Coalition) -> Changes:
    if getattr(part, "handle_unknown", None) != "error":
        return {}
    if isinstance(part, OrdinalEncoder) and part.categories == "auto":
        return {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    return {"handle_unknown": "ignore"} if isinstance(part, OneHotEncoder) else {}


def _absent_classes(part: Any, coalition: Coalition) -> Changes:
    if coalition.held.all():
        return {}
    changes: Changes = {}
    if isinstance(weights := getattr(part, "class_weight", None), Mapping):
        absent = coalition.classes[~coalition.held].tolist()
        changes["class_weight"] = {y: weight for y, weight in weights.items() if y not in absent}
    for name in ("priors", "class_prior"):
        if (priors := np.asarray(getattr(part, name, None))).shape == coalition.held.shape:
            held = priors[coalition.held]
            changes[name] = held / held.sum()
    return changes


def _boosters_objective(part: Any, coalition: Coalition) -> Changes:
    """XGBoost and LightGBM count the classes themselves, unless they are told of many."""
    objective, library = getattr(part, "objective", None), library_of(part)
    of_many = isinstance(objective, str) and objective.startswith(("multi", "softmax", "ov"))
    if not of_many or coalition.held.all() or not library & {"xgboost", "lightgbm"}:
        return {}
    if (classes := int(coalition.held.sum())) > 2:
        return {"num_class": classes}
    return {"objective": "binary:logistic" if "xgboost" in library else "binary", "num_class": None}


_RULES: tuple[Callable[[Any, Coalition], Changes], ...] = (
    _no_more_than_rows,
    _unseen_levels,
    _absent_classes,
    _boosters_objective,
)
