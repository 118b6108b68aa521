"""Predicting with trained trees, in NumPy alone.

A node has a split, and either two nodes or two leaves below it. The arrays are:

    start     [outputs]          each output before any tree
    roots     [trees, outputs]   each tree's first node
    columns   [nodes]            the column that a node splits on
    right     [nodes, 32]        bytes whose bit b, counted from the lowest, sends bin b right
    children  [nodes]            its left node, which the right one follows; −1 above leaves
    leaves    [nodes, 2]         what its left and right rows add to the output; 0 above nodes
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def outputs(forest: Mapping[str, NDArray[Any]], codes: NDArray[np.uint8]) -> NDArray[np.float64]:
    """From each cell's bin, `[rows, columns]`, to `[outputs, rows]`."""
    total = np.repeat(forest["start"], len(codes))
    for roots in forest["roots"]:
        nodes, places = np.repeat(roots, len(codes)), np.arange(len(total))
        while len(nodes):
            bins = codes[places % len(codes), forest["columns"][nodes]]
            side = forest["right"][nodes, bins >> 3] >> (bins & 7) & 1
            total[places] += forest["leaves"][nodes, side]
            inner = (children := forest["children"][nodes]) >= 0
            nodes, places = (children + side)[inner], places[inner]
    return total.reshape(len(forest["start"]), len(codes))
