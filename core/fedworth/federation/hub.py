"""Flower's Fleet API inside the coordinator, which sends and receives messages as a `Grid` does.

Flower's own state, handlers and authentication keep the register of nodes. Messages travel whole
in the pull and push calls, without Flower's object store: that takes one or two requests a round
instead of eight, and leaves no route by which a node could fetch code or another node's objects.
"""

import asyncio
import logging
import math
import threading
import time
import uuid
from base64 import b64decode
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from flwr.app import Error, Message
from flwr.common import constant
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER
from flwr.supercore.error import FlowerError
from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.config_loader import get_federation_manager, get_objectstore_linkstate_factories
from flwr.superlink.routers.fleet.node_auth import authenticate_node
from flwr.superlink.servicer.fleet import fleet_handlers
from google.protobuf.message import DecodeError
from starlette.requests import ClientDisconnect

from fedworth.federation.mailbox import Mailbox
from fedworth.federation.wire import (
    MAX_MESSAGE_BYTES,
    SILENCE_SECONDS,
    WITHDRAWN,
    pack,
    skew_notice,
)

log = logging.getLogger(__name__)

POLL_SECONDS = 15.0
UPLOAD_BEAT_SECONDS = 5.0
_CALLS = (
    "activate-node",
    "deactivate-node",
    "send-node-heartbeat",
    "pull-messages",
    "push-messages",
)
_RUN_ID = 1
_NOT_VALID = "The node's signature or id is not valid."


def allow_messages() -> None:
    """Flower makes no `Message` until the process has an identity. Job ids travel as content."""
    TaskIdentity.run_id = TaskIdentity.task_id = _RUN_ID
    TaskIdentity.node_id = constant.SUPERLINK_NODE_ID


