"""Whether values are fit to split money on."""

from dataclasses import replace

import numpy as np

from fedworth.valuation.payouts.rule import PayoutRule
from fedworth.valuation.result import Estimate

MIN_GAIN = 0.01
"""Of the mean size of a utility."""
MAX_IN_DOUBT = 0.1
"""Of the pot."""


def split_warnings(result: Estimate, validation_rows: int, rule: PayoutRule) -> list[str]:
    """Nothing is said where no value is positive, since no money is split then."""
    gain = float(result.values.clip(min=0).sum())
    if not gain or not result.trainings:
        return []
    warnings = []
    # Class-wise, a coalition's scores are the parts of one.
    size = float(np.abs(result.evidence.utilities).sum()) / result.trainings
    if gain < size * max(MIN_GAIN, 1 / validation_rows):
        warnings.append(
            f"The values are too small to split money on: the positive ones sum to {gain:.2g}, "
            f"beside scores of about {size:.2g}, so other validation rows could pay other owners. "
            "Try a larger validation set, another model or metric, or the method `shapley`."
        )
    # What one owner gains another loses, and an interval reaches both ways.
    doubt = float(np.ptp(replace(result, _resampled=None).share_interval(), axis=1).sum()) / 4
    if not result.exact and not doubt <= MAX_IN_DOUBT:
        warnings.append(
            "The values are too uncertain to split money on: within their 95% intervals, over "
            f"{MAX_IN_DOUBT:.0%} of the pot could go to other owners. Allow more trainings."
        )
    return warnings
