"""The coordinator's half of a job, over the hub or any Flower `Grid`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from flwr.app import Error, Message, RecordDict
from flwr.common.constant import ErrorCode

from fedworth.errors import NodeError
from fedworth.federation.wire import FORGOTTEN, JOIN, LEAVE, OUT_OF_MEMORY, ROUND, pack, unpack
from fedworth.learning import Arrays, Exchange
from fedworth.learning.faults import Fault, SiteError, SiteMemoryError

JOIN_SECONDS = 120.0
ROUND_SECONDS = 3600.0
LEAVE_SECONDS = 2.0
MAX_REASON_LENGTH = 300


class Send(Protocol):
    """`Grid.send_and_receive`, the one call that a job needs."""

    def __call__(self, messages: Iterable[Message], *, timeout: float) -> Iterable[Message]: ...


@dataclass(frozen=True)
class Failure:
    """Why a node gave no answer. One that is `away`, or `forgot` the job, may yet give it."""

    kind: Literal["away", "forgot", "silent", "memory", "refused", "garbled"]
    reason: str

    def fault(self) -> Fault:
        if self.kind in ("away", "forgot", "silent"):
            return Fault("absent", self.reason)
        return Fault("bad-reply" if self.kind == "garbled" else "failed", self.reason)


class RemoteJob:
    def __init__(self, send: Send, job: str, round_seconds: float = ROUND_SECONDS) -> None:
        self._send, self._job, self._round_seconds = send, job, round_seconds
        self._offered: set[int] = set()

    def offer(
        self, nodes: Iterable[int], offer: dict[str, Any]
    ) -> tuple[dict[int, dict[str, Any]], dict[int, Failure]]:
        """Ask nodes to take part. An answer is an acceptance, or `PENDING`."""
        requests = {node: pack({"job": self._job, "offer": offer}) for node in nodes}
        self._offered |= requests.keys()
        answers, failures = self._request(JOIN, requests, JOIN_SECONDS)
        return {node: document for node, (document, _) in answers.items()}, failures

    def ask(
        self, task: str, requests: Mapping[int, Arrays]
    ) -> tuple[dict[int, Arrays], dict[int, Failure]]:
        """One try at a round, by node."""
        header = {"job": self._job, "task": task}
        packed = {node: pack(header, arrays) for node, arrays in requests.items()}
        answers, failures = self._request(ROUND, packed, self._round_seconds)
        return {node: arrays for node, (_, arrays) in answers.items()}, failures

    def exchange(self, nodes: Sequence[int], names: Sequence[str]) -> Exchange:
        """Rounds with `nodes`, which are sites 0, 1, … and get no second try."""

        def carry(task: str, requests: Mapping[int, Arrays]) -> dict[int, Arrays]:
            answers, failures = self.ask(task, {nodes[site]: requests[site] for site in requests})
            if failures:
                raise site_error({nodes.index(node): failures[node] for node in failures}, names)
            return {site: answers[nodes[site]] for site in requests}

        return carry

    def close(self, send: Send | None = None) -> None:
        """Let the nodes free the job's data."""
        messages = [Message(pack({"job": self._job}), node, LEAVE) for node in self._offered]
        self._offered.clear()
        (send or self._send)(messages, timeout=LEAVE_SECONDS)

    def _request(
        self, kind: str, contents: Mapping[int, RecordDict], seconds: float
    ) -> tuple[dict[int, tuple[dict[str, Any], Arrays]], dict[int, Failure]]:
        messages = [Message(content, node, kind) for node, content in contents.items()]
        # Replies come in any order, and after a timeout some are simply missing.
        replies = self._send(messages, timeout=seconds)
        by_sender = {reply.metadata.src_node_id: reply for reply in replies}
        answers, failures = {}, {}
        for node in contents:
            if node not in by_sender:
                reason = f"The node did not answer within {seconds:.0f} seconds."
                failures[node] = Failure("silent", reason)
            elif by_sender[node].has_error():
                failures[node] = _failure(by_sender[node].error)
            else:
                try:
                    answers[node] = unpack(by_sender[node].content)
                except NodeError as error:
                    failures[node] = Failure("garbled", _shown(str(error)))
        return answers, failures


def site_error(failures: Mapping[int, Failure], names: Sequence[str]) -> SiteError:
    """From failures by site. Those that only lack memory are not at fault along with the rest."""
    faults = {site: each.fault() for site, each in failures.items() if each.kind != "memory"}
    if faults:
        return SiteError(faults, names)
    return SiteMemoryError({site: each.fault() for site, each in failures.items()}, names)


def _failure(error: Error) -> Failure:
    reason = _shown(error.reason or "")
    if error.code == ErrorCode.NODE_UNAVAILABLE:
        return Failure("away", reason)
    if reason == FORGOTTEN:
        return Failure("forgot", reason)
    return Failure("memory" if reason == OUT_OF_MEMORY else "refused", reason)


def _shown(reason: str) -> str:
    return "".join(filter(str.isprintable, reason[:MAX_REASON_LENGTH])) or "No reason was given."
