"""A user's own metric: a scikit-learn scorer, or a function of the labels and the predictions.

It is applied to a coalition's outputs, so it serves every model, and cross-fitting too.
"""

import inspect
import math
import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse
from typing import Any, Self

import joblib
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metaestimators import available_if
from torch import Tensor

from fedworth.errors import InputError, TrainingError
from fedworth.learning.sites import Data

Floats = NDArray[np.float64]

MAX_RESAMPLED = 256
"""Trainings. Each resample of the validation set is one more call for each of them."""
_WEIGHT_STEP = 2.0**-10
"""Sums of such weights are exact. A rounding error makes Matthews's correlation of a constant
answer the root of a negative number."""


@dataclass(frozen=True)
class Scorer:
    function: Callable[..., Any]
    name: str
    """Unlike that of any metric of ours."""
    takes: str
    """`estimator` for a scorer, and for a function `predictions` or `probabilities`."""
    weighs: bool
    """Whether it takes `sample_weight`."""
    probabilities: bool = True
    """Whether the model has any."""
    sign: int = 1
    by_choice: bool = False
    """Whether it reads a model's choices of class."""

    @classmethod
    def of(cls, metric: object) -> Self | None:
        """None, if it is text and no name of scikit-learn's."""
        if isinstance(metric, str) and metric not in get_scorer_names():
            return None
        function = get_scorer(metric) if isinstance(metric, str) else metric
        places, needed = _positional(function)
        if not callable(function) or len(places) < 2 or needed > 3:
            given = "one with other arguments" if callable(function) else type(metric).__name__
            raise InputError(
                "`metric` is a metric's name, a scorer `(estimator, X, y)` or a function "
                f"`(y_true, y_pred)`, not {given}."
            )
        inner = _inner(function)
        name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
        likely = any(word in places[1] for word in ("score", "prob")) or name == "log_loss"
        takes = "estimator" if needed == 3 else "probabilities" if likely else "predictions"
        weighs = "sample_weight" in inspect.signature(inner).parameters
        return cls(function, metric if isinstance(metric, str) else f"{name}()", takes, weighs)

    @property
    def digest(self) -> str:
        """What tells it from others, so that evidence of one serves no other."""
        inner = _inner(self.function)
        code, defaults = getattr(inner, "__code__", None), getattr(inner, "__defaults__", None)
        # Pickle knows a function by its name alone, which it keeps when it is defined anew.
        body = code and (
            code.co_code,
            code.co_names,
            [*filterfalse(inspect.iscode, code.co_consts)],
        )
        try:
            return str(joblib.hash((self.function, body, defaults)))
        except Exception:
            # A lambda or the like can be told from others only in this process.
            return f"at {id(self.function)} {code and hash(code)}"

    def tried(self, validation: Data) -> Self:
        """Ready for use, once it has scored the untrained model and one that is always right.

        Raises:
            InputError: It fails, gives no number, or cannot take the rows' weights.
        """
        if validation.weights() is not None and not self.weighs:
            raise InputError(f"The metric `{self.name}` must take `sample_weight`, to weigh rows.")
        scorer, own = self, validation.originals
        if own and validation.positive is not None:
            positive = own.classes.tolist()[validation.positive]
            scorer = replace(self, function=_of_class(self.function, positive))
        right = validation.truth(torch.float64).T.cpu().numpy()
        asked: set[str] = set()
        try:
            score = scorer._scoring(validation, asked)
            untrained = score(np.zeros_like(right), None)
            # A function says nothing of its direction, as a scorer does.
            is_loss = self.takes != "estimator" and (
                score(right * (30 if validation.classes else 1), None) < untrained
            )
        except TrainingError as error:
            raise InputError(f"{error} It was tried on a model with one answer.") from error
        sign, name = (-1, f"neg_{self.name}") if is_loss else (1, self.name)
        return replace(scorer, name=name, sign=sign, by_choice="predict" in asked)

    def resamples(self, trainings: int) -> bool:
        """Whether the validation set's own error is to be measured."""
        return self.weighs and trainings <= MAX_RESAMPLED

    def __call__(self, outputs: Tensor, data: Data) -> Tensor:
        """As any `Metric`."""
        score, models = self._scoring(data, set()), outputs.double().cpu().numpy()
        if data.resamples is None:
            try:
                found: list[Any] = [score(each, None) for each in models]
            except TrainingError as error:
                raise TrainingError(
                    f"{error} A small coalition can give extreme answers, such as a rate of 0. "
                    "Give rows of your own as the `base` of all, or choose another metric."
                ) from error
        else:
            weighings = np.ceil(data.resamples.cpu().numpy() / _WEIGHT_STEP) * _WEIGHT_STEP
            try:
                found = [[score(each, weights) for each in models] for weights in weighings]
            except TrainingError:
                # Some take `sample_weight` only in name. The result says what its errors lack.
                found = [[math.nan] * len(models)] * len(weighings)
        return self.sign * torch.tensor(found, dtype=torch.float64, device=outputs.device)

    def _scoring(self, data: Data, asked: set[str]) -> Callable[[Floats, Floats | None], float]:
        own = data.originals
        assert own is not None
        labels, cells = own.labels(data.targets.cpu().numpy()), own.cells()
        cells = data.features.cpu().numpy() if cells is None else cells

        def score(outputs: Floats, weights: Floats | None) -> float:
            if (given := own.row_weights()) is not None:
                weights = given if weights is None else weights * given.mean()
            weighed = {} if weights is None else {"sample_weight": weights}
            model: _Answers = Regressor(cells, outputs[0] * own.unit[1] + own.unit[0], asked)
            if data.classes:
                model = Classifier(cells, outputs, asked, own.classes, self.probabilities)
            try:
                with warnings.catch_warnings():
                    # Of a precision without a positive answer, say, for every small coalition.
                    warnings.simplefilter("ignore")
                    found = float(self.function(*self._arguments(model, labels), **weighed))
            except Exception as error:
                raise TrainingError(f"The metric `{self.name}` failed: {error}") from error
            if not math.isfinite(found):
                raise TrainingError(f"The metric `{self.name}` gave {found}, and must be finite.")
            return found

        return score

    def _arguments(self, model: Any, labels: NDArray[Any]) -> tuple[Any, ...]:
        if self.takes == "estimator":
            return model, model.cells, labels
        if self.takes == "predictions" or isinstance(model, Regressor):
            return labels, model.predict(model.cells)
        found = getattr(model, "predict_proba", model.decision_function)(model.cells)
        if len(model.classes_) > 2:
            return labels, found
        by_class = found.T if found.ndim == 2 else (-found, found)
        positive = inspect.signature(self.function).parameters.get("pos_label")
        return labels, by_class[0 if positive and positive.default == model.classes_[0] else 1]


