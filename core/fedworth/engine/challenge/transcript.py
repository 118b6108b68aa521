"""A challenge's rounds with every node, and the file that holds them."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from fedworth.errors import FedworthError, VerificationError
from fedworth.learning import Arrays, Data, Exchange, Holding, Model, in_process
from fedworth.learning.transcript import Chain, Round, TranscriptSite, copied

FORMAT = "fedworth-transcript/1"
CHALLENGE, SIGN = "challenge", "sign"
"""The tasks that open and close a node's part."""
INPUTS = ("encoding", "projection", "bins")
"""The parts of an offer that turn a node's rows into a model's inputs."""
_NAME_BYTES = 256
"""Counted for each array. It keeps the file's index within what safetensors reads."""


def chain_start(
    commitment_hash: bytes, offer: Mapping[str, Any], cells: Sequence[Sequence[int]]
) -> bytes:
    """What a node's signature covers besides its rounds: the commitment, the inputs that it was
    offered, and the rows that it counted for each class."""
    document = json.dumps([[offer.get(key) for key in INPUTS], cells], sort_keys=True)
    return hashlib.sha256(commitment_hash + document.encode()).digest()


@dataclass
class NodeRecord:
    """A node that is too old to sign has no nonce and no signature."""

    cells: Sequence[Sequence[int]]
    nonce: bytes = b""
    signature: bytes = b""
    rounds: list[Round] = field(default_factory=list)


@dataclass
class Transcript:
    inputs: dict[str, Any]
    nodes: list[NodeRecord]
    """In the order of the game's sites."""
    batch_size: int = 0

    def head(self, site: int, commitment_hash: bytes) -> bytes:
        chain = Chain(chain_start(commitment_hash, self.inputs, self.nodes[site].cells))
        for each in self.nodes[site].rounds:
            chain.add(each)
        return chain.head

    def exchange(self, model: Model, validation: Data, holdings: Sequence[Holding]) -> Exchange:
        """Rounds with sites that answer from here."""
        shape, classes = validation.shape, validation.classes
        return in_process(
            [
                TranscriptSite(held.name, node.rounds, model.tasks(shape, classes, len(held.rows)))
                for node, held in zip(self.nodes, holdings, strict=True)
            ]
        )

    def to_bytes(self) -> bytes:
        """A safetensors file, whose array `header` is JSON."""
        nodes = [
            {"cells": node.cells, "nonce": node.nonce.hex(), "signature": node.signature.hex()}
            | {"tasks": [each.task for each in node.rounds]}
            for node in self.nodes
        ]
        header = vars(self) | {"format": FORMAT, "nodes": nodes}
        arrays = {
            f"{site}/{number}/{side}/{name}": array
            for site, node in enumerate(self.nodes)
            for number, each in enumerate(node.rounds)
            for side in ("request", "reply")
            for name, array in getattr(each, side).items()
        }
        return save(arrays | {"header": as_array(json.dumps(header).encode())})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            arrays = load(content)
            header = json.loads(as_bytes(arrays.pop("header")))
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            nodes = [
                NodeRecord(
                    [[int(y), int(rows)] for y, rows in node["cells"]],
                    bytes.fromhex(node["nonce"]),
                    bytes.fromhex(node["signature"]),
                    [Round(str(task), {}, {}) for task in node["tasks"]],
                )
                for node in header["nodes"]
            ]
            for key, array in arrays.items():
                site, number, side, name = key.split("/", 3)
                vars(nodes[int(site)].rounds[int(number)])[side][name] = array
            return cls(dict(header["inputs"]), nodes, max(int(header["batch_size"]), 1))
        except (SafetensorError, LookupError, TypeError, ValueError) as error:
            raise VerificationError(f"The transcript cannot be read: {error}") from error


class TranscriptFullError(FedworthError):
    """The transcript would pass its limit."""


class Recorder:
    """An `Exchange` that writes down what passes through another. It forgets earlier rounds."""

    def __init__(self, exchange: Exchange, transcript: Transcript, limit: float = math.inf) -> None:
        self._exchange, self._nodes, self._room = exchange, transcript.nodes, limit
        for node in self._nodes:
            node.rounds = []

    def __call__(self, task: str, requests: Mapping[int, Arrays]) -> Mapping[int, Arrays]:
        asked = {site: self._kept(request) for site, request in requests.items()}
        replies = self._exchange(task, requests)
        for site, request in asked.items():
            self._nodes[site].rounds.append(Round(task, request, self._kept(replies[site])))
        return replies

    def _kept(self, arrays: Arrays) -> Arrays:
        self._room -= sum(each.nbytes + _NAME_BYTES for each in arrays.values())
        if self._room < 0:
            raise TranscriptFullError
        return copied(arrays)


def as_array(content: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def as_bytes(array: torch.Tensor) -> bytes:
    return array.numpy(force=True).tobytes()
