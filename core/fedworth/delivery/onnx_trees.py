"""Trees as ONNX's `TreeEnsembleRegressor`, which splits on raw numbers and on levels' bins."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from fedworth.delivery.families import Arrays
from fedworth.delivery.onnx_graph import ML, Graph
from fedworth.errors import InputError
from fedworth.tables.binning import Binning


class _Node(NamedTuple):
    """The operator takes each field as a list, named `nodes_` and the field."""

    nodeids: int
    modes: str = "LEAF"
    featureids: int = 0
    values: float = 0.0
    """What a split compares with, or what a leaf adds."""
    truenodeids: int = 0
    falsenodeids: int = 0
    missing_value_tracks_true: int = 0


class _Split(NamedTuple):
    """A cell goes to `side` (1 is right) if it compares true with any of the values."""

    mode: str
    values: list[float]
    side: int
    missing_is_true: int = 0


def tree_outputs(graph: Graph, forest: Arrays, binning: Binning) -> str:
    """`[rows, outputs]`"""
    features = []
    for column, cuts in zip(binning.schema.columns, binning.cuts, strict=True):
        if column.levels:
            codes = {int(level): _code(at) for at, level in enumerate(cuts, 1)}
            found = graph.look_up(column, codes, _code(0))
            features.append(graph.add("Cast", found, to=TensorProto.DOUBLE))
        else:
            features.append(column.name)

    width = len(forest["start"])
    # The operator refuses to have no tree.
    trees = [[*_tree(forest, binning, root)] for root in forest["roots"].flat] or [[_Node(0)]]
    nodes = [(tree, node) for tree, held in enumerate(trees) for node in held]
    leaves = [(tree, node) for tree, node in nodes if node.modes == "LEAF"]
    lists = {f"nodes_{name}": [getattr(node, name) for _, node in nodes] for name in _Node._fields}
    values = np.array(lists.pop("nodes_values"), float)
    sums = graph.add(
        "TreeEnsembleRegressor",
        graph.add("Concat", *features, axis=1),
        domain=ML,
        n_targets=width,
        nodes_treeids=[tree for tree, _ in nodes],
        # As tensors, since the plain lists hold single precision, which would move the edges.
        nodes_values_as_tensor=numpy_helper.from_array(values),
        target_weights_as_tensor=numpy_helper.from_array(np.array([n.values for _, n in leaves])),
        target_treeids=[tree for tree, _ in leaves],
        target_nodeids=[node.nodeids for _, node in leaves],
        target_ids=[tree % width for tree, _ in leaves],
        **lists,
    )
    return graph.add("Add", graph.add("Cast", sums, to=TensorProto.DOUBLE), forest["start"])


def _code(level_bin: int) -> int:
    """Negative, because onnxruntime 1.21 and 1.22 take seconds to load deep trees that test for
    small positive numbers. No cell has the code 0."""
    return -1 - level_bin


def _tree(forest: Arrays, binning: Binning, root: int) -> Iterator[_Node]:
    """The root comes first. A split on several levels is a chain of nodes, one for each."""
    waiting, count = [(root, 0)], 1
    while waiting:
        node, number = waiting.pop()
        column, child = int(forest["columns"][node]), int(forest["children"][node])
        right = np.unpackbits(forest["right"][node], bitorder="little")
        split = _split(right, binning.cuts[column], bool(binning.schema.columns[column].levels))
        sides, count = (count, count + 1), count + 2
        chain = [number, *range(count, count + len(split.values) - 1), sides[1 - split.side]]
        count += len(split.values) - 1
        true = sides[split.side]
        for own, value, false in zip(chain, split.values, chain[1:], strict=False):
            yield _Node(own, split.mode, column, value, true, false, split.missing_is_true)
        for side, own in enumerate(sides):
            if child < 0:
                yield _Node(own, values=float(forest["leaves"][node, side]))
            else:
                waiting.append((child + side, own))


def _split(right: NDArray[np.uint8], cuts: tuple[float, ...], text: bool) -> _Split:
    """`right` is 1 for each bin that goes right."""
    if text:
        used = right[: len(cuts) + 1]
        rarer = int(2 * used.sum() <= len(used))
        codes = [float(_code(at)) for at in np.flatnonzero(used == rarer).tolist()]
        return _Split("BRANCH_EQ", codes or [0.0], rarer)
    present = right[1 : len(cuts) + 2]
    if (present[1:] < present[:-1]).any():
        raise InputError("The model is damaged: a tree does not split a number at one edge.")
    edge = (-np.inf, *cuts, np.inf)[len(present) - int(present.sum())]
    return _Split("BRANCH_LEQ", [edge], 0, 1 - int(right[0]))
