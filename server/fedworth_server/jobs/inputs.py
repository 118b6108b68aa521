"""From a buyer's files to a model's inputs, for a job and for its replay."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from fedworth.engine import Preparation, Projection, Settings, read_start
from fedworth.tables import Encoding, Rows, Schema, conform, read_table

Inputs = dict[str, Any]
Upload = tuple[bytes, str | None]
"""A file's content, and its name."""


def inputs_of(prepared: Preparation) -> Inputs:
    """The bins go beside the encoding, where a node of the first release passes them over."""
    projection = prepared.projection and prepared.projection.to_json()
    encoding = prepared.encoding.to_json()
    bins = {"bins": encoding.pop("bins")} if "bins" in encoding else {}
    return {"encoding": encoding, "projection": projection} | bins


def _read(schema: Schema, content: bytes, name: str | None) -> Rows:
    return conform(read_table(content, name=name, image_size=schema.image_size), schema)


def prepare(
    settings: Mapping[str, Any],
    schema: Schema,
    validation: Upload,
    base: Upload | None,
    start: bytes | None,
    device: torch.device,
    pin: Callable[[Inputs], Inputs],
    read: Callable[[Schema, bytes, str | None], Rows] = _read,
) -> Preparation:
    """`pin` is given the inputs that are fitted here, and gives those that nodes were offered."""
    rows, own = read(schema, *validation), read(schema, *base) if base else None
    weights = None if start is None else read_start(start)
    prepared = Preparation.fit(Settings.from_json(settings), rows, weights, device, own)
    inputs = inputs_of(prepared)
    if (pinned := pin(inputs)) == inputs:
        return prepared
    # Another machine may round differently, and nodes accept one encoding for a job.
    projection = Projection.from_json(pinned["projection"]) if prepared.projection else None
    encoding = Encoding.from_json(pinned["encoding"] | {"bins": pinned.get("bins")})
    return prepared.with_inputs(encoding, projection, rows, own)
