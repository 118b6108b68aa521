"""Values too large for the log's integers are stated in a larger unit, which changes no share."""

import math
from dataclasses import replace

import numpy as np

from fedworth.valuation.evidence import Evidence
from fedworth.valuation.recompute import recompute
from fedworth.valuation.result import Estimate

LARGEST = 1000
"""Of a value or a standard error. The log holds 9,007, which leaves room for a weight's margin."""


def payable(result: Estimate) -> Estimate:
    """The same result, with utilities divided by a power of ten if a value needs that."""
    factor = _factor(result)
    if factor == 1 and (result.by_loss is None or _factor(result.by_loss) == 1):
        return result
    warnings = result.warnings
    if factor > 1:
        warnings += (
            f"Values are in units of {factor:.0e} of the metric, since some models were very far "
            "off on the validation set. Check that it is in the pool's units.",
        )
    return replace(recompute(_divided(result)), converged=result.converged, warnings=warnings)


def _factor(result: Estimate) -> float:
    numbers = np.abs([result.values, result.stderr, result.validation_stderr])
    largest = numbers.max(initial=LARGEST, where=np.isfinite(numbers))
    return 10.0 ** math.ceil(math.log10(largest / LARGEST))


def _divided(result: Estimate) -> Evidence:
    evidence, factor = result.evidence, np.float64(_factor(result))
    moves = evidence.resampled
    return replace(
        evidence,
        utilities=evidence.utilities / factor,
        resampled=None if moves is None else (moves / factor).astype(np.float32),
        by_loss=_divided(result.by_loss) if result.by_loss else None,
    )
