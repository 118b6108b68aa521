"""The whole numbers in which scores and gradients are counted.

Sums of whole numbers are the same in any order, and a table lookup is the same on any device. So a
coalition's trees depend neither on how its rows are spread over nodes, nor on their hardware.

Nodes and coordinators of all releases must agree on these constants, so none ever changes.
"""

import numpy as np

SCORE_BITS = 16
"""A logit of 1, or one deviation of a numeric label, is 2 to this power."""
UNIT_BITS = 15
"""So is a probability of 1, and a row's full weight."""
NUMBER_BITS = 12
"""And so is a numeric label's residual of 1. It is cut off at 8, which bounds an outlier's pull."""
UNIT = 1 << UNIT_BITS
MAX_GRADIENT = UNIT - 1
MAX_LEAF = 4 << SCORE_BITS
MAX_SHARD_ROWS = 2**16 - 1
"""The sums of so many rows fit in 32 bits, and their numbers in 16. Larger sites are cut up."""

STEP_BITS = 8
"""The tables have an entry for each logit that is a multiple of 2 to this power."""
REACH = 12 << (SCORE_BITS - STEP_BITS)
"""Entries on each side of 0. Further out, a probability rounds to 0 or 1."""
_LOGITS = np.arange(-REACH, REACH + 1) / (1 << (SCORE_BITS - STEP_BITS))
SIGMOID = np.rint(UNIT / (1 + np.exp(-_LOGITS))).astype(np.int32)
DECAY = np.rint(2**24 * np.exp(-_LOGITS[REACH:])).astype(np.int32)
"""For the softmax: e to the power of minus a class's distance from the likeliest."""


def hessian_unit(classes: int) -> int:
    """What a gradient or hessian of 1 is counted as."""
    return UNIT if classes else 1 << NUMBER_BITS
