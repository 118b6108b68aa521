"""Whether a validation set, and then the values, are fit to split money on.

Contributors read these warnings too, so none names an owner or gives a model's score.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedworth.valuation.estimators.moments import Errors, Moments
from fedworth.valuation.payouts.rule import PayoutRule
from fedworth.valuation.result import Estimate

MIN_ROWS, ENOUGH_ROWS = 100, 400
MIN_CLASS_ROWS, ENOUGH_CLASS_ROWS = 10, 30
MIN_DECIDING_ROWS = 20
"""With fewer, one row can move over a twentieth of the pot."""
MIN_GAIN = 0.01
"""Of the mean size of a utility."""
MAX_IN_DOUBT = 0.1
"""Of the pot."""
_MAX_NAMED = 3


def validation_warnings(labels: NDArray[Any], classes: Sequence[str]) -> list[str]:
    """What can be told before anything is trained or paid.

    Args:
        labels: The validation rows', as places in `classes`.
        classes: None are given for a numeric label.
    """
    rows, warnings = len(labels), []
    counts = np.bincount(labels, minlength=len(classes)) if classes else np.zeros(0)
    rare = (counts > 0) & (counts < MIN_CLASS_ROWS)
    enough = rows * ENOUGH_CLASS_ROWS / counts[rare].min() if rare.any() else 0
    if rows < MIN_ROWS:
        warnings.append(
            f"The validation set has only {_rows(rows)}, so chance decides much of who is paid "
            f"what. About {_about(max(enough, ENOUGH_ROWS))} rows would do."
        )
    elif rare.any():
        warnings.append(
            f"The validation set has under {MIN_CLASS_ROWS} rows of {_named(classes, rare)}, so "
            f"chance decides what such data is worth. About {ENOUGH_CLASS_ROWS} rows of each class "
            f"would do, or {_about(enough)} in all if they are drawn like these."
        )
    if not counts.all():
        warnings.append(
            f"The validation set has no row of {_named(classes, counts == 0)}, so such data earns "
            f"nothing, and may count against its owner. About {ENOUGH_CLASS_ROWS} rows of each "
            "class would do."
        )
    return warnings


def metric_step(metric: str, labels: NDArray[Any], classes: int, positive: int | None) -> float:
    """About the most that one row moves a metric that counts right answers. 0 for any other."""
    if metric == "accuracy":
        return 1 / len(labels)
    if metric not in ("balanced_accuracy", "f1", "recall"):
        return 0
    counts = np.bincount(labels, minlength=classes)
    if metric != "balanced_accuracy" and (positive is not None or classes == 2):
        return 1 / max(int(counts[1 if positive is None else positive]), 1)
    return float(1 / (np.count_nonzero(counts) * counts[counts > 0].min()))


def split_warnings(
    result: Estimate, validation_rows: int, rule: PayoutRule, step: float = 0
) -> list[str]:
    """Nothing is said where no value is positive, since no money is split then.

    Args:
        step: The metric's, from `metric_step`.
    """
    gain = float(result.values.clip(min=0).sum())
    if not gain or not result.trainings:
        return []
    by_sampling = _in_doubt(replace(result, _resampled=None))
    by_validation = _in_doubt(replace(result, _errors=Errors.of(Moments(result.values))))
    # Class-wise, a coalition's scores are the parts of one.
    size = float(np.abs(result.evidence.utilities).sum()) / len(result.evidence.utilities)
    warnings = []
    # No rule mends this: an owner who changes no answer has a value of 0 with no error.
    if gain < step * MIN_DECIDING_ROWS:
        enough = max(validation_rows * 2 * MIN_DECIDING_ROWS * step / gain, ENOUGH_ROWS)
        other = "The method `delta`" if result.evidence.method.by_class else "The default metric"
        warnings.append(
            "A few validation rows decided the split. The score counts right answers, so it moves "
            f"in steps, and all positive values together are worth about "
            f"{_rows(max(round(gain / step), 1))}. {other} has no steps. With this score, about "
            f"{_about(enough)} validation rows would do."
        )
    elif not rule.allows_for_error and gain < size * max(MIN_GAIN, 1 / validation_rows):
        warnings.append(
            "The values are too small to split money on, so other validation rows could pay other "
            "owners. Try the payout rule `steady`, a larger validation set, another model or "
            "metric, or the method `shapley`."
        )
    elif not rule.allows_for_error and by_validation > MAX_IN_DOUBT:
        enough = validation_rows * (by_validation / MAX_IN_DOUBT) ** 2
        warnings.append(
            f"Much of the pot hangs on the validation set: with other rows, up to "
            f"{min(by_validation, 1):.0%} of it could go to other owners. About "
            f"{_about(max(enough, ENOUGH_ROWS))} rows would do, or the payout rule `steady`."
        )
    if result.exact or by_sampling <= MAX_IN_DOUBT:
        return warnings
    if not rule.allows_for_error:
        warnings.append(
            "The values are too uncertain to split money on: within their 95% intervals, over "
            f"{MAX_IN_DOUBT:.0%} of the pot could go to other owners. Allow more trainings."
        )
    elif math.hypot(*result.stderr) > math.hypot(*result.validation_stderr):
        warnings.append(
            "The values are too uncertain to tell owners apart well, so the pot is split largely "
            "by rows. Allow more trainings."
        )
    return warnings


def _in_doubt(result: Estimate) -> float:
    """Of the pot. What one owner gains another loses, and an interval reaches both ways."""
    return float(np.ptp(result.share_interval(), axis=1).sum()) / 4


def _about(rows: float) -> str:
    """Rounded up to two digits."""
    unit = 10 ** max(math.floor(math.log10(rows)) - 1, 0)
    return f"{math.ceil(rows / unit) * unit:,}"


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _named(classes: Sequence[str], chosen: NDArray[np.bool_]) -> str:
    names = [repr(classes[y]) for y in np.flatnonzero(chosen).tolist()]
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return f"the class{'es' * (len(names) > 1)} {', '.join(names[:_MAX_NAMED])}{more}"
