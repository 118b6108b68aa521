"""A node's part in a challenge: it gives a nonce, and then signs the rounds that follow."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from fedworth.engine.challenge.transcript import CHALLENGE, SIGN, as_array, as_bytes, chain_start
from fedworth.federation.participant import RefusalError
from fedworth.learning import Arrays, Site
from fedworth.learning.tasks import Task
from fedworth.learning.transcript import Chain, Round, copied
from fedworth.proofs import decode_entry, hash_terms, leaf_hash
from fedworth.proofs.challenge import MAX_COMMITMENTS, challenge_nonce, sign_rounds
from fedworth_client.node.folder import NodeFolder
from fedworth_client.node.journal import Job

TASKS = {
    CHALLENGE: Task(
        {"entry": ("bytes",)},
        {"nonce": (32,)},
        "a number that helps to choose the coalitions that are trained again",
        {"entry": lambda array: array.dtype == torch.uint8},
    ),
    SIGN: Task({}, {"signature": ("bytes",)}, "a signature on the rounds since the challenge"),
}


class ChallengedSite:
    """An empty reply means that the challenge must begin again, as after the node's restart."""

    def __init__(
        self,
        site: Site,
        folder: NodeFolder,
        job: Job,
        offer: Mapping[str, Any],
        cells: Sequence[Sequence[int]],
        is_logged: Callable[[bytes, int], bool],
    ) -> None:
        self._site, self._key, self._job = site, folder.key, job
        self._offer, self._cells, self._is_logged = offer, cells, is_logged
        self._chain: Chain | None = None
        self._signed: Arrays = {}

    def answer(self, task: str, request: Arrays) -> Arrays:
        if task == CHALLENGE:
            return self._begin(as_bytes(request["entry"]))
        if self._chain is None:
            return self._signed if task == SIGN else self._site.answer(task, request)
        if task == SIGN:
            self._signed = {"signature": as_array(sign_rounds(self._key, self._chain.head))}
            self._chain = None
            return self._signed
        asked = copied(request)
        reply = self._site.answer(task, request)
        self._chain.add(Round(task, asked, reply))
        return reply

    def _begin(self, entry: bytes) -> Arrays:
        """The nonce stays secret until the coordinator can no longer change its evidence."""
        self._chain, self._signed = None, {}
        match decode_entry(entry):
            case {
                "index": int(index),
                "event": {"kind": "commitment", "valuation": self._job.valuation, "number": int(n)},
            } if 0 < n <= MAX_COMMITMENTS:
                if not self._is_logged(entry, index):
                    return {}
                self._chain = Chain(chain_start(leaf_hash(entry), self._offer, self._cells))
                terms_hash = hash_terms(self._job.entry.encode())
                return {"nonce": as_array(challenge_nonce(self._key, terms_hash, n))}
        raise RefusalError("The node was challenged without a commitment to this job's evidence.")
