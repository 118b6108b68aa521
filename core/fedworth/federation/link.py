"""A node's connection: it dials out to the fleet, and feeds messages to its own `ClientApp`."""

import contextlib
import logging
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

from fedworth.errors import NodeError
from fedworth.federation.fleet_client import fleet_client
from fedworth.federation.wire import WITHDRAWN, unpack
from fedworth.federation.workers import Workers
from fedworth.learning.interruption import check_interrupted

log = logging.getLogger(__name__)

MAX_PAUSE_SECONDS = 5.0
SIGN_OFF_SECONDS = 3.0
STOP_SECONDS = 0.2
QUICK_SECONDS = 0.2
"""A reply that is ready by then goes with the next poll. Other jobs' messages wait so long."""
QUICK_BYTES = 2**20
"""A larger one never does, since on a slow line it would hold them up."""
SLOW_SECONDS = 10.0
"""An upload that takes longer is logged."""
BEAT_SECONDS = HEARTBEAT_MIN_INTERVAL / 2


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
        stack.callback(workers.shutdown)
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

    def compute(message: Message) -> fleet_pb2.PushMessagesRequest:
        reply = message_to_proto(app(message, context))
        return fleet_pb2.PushMessagesRequest(node=node, messages_list=[reply])

    def send(
        handed: Future[fleet_pb2.PushMessagesRequest | None], pushing: fleet_pb2.PushMessagesRequest
    ) -> None:
        if handed.set_running_or_notify_cancel():
            handed.set_result(pushing if pushing.ByteSize() <= QUICK_BYTES else None)
            if handed.result():
                return
        _deliver(client, stop, pushing)

    # In its own thread, so that a node whose workers are all busy is not taken for crashed.
    heart = threading.Thread(target=_keep_beating, args=(client, node, stop, ended), daemon=True)
    heart.start()
    line_dropped, ready = False, None
    try:
        while not stop.is_set():
            pulled = _push_and_pull(client, ready) if ready else _pull(client, node, workers)
            ready = None
            # The hub hands out one message at a time.
            if not pulled.messages_list or stop.is_set():
                continue
            message = message_from_proto(pulled.messages_list[0])
            if message.metadata.message_type == WITHDRAWN:
                workers.interrupt(unpack(message.content)[0]["ids"])
                continue
            handed: Future[fleet_pb2.PushMessagesRequest | None] = Future()
            # That poll cannot name the messages in hand, so there must be no others.
            if not (alone := not workers.in_hand()):
                handed.cancel()
            name = message.metadata.message_id
            workers.start(name, partial(compute, message), partial(send, handed))
            if alone:
                wait([handed], QUICK_SECONDS)
                ready = None if handed.cancel() else handed.result()
    except httpx.HTTPError:
        line_dropped = True
        if ready:
            workers.start(name, lambda: ready, partial(_deliver, client, stop))
        raise
    finally:
        signed_off = ended.is_set()
        ended.set()
        if signed_off:
            # Its request may not have left yet, and the client is about to be closed.
            heart.join(SIGN_OFF_SECONDS)
        # A node that is about to dial again should not count as offline.
        if not (line_dropped or signed_off):
            with contextlib.suppress(httpx.HTTPError):
                client.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=node.node_id))


def _deliver(
    client: FleetHttpClient, stop: threading.Event, pushing: fleet_pb2.PushMessagesRequest
) -> None:
    """Send a reply until the hub acknowledges it, or withdraws its request."""
    size, pause = f"{pushing.ByteSize():,} bytes", 0.0
    while not stop.wait(pause):
        check_interrupted()
        started = time.monotonic()
        try:
            client.PushMessages(pushing)
        except httpx.HTTPError as error:
            status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 0
            if 400 <= status < 500 and status != 408:
                # As by a server that has restarted. It asks again for what it still needs.
                log.warning("The server refused a reply of %s. %s", size, _cause(error))
                return
            if not pause:
                log.warning("A reply of %s did not arrive (%s). Trying again.", size, _cause(error))
            pause = min(2 * pause + 0.1, MAX_PAUSE_SECONDS)
        else:
            if (seconds := time.monotonic() - started) > SLOW_SECONDS or pause:
                log.info("Sent a reply of %s in %.0f seconds.", size, seconds)
            return


def _pull(client: FleetHttpClient, node: Node, workers: Workers) -> fleet_pb2.PullMessagesResponse:
    """The next message, or word of those in hand that are `WITHDRAWN`."""
    return client._unary_unary(
        path="/v1/fleet/pull-messages?watch",
        rpc_method="/flwr.proto.Fleet/PullMessages",
        request=fleet_pb2.PullMessagesRequest(node=node, message_ids=workers.in_hand()),
        response_type=fleet_pb2.PullMessagesResponse,
    )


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