def _inner(metric: Any) -> Any:
    """The function within a scorer or a `partial`."""
    return getattr(metric, "_score_func", getattr(metric, "func", metric))


def _of_class(metric: Any, positive: object) -> Any:
    """With that `pos_label`, if it takes one."""
    if "pos_label" not in inspect.signature(_inner(metric)).parameters:
        return metric
    if not hasattr(metric, "_kwargs"):
        return partial(metric, pos_label=positive)
    scorer = copy(metric)
    scorer._kwargs = metric._kwargs | {"pos_label": positive}
    return scorer


def _positional(function: Any) -> tuple[list[str], int]:
    """The names of the arguments that it takes by their place, and how many it must be given."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return [], 0
    placed = [each for each in parameters if each.kind < each.VAR_POSITIONAL]
    return [each.name for each in placed], sum(each.default is each.empty for each in placed)


class _Answers(BaseEstimator):  # type: ignore[misc]
    """What a scorer is given as its estimator: a model's answers for the validation rows."""

    def __init__(self, cells: Any, outputs: Floats, asked: set[str]) -> None:
        self.cells, self.outputs, self.asked = cells, outputs, asked

    def _answer(self, method: str, cells: Any) -> Floats:
        if cells is not self.cells:
            raise ValueError(f"call `{method}` on X as it was given, and pick rows from the answer")
        self.asked.add(method)
        return self.outputs


class Regressor(RegressorMixin, _Answers):  # type: ignore[misc]
    def predict(self, cells: Any) -> Floats:
        return self._answer("predict", cells)


class Classifier(ClassifierMixin, _Answers):  # type: ignore[misc]
    def __init__(
        self, cells: Any, outputs: Floats, asked: set[str], labels: NDArray[Any], likely: bool
    ) -> None:
        order = np.argsort(labels)
        by_class = np.pad(outputs, ((len(labels) - len(outputs), 0), (0, 0)))
        super().__init__(cells, by_class[order].T, asked)
        self.classes_, self.labels, self.likely = labels[order], labels, likely

    def predict(self, cells: Any) -> NDArray[Any]:
        return np.asarray(self.classes_[self._answer("predict", cells).argmax(1)])

    @available_if(lambda self: self.likely)  # type: ignore[untyped-decorator]
    def predict_proba(self, cells: Any) -> Floats:
        outputs = self._answer("predict_proba", cells)
        totals = logsumexp(outputs, axis=1, keepdims=True)
        # Scaling what already sums to 1 would part a forest's equal probabilities by rounding.
        return np.asarray(np.exp(outputs - np.where(np.abs(totals) < 1e-12, 0, totals)))

    def decision_function(self, cells: Any) -> Floats:
        outputs = self._answer("decision_function", cells)
        return outputs[:, 1] - outputs[:, 0] if len(self.classes_) == 2 else outputs
