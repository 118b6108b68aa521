"""An ONNX graph under construction, whose inputs are a schema's raw columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fedworth import __version__
from fedworth.tables import Column, Schema
from fedworth.tables.cells.spelling import is_missing
from fedworth.tables.levels import places
from fedworth.tables.table import Spelling

# Old on purpose: a runtime refuses any version that is newer than itself.
IR_VERSION = 8
ML = "ai.onnx.ml"
OPSETS = {"": 17, ML: 3}

_MEANINGS = {
    "number": "A number, or NaN if it is missing.",
    "date": "Days since 1970-01-01 UTC, or NaN if it is missing.",
    "text": "One of the schema's levels. Any other text counts as missing.",
}


class Graph:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._taken = {column.name for column in schema.columns}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def add(self, operator: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Add a node, and give its result's name. An input is such a name, or a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = self._unused(f"{operator}_{len(self._nodes)}")
        self._nodes.append(helper.make_node(operator, names, [result], domain=domain, **attributes))
        return result

    def look_up(self, column: Column, numbers: Mapping[int, int], missing: int) -> str:
        """`[rows, 1]` of int64: the number of each cell's level, given by the level's index."""
        # ONNX's own change of case depends on the machine's locales, so spellings are listed.
        levels = column.levels
        ways = (str, str.lower, str.upper, str.title, str.capitalize)
        texts = list(dict.fromkeys(way(level) for level in levels for way in ways))
        found = places([Spelling(text, "" if is_missing(text) else text) for text in texts], levels)
        known = {
            text: numbers.get(int(place), missing)
            for text, place in zip(texts, found.tolist(), strict=True)
            if place >= 0
        }
        return self.add(
            "LabelEncoder",
            column.name,
            domain=ML,
            keys_strings=list(known),
            values_int64s=list(known.values()),
            default_int64=missing,
        )

    def output(self, name: str, value: str, kind: int, *sides: int) -> None:
        name = self._unused(name)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *sides]))

    def to_bytes(self, metadata: dict[str, str]) -> bytes:
        inputs = [
            helper.make_tensor_value_info(
                column.name,
                TensorProto.STRING if column.levels else TensorProto.DOUBLE,
                ["rows", 1],
                _MEANINGS[column.kind],
            )
            for column in self._schema.columns
        ]
        model = helper.make_model(
            helper.make_graph(self._nodes, "fedworth", inputs, self._outputs, self._constants),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid(*each) for each in OPSETS.items()],
            producer_name="fedworth",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        name = self._unused(f"constant_{len(self._constants)}")
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _unused(self, name: str) -> str:
        """All of a graph's values share one set of names, and the columns keep theirs."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name
