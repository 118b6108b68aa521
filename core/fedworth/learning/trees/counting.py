"""How many rows are behind a site's first histograms.

Before the first tree all rows have the same scores. So a root's hessian gives the rows' total
weight, and its gradient how much of that each class has.
"""

import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from fedworth.learning.faults import SLACK
from fedworth.learning.sites import Arrays
from fedworth.learning.trees.fixed_point import SCORE_BITS, UNIT, hessian_unit
from fedworth.learning.trees.frontier import Floats
from fedworth.learning.trees.splits import offsets

ROUNDING = 2
"""The most that rounding moves one row's gradient or hessian."""


def fits_rows(request: Arrays, reply: Arrays, rows: tuple[int, ...], columns: int) -> bool:
    """Whether a well-formed reply to `begin` is that of players with so many `rows`."""
    weights, outputs = request["weights"][0].cpu().numpy(), len(request["start"])
    gradients, hessians = (sums.reshape(-1, outputs) / columns for sums in _roots(reply))
    shares, bend = np.ones(1), hessian_unit(0) / UNIT
    if len(weights) > 1:
        shares = _shares(request["start"], len(weights))
        bend = (shares * (1 - shares))[-outputs:].sum()
    by_class = np.outer(hessians.sum(1) / bend, shares)
    if len(weights) > 1:
        by_class -= gradients if outputs > 1 else gradients * [-1, 1]
    stated = request["members"].cpu().numpy() @ rows
    slack = SLACK + ROUNDING * ((shares * outputs / bend + 1) / weights).sum()
    return bool((abs(by_class @ (1 / weights) - stated) <= slack * stated).all())


def _shares(start: Tensor, classes: int) -> Floats:
    return pad(start.double() / 2**SCORE_BITS, (classes - len(start), 0)).softmax(0).cpu().numpy()


def _roots(reply: Arrays) -> list[Floats]:
    """Each histogram's gradients and hessians, summed over all shards and columns."""
    counts, sums = reply["counts"].numpy(), reply["sums"].numpy()
    ends = offsets(counts.ravel().astype(np.int64))
    return [
        np.diff(offsets(part)[ends]).reshape(counts.shape).sum(0, dtype=np.float64)
        for part in (sums >> 32, sums & 0xFFFFFFFF)
    ]
