"""Other validation sets, imitated by weighing the rows anew (Rubin, The Bayesian bootstrap, 1981).

Unlike drawing rows, weighing them never loses a class, so every metric stays defined.
"""

from dataclasses import replace

import numpy as np
import torch

from fedworth.learning import Data
from fedworth.learning.sketch import probe

RESAMPLES = 64
"""A standard error is then right to about a tenth."""
MAX_NUMBERS = 2**26
"""Of all trainings' resampled utilities together."""


def resampled(validation: Data) -> Data:
    """A row's weights follow from its content, so neither a seed nor the file's order moves pay."""
    ranks = np.lexsort(probe(validation).round(6).T).argsort()
    # Unlike NumPy's newer generators, this one gives the same numbers in every version.
    weights = np.random.RandomState(0).exponential(size=(RESAMPLES, len(ranks)))[:, ranks]
    if (own := validation.weights()) is not None:
        weights *= own.cpu().numpy()
    weights /= weights.mean(1, keepdims=True)
    return replace(validation, resamples=torch.from_numpy(weights).to(validation.targets.device))
