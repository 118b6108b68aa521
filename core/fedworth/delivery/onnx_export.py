"""A delivered model as ONNX: its encoding, its layers or trees, and its answers."""

import json

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from fedworth.delivery.families import Arrays, Family
from fedworth.delivery.onnx_graph import Graph
from fedworth.delivery.onnx_trees import tree_outputs
from fedworth.tables import Encoding


def export(family: Family, arrays: Arrays, encoding: Encoding) -> bytes:
    schema, graph = encoding.schema, Graph(encoding.schema)
    if encoding.binning:
        outputs, width = tree_outputs(graph, arrays, encoding.binning), len(arrays["start"])
    else:
        outputs, width = _dense_outputs(graph, arrays, encoding)
    if schema.classes:
        if width == 1:
            outputs = graph.add("Mul", outputs, [0.0, 1.0])
        chosen = graph.add("ArgMax", outputs, axis=1, keepdims=0)
        label = graph.add("Gather", np.array(schema.classes, object), chosen)
        graph.output("label", label, TensorProto.STRING)
        shares = _probabilities(graph, family, outputs, len(schema.classes))
        graph.output("probabilities", shares, TensorProto.DOUBLE, len(schema.classes))
    else:
        scaled = graph.add("Mul", graph.add("Squeeze", outputs, [1]), float(encoding.label_scale))
        prediction = graph.add("Add", scaled, float(encoding.label_mean))
        graph.output("prediction", prediction, TensorProto.DOUBLE)
    return graph.to_bytes({"schema": json.dumps(schema.to_json())})


def _probabilities(graph: Graph, family: Family, outputs: str, classes: int) -> str:
    """As `families.probabilities`."""
    if not family.least_squares:
        return graph.add("Softmax", outputs, axis=1)
    centred = graph.add("Sub", outputs, graph.add("ReduceMean", outputs, axes=[1]))
    shares = graph.add("Relu", graph.add("Add", centred, 1 / classes))
    return graph.add("Div", shares, graph.add("ReduceSum", shares, [1]))


def _dense_outputs(graph: Graph, arrays: Arrays, encoding: Encoding) -> tuple[str, int]:
    """`[rows, outputs]` of one linear layer or of an `mlp`'s, and how many outputs those are."""
    layers = [""] if "weight" in arrays else [f"dense{n + 1}." for n in range(len(arrays) // 2)]
    value = ""
    for layer in layers:
        weight, bias = (arrays[layer + part].astype(float) for part in ("weight", "bias"))
        if value:
            products = [graph.add("MatMul", graph.add("Relu", value), weight.T)]
        else:
            products = _encoded_products(graph, encoding, weight.T)
        value = graph.add("Add", graph.add("Sum", *products), bias)
    return value, len(bias)


def _encoded_products(graph: Graph, encoding: Encoding, weight: NDArray[np.float64]) -> list[str]:
    """Terms that sum to `Encoding.features` times `weight`, which is `[width, outputs]`."""
    columns, products = encoding.schema.columns, []
    starts = np.cumsum([0, *(column.width for column in columns[:-1])]).tolist()
    numbers = {c.name: start for c, start in zip(columns, starts, strict=True) if not c.levels}
    if numbers:
        raw = value = graph.add("Concat", *numbers, axis=1)
        if encoding.standardise:
            centred = graph.add("Sub", raw, np.array(encoding.means, float))
            scaled = graph.add("Div", centred, np.array(encoding.scales, float))
            value = graph.add("Clip", scaled, -encoding.clip, encoding.clip)
        value = graph.add("Where", graph.add("IsNaN", raw), 0.0, value)
        products.append(graph.add("MatMul", value, weight[list(numbers.values())]))
    # A level picks its row of the weights, and a missing cell an added row of zeros.
    places = [
        graph.look_up(column, dict(enumerate(range(start, start + column.width))), len(weight))
        for column, start in zip(columns, starts, strict=True)
        if column.levels
    ]
    if places:
        padded = np.pad(weight, ((0, 1), (0, 0)))
        picked = graph.add("Gather", padded, graph.add("Concat", *places, axis=1))
        products.append(graph.add("ReduceSum", picked, [1], keepdims=0))
    return products
