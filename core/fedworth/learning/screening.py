"""Finding the sites whose numeric labels are far out of range.

Squared error has no bound, so one such label makes every coalition with its site worthless, and
the values of all the others then measure only how well they dilute it.
"""

import math
from collections.abc import Sequence
from statistics import median_low

from torch import Tensor

from fedworth.learning.faults import Fault
from fedworth.learning.sites import Cohort

FAR = 3.0
"""In deviations of the validation labels. A model whose predictions are this large has at least
four times the squared error of one that predicts the mean."""

WILD_LABELS = Fault(
    "bad-reply",
    "Its replies show labels far outside the range of the validation set's and the other "
    "contributors'. Its owner should look for wild cells with `fedworth node check`.",
)


def sizes_of(predictions: Tensor) -> list[float]:
    """The root mean square of each of `[models, ...]`, or infinity."""
    means = predictions.double().flatten(1).square().mean(1)
    return means.sqrt().nan_to_num(math.inf, math.inf).tolist()


def blame_far_sites(cohort: Cohort, sizes: Sequence[float], far: float = FAR) -> None:
    """Raise `SiteError` for the nodes whose size is over `far`, and `far` times most others'.

    Where all are large, the cause is the buyer's validation set or settings.
    """
    sizes = list(sizes[: cohort.nodes])
    wild = [
        site
        for site, size in enumerate(sizes)
        if size > far and size > far * median_low(sizes[:site] + sizes[site + 1 :] or [size])
    ]
    if wild:
        raise cohort.blame_sites(wild, WILD_LABELS)