class Hub:
    """Serve `app` over TLS. `admit` says whether a PEM public key is a registered node's."""

    def __init__(self, admit: Callable[[str], bool]) -> None:
        allow_messages()
        logging.getLogger("flwr").setLevel(logging.WARNING)
        _, states = get_objectstore_linkstate_factories(
            ":flwr-in-memory:", get_federation_manager()
        )
        self._state, self._admit, self._mailbox = states.state(), admit, Mailbox()
        # Or a node that dials again would count as offline for a moment, and miss a job's roster.
        self._activating = threading.Lock()
        self.app = FastAPI(openapi_url=None)
        self.app.state.linkstate_factory = states
        self.app.add_route("/v1/fleet/{call}", self._serve, methods=["POST"])

    def online(self) -> dict[str, int]:
        """Node ids by PEM public key. The ids last only as long as this hub."""
        with self._activating:
            nodes = self._state.get_node_info(statuses=["online"])
            return {node.public_key.decode(): node.node_id for node in nodes}

    def close(self) -> None:
        self._mailbox.close()

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        ids = []
        for message in messages:
            ids.append(uuid.uuid4().hex)
            message.metadata.__dict__["_message_id"] = ids[-1]
            self._mailbox.post(message.metadata.dst_node_id, ids[-1], _pulled(message))
        return ids

    def send_and_receive(
        self,
        messages: Iterable[Message],
        *,
        timeout: float | None = None,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> list[Message]:
        """Calls `meanwhile` a few times a second as it waits. Raising there ends the wait."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        messages = list(messages)
        owed = dict(zip(self.push_messages(messages), messages, strict=True))
        replies: list[Message] = []
        try:
            while owed and (left := deadline - time.monotonic()) > 0:
                for reply in self._mailbox.collect(owed, min(left, 0.25)):
                    replies.append(reply)
                    del owed[reply.metadata.reply_to_message_id]
                if owed:
                    meanwhile()
                    self._answer_for_the_absent(owed)
        finally:
            for message_id, message in owed.items():
                self._mailbox.withdraw(message.metadata.dst_node_id, message_id)
        return replies

    def _answer_for_the_absent(self, owed: dict[str, Message]) -> None:
        closed = self._mailbox.closed
        present = set() if closed else set(self.online().values())
        reason = "The server was stopped." if closed else "The node went offline."
        for message_id, message in owed.items():
            if (node := message.metadata.dst_node_id) not in present:
                error = Error(constant.ErrorCode.NODE_UNAVAILABLE, reason)
                self._mailbox.answer(node, message_id, Message(error, reply_to=message))

    async def _serve(self, request: Request) -> Response:
        call = request.path_params["call"]
        if call not in _CALLS:
            raise HTTPException(404, f"This fleet serves only: {', '.join(_CALLS)}.")
        # Before the body, which may take longer to come than a signature lasts.
        key = _signer(request)
        node = self._state.get_node_id_by_public_key(key)
        if node is None and call != "activate-node":
            raise HTTPException(401, _NOT_VALID)
        most = MAX_MESSAGE_BYTES if call == "push-messages" else 4096
        asked = _parse(request, await self._receive(request, most, node))
        if _claimed(asked) not in (key, node):
            raise HTTPException(401, _NOT_VALID)
        if self._mailbox.closed:
            raise HTTPException(503, "The server is stopping.")
        try:
            body = await self._dispatch(call, asked, request.query_params)
        except (FlowerError, ValueError, TypeError) as error:
            raise HTTPException(400, f"The call {call} was not valid.") from error
        return Response(body, media_type="application/protobuf")

    async def _receive(self, request: Request, most: int, node: int | None) -> bytes:
        """The body, however slowly it comes."""
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > most:
            raise HTTPException(413, f"This call needs a stated length of at most {most:,} bytes.")
        pieces, beat = [], time.monotonic()
        try:
            async with asyncio.timeout(SILENCE_SECONDS) as silence:
                async for piece in request.stream():
                    pieces.append(piece)
                    silence.reschedule(asyncio.get_running_loop().time() + SILENCE_SECONDS)
                    # A long upload can crowd the node's heartbeats off its line.
                    if node is not None and time.monotonic() - beat > UPLOAD_BEAT_SECONDS:
                        beat = time.monotonic()
                        self._state.acknowledge_node_heartbeat(
                            node, constant.HEARTBEAT_MIN_INTERVAL
                        )
        except (TimeoutError, ClientDisconnect) as error:
            got = f"{sum(map(len, pieces)):,} of {int(length):,} bytes"
            if node is not None:
                log.warning("A node's upload broke off after %s.", got)
            closing = {"connection": "close"}
            raise HTTPException(408, f"The body broke off after {got}.", closing) from error
        return b"".join(pieces)

    async def _pull(self, node: int, in_hand: set[str], *, watch: bool) -> bytes:
        """With `watch`, the node is told of messages in hand that need no answer any more."""
        if message := await self._mailbox.poll(node, POLL_SECONDS, in_hand, watch=watch):
            return message
        if watch and (unwanted := self._mailbox.unwanted(node, in_hand)):
            return _pulled(Message(pack({"ids": unwanted}), node, WITHDRAWN))
        await self._check_registered(node)
        return b""

    async def _dispatch(self, call: str, asked: Any, options: Collection[str]) -> bytes:
        if call == "pull-messages":
            in_hand = set(asked.message_ids)
            return await self._pull(asked.node.node_id, in_hand, watch="watch" in options)
        if call == "push-messages":
            for reply in map(message_from_proto, asked.messages_list):
                if reply.metadata.src_node_id != asked.node.node_id:
                    raise HTTPException(403, "A node can answer only for itself.")
                self._mailbox.answer(asked.node.node_id, reply.metadata.reply_to_message_id, reply)
            if "pull" not in options:
                return b""
            return await self._mailbox.poll(asked.node.node_id, POLL_SECONDS) or b""
        answer: Any
        if call == "activate-node":
            await self._check_admitted(asked.public_key)
            with self._activating:
                self._make_room_for(asked.public_key)
                answer = fleet_handlers.activate_node(asked, self._state)
        elif call == "deactivate-node":
            answer = fleet_handlers.deactivate_node(asked, self._state)
            self._mailbox.rouse(asked.node_id)
        else:
            answer = fleet_handlers.send_node_heartbeat(asked, self._state)
        return bytes(answer.SerializeToString())

    async def _check_registered(self, node_id: int) -> None:
        """A node that has left is sent no more jobs, and would poll for ever."""
        for node in self._state.get_node_info(node_ids=[node_id]):
            if not await run_in_threadpool(self._admit, node.public_key.decode()):
                raise HTTPException(410, "This node has left its pool.")

    async def _check_admitted(self, public_key: bytes) -> None:
        if not await run_in_threadpool(self._admit, public_key.decode()):
            raise HTTPException(
                403, "This node is not registered here. Join with an invitation from the operator."
            )

    def _make_room_for(self, public_key: bytes) -> None:
        node = self._state.get_node_id_by_public_key(public_key)
        if node is None:
            self._state.create_node(
                constant.NOOP_FLWR_AID, constant.NOOP_ACCOUNT_NAME, public_key, 0
            )
        else:
            # Flower would refuse a node that crashed until its last heartbeat has run out.
            self._state.deactivate_node(node)


def _pulled(message: Message) -> bytes:
    pulled = fleet_pb2.PullMessagesResponse(messages_list=[message_to_proto(message)])
    return bytes(pulled.SerializeToString())


def _parse(request: Request, body: bytes) -> Any:
    try:
        return PROTOBUF_REQUEST_TYPES["POST", request.url.path].FromString(body)
    except DecodeError as error:
        raise HTTPException(400, "The body is not the call's protobuf message.") from error


def _signer(request: Request) -> bytes:
    """The PEM public key that has signed the request's time, as Flower checks it."""
    try:
        key = b64decode(request.headers[FLEET_HTTP_PUBLIC_KEY_HEADER])
        signed = datetime.fromisoformat(request.headers[constant.TIMESTAMP_HEADER])
        ahead = (signed - datetime.now(UTC)).total_seconds()
    except (KeyError, ValueError, TypeError) as error:
        raise HTTPException(401, "The request is not signed by a node.") from error
    if not -constant.TIMESTAMP_TOLERANCE < ahead < constant.SYSTEM_TIME_TOLERANCE:
        # At a 401 a node of the first release would end. At this it says why, and tries again.
        raise HTTPException(503, f"{skew_notice(ahead)} Set it right.")
    request.state.protobuf_request = fleet_pb2.ActivateNodeRequest(public_key=key)
    try:
        authenticate_node(request)
    except HTTPException as error:
        raise HTTPException(401, _NOT_VALID) from error
    return key


def _claimed(asked: Any) -> object:
    """Who a call says that it is from: a public key, or once that is active, a node's id."""
    if isinstance(asked, fleet_pb2.ActivateNodeRequest):
        return asked.public_key
    return asked.node.node_id if hasattr(asked, "node") else asked.node_id
