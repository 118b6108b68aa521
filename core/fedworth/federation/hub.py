"""Flower's Fleet API inside the coordinator, which sends and receives messages as a `Grid` does.

Flower's own state, handlers and authentication keep the register of nodes. Messages travel whole
in the pull and push calls, without Flower's object store: that takes one or two requests a round
instead of eight, and leaves no route by which a node could fetch code or another node's objects.
"""

import logging
import math
import time
import uuid
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from flwr.app import Error, Message
from flwr.common import constant
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2
from flwr.supercore.error import FlowerError
from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.config_loader import get_federation_manager, get_objectstore_linkstate_factories
from flwr.superlink.routers.fleet.node_auth import authenticate_node
from flwr.superlink.servicer.fleet import fleet_handlers
from google.protobuf.message import DecodeError
from starlette.requests import ClientDisconnect

from fedworth.federation.mailbox import Mailbox
from fedworth.federation.wire import MAX_MESSAGE_BYTES

POLL_SECONDS = 15.0
_CALLS = (
    "activate-node",
    "deactivate-node",
    "send-node-heartbeat",
    "pull-messages",
    "push-messages",
)
_RUN_ID = 1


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
        self.app = FastAPI(openapi_url=None)
        self.app.state.linkstate_factory = states
        self.app.add_route("/v1/fleet/{call}", self._serve, methods=["POST"])

    def online(self) -> dict[str, int]:
        """Node ids by PEM public key. The ids last only as long as this hub."""
        nodes = self._state.get_node_info(statuses=["online"])
        return {node.public_key.decode(): node.node_id for node in nodes}

    def close(self) -> None:
        self._mailbox.close()

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        ids = []
        for message in messages:
            ids.append(uuid.uuid4().hex)
            message.metadata.__dict__["_message_id"] = ids[-1]
            request = fleet_pb2.PullMessagesResponse(messages_list=[message_to_proto(message)])
            self._mailbox.post(message.metadata.dst_node_id, ids[-1], request.SerializeToString())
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
        asked = await _parse(request, MAX_MESSAGE_BYTES if call == "push-messages" else 4096)
        try:
            authenticate_node(request)
        except HTTPException as error:
            raise HTTPException(401, _why_refused(request)) from error
        if self._mailbox.closed:
            raise HTTPException(503, "The server is stopping.")
        try:
            body = await self._dispatch(call, asked, then_pull="pull" in request.query_params)
        except (FlowerError, ValueError, TypeError) as error:
            raise HTTPException(400, f"The call {call} was not valid.") from error
        return Response(body, media_type="application/protobuf")

    async def _dispatch(self, call: str, asked: Any, *, then_pull: bool) -> bytes:
        if call == "pull-messages":
            node = asked.node.node_id
            message = await self._mailbox.poll(node, POLL_SECONDS, set(asked.message_ids))
            if not message:
                await self._check_registered(node)
            return message or b""
        if call == "push-messages":
            for reply in map(message_from_proto, asked.messages_list):
                if reply.metadata.src_node_id != asked.node.node_id:
                    raise HTTPException(403, "A node can answer only for itself.")
                self._mailbox.answer(asked.node.node_id, reply.metadata.reply_to_message_id, reply)
            following = (
                await self._mailbox.poll(asked.node.node_id, POLL_SECONDS) if then_pull else None
            )
            return following or b""
        answer: Any
        if call == "activate-node":
            await self._make_room_for(asked.public_key)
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

    async def _make_room_for(self, public_key: bytes) -> None:
        if not await run_in_threadpool(self._admit, public_key.decode()):
            raise HTTPException(
                403, "This node is not registered here. Join with an invitation from the operator."
            )
        node = self._state.get_node_id_by_public_key(public_key)
        if node is None:
            self._state.create_node(
                constant.NOOP_FLWR_AID, constant.NOOP_ACCOUNT_NAME, public_key, 0
            )
        else:
            # Flower would refuse a node that crashed until its last heartbeat has run out.
            self._state.deactivate_node(node)


async def _parse(request: Request, most: int) -> Any:
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > most:
        raise HTTPException(413, f"This call needs a stated length of at most {most:,} bytes.")
    try:
        asked = PROTOBUF_REQUEST_TYPES["POST", request.url.path].FromString(await request.body())
    except (DecodeError, ClientDisconnect) as error:
        raise HTTPException(400, "The body is not the call's protobuf message.") from error
    request.state.protobuf_request = asked
    return asked


def _why_refused(request: Request) -> str:
    try:
        signed = datetime.fromisoformat(request.headers[constant.TIMESTAMP_HEADER])
        ahead = (signed - datetime.now(UTC)).total_seconds()
    except (KeyError, ValueError, TypeError):
        return "The request is not signed by a node."
    if not -constant.TIMESTAMP_TOLERANCE < ahead < constant.SYSTEM_TIME_TOLERANCE:
        side = "ahead of" if ahead > 0 else "behind"
        return f"The node's clock is {abs(ahead):.0f} seconds {side} the server's. Set it right."
    return "The node's signature or id is not valid."
