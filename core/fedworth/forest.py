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

from fedworth.errors import InputError

_TYPES = {
    "start": "float64",
    "roots": "int32",
    "columns": "int32",
    "right": "uint8",
    "children": "int32",
    "leaves": "float64",
}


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


def check(forest: Mapping[str, NDArray[Any]], columns: int, width: int) -> None:
    """Raise `InputError` unless the arrays are trees on so many columns, with `width` outputs."""
    if forest.keys() != _TYPES.keys():
        raise InputError(f"Trees are just the tensors {', '.join(_TYPES)}.")
    roots, children = forest["roots"], forest["children"]
    nodes = children.size
    shapes = {
        "start": (width,),
        "roots": (roots.size // width, width),
        "right": (nodes, 32),
        "leaves": (nodes, 2),
    }
    for name, kind in _TYPES.items():
        shape = shapes.get(name, (nodes,))
        if (forest[name].shape, forest[name].dtype.name) != (shape, kind):
            raise InputError(f"The trees' `{name}` must be {list(shape)} of {kind}.")
    if ((forest["columns"] < 0) | (forest["columns"] >= columns)).any():
        raise InputError("A tree splits on a column that the model lacks.")
    # Where each node is named just once, no path from a root can come back to one.
    left = children[children >= 0]
    if not np.array_equal(np.sort(np.concatenate([roots.ravel(), left, left + 1])), range(nodes)):
        raise InputError("Each of the trees' nodes must be a root or the child of one node.")
    if forest["leaves"][children >= 0].any():
        raise InputError("A tree's node has both children and leaves.")
