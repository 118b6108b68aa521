"""What a message holds: a JSON document and named tensors, packed into one record."""

import json
from typing import Any

import numpy as np
import torch
from flwr.app import ConfigRecord, RecordDict
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fedworth.errors import NodeError
from fedworth.learning import Arrays

JOIN, ROUND, LEAVE = "query.join", "train.round", "query.leave"
WITHDRAWN = "query.withdrawn"
"""From the hub, to a node that asks for it: the `ids` of messages that need no answer any more."""

VERSION = 1
MESSAGE_BYTES = 2**22
"""The size to aim for in a request."""
MAX_MESSAGE_BYTES = 2**27
SILENCE_SECONDS = 60.0
"""A transfer is given up once nothing has moved for so long."""

OUT_OF_MEMORY = "The node ran out of memory."
"""At this failure, the coordinator tries again with fewer coalitions."""
FORGOTTEN = "The node does not hold this job."
"""At this one, it offers the job again."""
PENDING: dict[str, Any] = {"pending": True}
"""A node's answer to an offer while its owner decides, or while it gets ready."""

_RECORD = "fedworth"


def skew_notice(ahead: float) -> str:
    side = "ahead of" if ahead > 0 else "behind"
    return f"The node's clock is about {abs(ahead):,.0f} seconds {side} the server's."


def pack(document: dict[str, Any], arrays: Arrays | None = None) -> RecordDict:
    # Through NumPy, which takes a fraction of the time for small arrays.
    plain = {name: array.numpy(force=True) for name, array in (arrays or {}).items()}
    tensors = save({name: np.asarray(array, order="C") for name, array in plain.items()})
    fields = ConfigRecord({"version": VERSION, "document": json.dumps(document), "arrays": tensors})
    return RecordDict({_RECORD: fields})


def unpack(content: RecordDict) -> tuple[dict[str, Any], Arrays]:
    try:
        match dict(content.config_records[_RECORD]):
            case {"version": version} if version != VERSION:
                raise NodeError(
                    f"A message has version {version!r}, and this fedworth speaks {VERSION}. "
                    "Upgrade the older side."
                )
            case {"document": str(text), "arrays": bytes(tensors)}:
                if isinstance(document := json.loads(text), dict):
                    return document, {k: torch.from_numpy(v) for k, v in load(tensors).items()}
    except (KeyError, TypeError, ValueError, RecursionError, SafetensorError):
        pass
    raise NodeError("A message is not one of fedworth's.")
