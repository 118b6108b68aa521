"""Fitting a user's estimator on a coalition's rows, and reading its answers as outputs."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from fedworth.learning.own.small import Coalition, clone_for, library_of, parts

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

MIN_PROBABILITY = float(np.finfo(np.float64).eps)
"""scikit-learn's `log_loss` clips here too."""
_LEAD = 1e-6
"""By so much an estimator's own choice is put ahead of a class that it finds likelier."""


@dataclass(frozen=True, eq=False)
class Fitted:
    estimator: Any
    classes: int
    """Of the schema; 0 in regression."""
    labels: NDArray[Any]
    """Those that it was fitted on, in order."""
    numbers: Ints
    """The place of each among the schema's classes."""
    unit: tuple[float, float]
    margins: bool = False
    """Whether, of many classes and with no probabilities, its outputs are its margins."""

    def choices(self, cells: Any) -> NDArray[Any]:
        """Each row's class by its number, or its standardised prediction."""
        found = np.ravel(self.estimator.predict(cells))
        if not self.classes:
            return (found.astype(np.float64) - self.unit[0]) / self.unit[1]
        return self._numbers(found)

    def probabilities(self, cells: Any) -> Floats:
        """`[rows, classes]`. An estimator that has none gives its choice a 1."""
        if not hasattr(self.estimator, "predict_proba"):
            return np.asarray(np.eye(self.classes)[self.choices(cells)])
        own = np.asarray(self.estimator.predict_proba(cells))
        found = np.zeros((len(own), self.classes))
        found[:, self._numbers(getattr(self.estimator, "classes_", self.labels))] = own
        return found

    def outputs(self, cells: Any, by_choice: bool = False) -> Floats:
        """`[outputs, rows]`. With `by_choice`, the largest of a row's is that of `predict`."""
        if not self.classes:
            return self.choices(cells)[None]
        if hasattr(self.estimator, "predict_proba"):
            outputs: Floats = np.log(self.probabilities(cells).T.clip(min=MIN_PROBABILITY))
        elif self.classes == 2 and hasattr(self.estimator, "decision_function"):
            margins = np.ravel(self.estimator.decision_function(cells))
            outputs = np.zeros((2, len(margins)))
            outputs[self.numbers[1]] = margins
        elif self.margins and _has_a_margin_for_each_class(self.estimator):
            own = np.asarray(self.estimator.decision_function(cells)).T
            own = np.vstack([-own, own]) if len(self.numbers) == 2 else own
            # A class that it never saw comes last.
            outputs = np.full((self.classes, own.shape[1]), own.min() - 1.0)
            outputs[self.numbers] = own
        else:
            return self.probabilities(cells).T
        if by_choice:
            # It need not be the likeliest class: think of a tuned threshold, or of a tie.
            chosen = self.choices(cells), np.arange(outputs.shape[1])
            own, others = outputs[chosen], outputs.copy()
            others[chosen] = -np.inf
            best = others.max(0)
            # The rows that are moved keep their order.
            outputs[chosen] = np.maximum(own, best + _LEAD * (1 + np.exp((own - best).clip(max=0))))
        return outputs

    def _numbers(self, labels: Any) -> Ints:
        return self.numbers[np.searchsorted(self.labels, np.asarray(labels, self.labels.dtype))]


@dataclass(frozen=True, eq=False)
class Pool:
    """What a worker needs to fit and apply any coalition's estimator."""

    estimator: Any
    cells: Any
    """A frame or an array."""
    targets: NDArray[Any]
    """Each row's class by its number, or its label in the `unit`."""
    weights: Floats | None
    players: Ints
    validation: Any
    labels: NDArray[Any]
    """What the estimator is told for each class. Empty in regression."""
    unit: tuple[float, float]
    by_choice: bool
    fallback: bool
    margins: bool

    def rows(self, members: NDArray[np.bool_]) -> Ints:
        """None, if they all weigh nothing."""
        rows = np.flatnonzero(members[self.players])
        return rows if self.weights is None or self.weights[rows].any() else rows[:0]

    def model(self, rows: Ints) -> tuple[Fitted, Floats, bool]:
        """With its outputs on the validation set, and whether it is the fallback."""
        targets = self.targets[rows]
        one_label = bool((targets == targets[0]).all())
        # Most classifiers refuse a single class, and there is only one thing to learn from it.
        if not (one_label and len(self.labels)):
            try:
                return *self._applied(self._fit(rows)), False
            except Exception:
                # So it is with a single number, where a model has a logarithm or needs two rows.
                if not (one_label or self.fallback) or len(rows) == len(self.targets):
                    raise
        constant = DummyClassifier() if len(self.labels) else DummyRegressor()
        return *self._applied(self._fit(rows, constant)), not one_label

    def outputs(self, coalitions: NDArray[np.bool_]) -> tuple[Floats, int, int]:
        """`[coalitions, outputs, rows]`, how many did not converge, and how many fell back.

        Raises:
            FitError: The estimator raised, or gave what is not a number.
        """
        shape = len(coalitions), max(len(self.labels), 1), self.validation.shape[0]
        outputs, unconverged, fallen_back = np.zeros(shape), 0, 0
        for members, own in zip(coalitions, outputs, strict=True):
            if not len(rows := self.rows(members)):
                continue
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    _, own[:], fell_back = self.model(rows)
                except Exception as error:
                    raise FitError(len(rows), f"{type(error).__name__}: {error}") from error
            unconverged += any(issubclass(w.category, ConvergenceWarning) for w in caught)
            fallen_back += fell_back
        return outputs, unconverged, fallen_back

    def _applied(self, fitted: Fitted) -> tuple[Fitted, Floats]:
        outputs = fitted.outputs(self.validation, self.by_choice)
        if not np.isfinite(outputs).all():
            raise ValueError("its predictions are not finite numbers")
        return fitted, outputs

    def _fit(self, rows: Ints, estimator: Any = None) -> Fitted:
        y, order = self.targets[rows], np.argsort(self.labels)
        held = np.isin(order, y)
        numbers, labels = order[held], self.labels[order[held]]
        if estimator is None:
            estimator = clone_for(self.estimator, Coalition(len(rows), self.labels[order], held))
        if len(self.labels):
            if any("xgboost" in library_of(part) for part in parts(estimator)):
                # It takes only classes that are numbered from 0 with no gap.
                labels = np.arange(len(numbers))
            told = np.empty(len(self.labels), labels.dtype)
            told[numbers] = labels
            y = told[y]
        weights = {} if self.weights is None else {_weights_name(estimator): self.weights[rows]}
        estimator.fit(_safe_indexing(self.cells, rows), y, **weights)
        return Fitted(estimator, len(self.labels), labels, numbers, self.unit, self.margins)


class FitError(Exception):
    """Its arguments are the count of the rows, and the cause."""


def _has_a_margin_for_each_class(estimator: Any) -> bool:
    fitted = getattr(estimator, "best_estimator_", estimator)
    shapes = (getattr(part, "decision_function_shape", None) for part in parts(fitted))
    return hasattr(estimator, "decision_function") and "ovo" not in shapes


def _weights_name(estimator: Any) -> str:
    """The argument of `fit` by which sample weights reach the last step."""
    routed = sklearn.get_config()["enable_metadata_routing"]
    if routed or has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weights_name(last)}"
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return "sample_weight" if inner is None else _weights_name(inner)
