"""A node's connection: it dials out to the fleet, and feeds messages to its own `ClientApp`."""

import contextlib
import logging
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fedworth.errors import NodeError
from fedworth.federation.workers import Workers

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60.0
MAX_PAUSE_SECONDS = 5.0
LAST_ANSWERS_SECONDS = 3.0
STOP_SECONDS = 0.2
QUICK_SECONDS = 0.2
"""A reply that is ready by then goes with the next poll. Other jobs' messages wait so long."""
BEAT_SECONDS = HEARTBEAT_MIN_INTERVAL / 2


def fleet_client(address: str, authority: str, key: ec.EllipticCurvePrivateKey) -> FleetHttpClient:
    """Trusts only the PEM certificate `authority`, and signs every request with `key`."""
    return FleetHttpClient(
        f"https://{address}",
        interceptors=[NodeAuthHttpInterceptor(key, key.public_key())],
        verify=ssl.create_default_context(cadata=authority),
        timeout=TIMEOUT_SECONDS,
    )


def serve_fleet(
    app: ClientApp,
    address: str,
    authority: str,
    key: ec.EllipticCurvePrivateKey,
    stop: threading.Event,
    on_connect: Callable[[], object] = lambda: None,
) -> None:
    """Answer the fleet until interrupted or told to stop, dialling again when the line drops.

    Raises `NodeError` where dialling again cannot help: the node or the server is not trusted.
    """
    pause, workers = 0.0, Workers()
    with fleet_client(address, authority, key) as client, contextlib.ExitStack() as stack:
        stack.callback(workers.shutdown, LAST_ANSWERS_SECONDS)
        while not stop.wait(pause):
            try:
                node = _activate(client, key, address)
                pause = 0.0
                on_connect()
                _answer_messages(client, node, app, workers, stop)
            except httpx.HTTPError as error:
                if isinstance(error, httpx.HTTPStatusError) and error.response.status_code == 410:
                    raise NodeError(_cause(error)) from error
                if not pause:
                    log.warning("No connection to %s (%s). Trying again.", address, _cause(error))
                pause = min(2 * pause + 0.1, MAX_PAUSE_SECONDS)


def _activate(client: FleetHttpClient, key: ec.EllipticCurvePrivateKey, address: str) -> Node:
    request = fleet_pb2.ActivateNodeRequest(
        public_key=public_key_to_bytes(key.public_key()), heartbeat_interval=HEARTBEAT_MIN_INTERVAL
    )
    try:
        return Node(node_id=client.ActivateNode(request).node_id)
    except httpx.HTTPStatusError as error:
        if error.response.is_client_error:
            raise NodeError(f"{address} refused this node. {_cause(error)}") from error
        raise
    except httpx.ConnectError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise NodeError(
                f"{address} is not the server that this node joined: {error}. Ask the operator."
            ) from error
        raise


def _answer_messages(
    client: FleetHttpClient, node: Node, app: ClientApp, workers: Workers, stop: threading.Event
) -> None:
    context = Context(0, node.node_id, {}, RecordDict(), {})
    ended = threading.Event()

    def answer(message: Message, handed: Future[fleet_pb2.PushMessagesRequest]) -> None:
        reply = message_to_proto(app(message, context))
        pushing = fleet_pb2.PushMessagesRequest(node=node, messages_list=[reply])
        if handed.set_running_or_notify_cancel():
            handed.set_result(pushing)
        elif not stop.is_set():
            # A request whose reply is lost is handed out again.
            with contextlib.suppress(httpx.HTTPError):
                client.PushMessages(pushing)

    # In its own thread, so that a node whose workers are all busy is not taken for crashed.
    heart = threading.Thread(target=_keep_beating, args=(client, node, stop, ended), daemon=True)
    heart.start()
    line_dropped = False
    try:
        ready = None
        while not stop.is_set():
            if ready is None:
                asking = fleet_pb2.PullMessagesRequest(node=node, message_ids=workers.in_hand())
                pulled = client.PullMessages(asking)
            else:
                pulled, ready = _push_and_pull(client, ready), None
            # The hub hands out one message at a time.
            if pulled.messages_list and not stop.is_set():
                message = message_from_proto(pulled.messages_list[0])
                handed: Future[fleet_pb2.PushMessagesRequest] = Future()
                # That poll cannot name the messages in hand, so there must be no others.
                if not (alone := not workers.in_hand()):
                    handed.cancel()
                workers.start(message.metadata.message_id, partial(answer, message, handed))
                if alone:
                    wait([handed], QUICK_SECONDS)
                    ready = None if handed.cancel() else handed.result()
    except httpx.HTTPError:
        line_dropped = True
        raise
    finally:
        signed_off = ended.is_set()
        ended.set()
        if signed_off:
            # Its request may not have left yet, and the client is about to be closed.
            heart.join(LAST_ANSWERS_SECONDS)
        # A node that is about to dial again should not count as offline.
        if not (line_dropped or signed_off):
            with contextlib.suppress(httpx.HTTPError):
                client.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=node.node_id))


def _push_and_pull(
    client: FleetHttpClient, pushing: fleet_pb2.PushMessagesRequest
) -> fleet_pb2.PullMessagesResponse:
    """One request in place of two. A hub of the first release answers with no message."""
    return client._unary_unary(
        path="/v1/fleet/push-messages?pull",
        rpc_method="/flwr.proto.Fleet/PushMessages",
        request=pushing,
        response_type=fleet_pb2.PullMessagesResponse,
    )


def _keep_beating(
    client: FleetHttpClient, node: Node, stop: threading.Event, ended: threading.Event
) -> None:
    """Until the line ends. At `stop` it signs off at once, which also ends the open poll."""
    beat = SendNodeHeartbeatRequest(node=node, heartbeat_interval=HEARTBEAT_MIN_INTERVAL)
    last = time.monotonic()
    while not ended.wait(STOP_SECONDS):
        with contextlib.suppress(httpx.HTTPError):
            if stop.is_set():
                ended.set()
                client.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=node.node_id))
            elif time.monotonic() - last > BEAT_SECONDS:
                last = time.monotonic()
                client.SendNodeHeartbeat(beat)


def _cause(error: httpx.HTTPError) -> str:
    if isinstance(error, httpx.HTTPStatusError):
        with contextlib.suppress(ValueError, KeyError, TypeError):
            return str(error.response.json()["detail"])
        return f"HTTP {error.response.status_code}"
    return str(error) or type(error).__name__
