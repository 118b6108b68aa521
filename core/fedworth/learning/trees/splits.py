"""The splits that the coordinator sends down each round, and the order of the open nodes.

An open node is one that has rows and a histogram, and no split yet. Both ends keep their open nodes
in the same order: by coalition, then by output, then from left to right. A round's request has a
row of 32-bit numbers for each.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

COLUMN = 0
LEAVES = 1
"""Two numbers: what the left and the right rows add to their scores, if the node ends here."""
ASK = 3
"""Whose histogram is asked for: that of the smaller child. The other's follows by subtraction."""
MASK = 4
"""Eight numbers, with a bit for each bin of the column that is set if its rows go right."""
WIDTH = 12

NEITHER, LEFT, RIGHT = 0, 1, 2
"""With `NEITHER`, both children are leaves. A node that does not split has no bit set."""

Splits = NDArray[np.int32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def offsets(counts: Ints) -> Ints:
    """Where each of these runs begins, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


@dataclass(frozen=True)
class Level:
    """Where each coalition's open nodes are. Offsets are `[coalitions + 1]`."""

    nodes: Ints
    asked: Ints
    """Offsets among the histograms of a reply."""
    roots: Bools
    """The coalitions that begin a tree for each output. The others' nodes come in pairs."""

    @classmethod
    def empty(cls, coalitions: int) -> Self:
        nothing = np.zeros(coalitions + 1, np.int64)
        return cls(nothing, nothing, np.zeros(coalitions, bool))

    def pairs(self, splits: Splits) -> Ints:
        """For each coalition, how many of its nodes these splits give children that are open."""
        so_far = offsets(splits[:, ASK] != NEITHER)[self.nodes]
        return so_far[1:] - so_far[:-1]

    def after(self, splits: Splits, going_on: Bools, outputs: int) -> Self:
        """The next level. A coalition whose trees are whole begins more, if it is `going_on`."""
        pairs = self.pairs(splits)
        roots = going_on & (pairs == 0)
        asked = pairs + outputs * roots
        return type(self)(offsets(asked + pairs), offsets(asked), roots)
