"""The contract with Flower's private parts, over real TLS. Run it before changing Flower's pin."""

import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx
import pytest
import torch
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.clientapp import ClientApp
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fab_pb2, fleet_pb2, message_pb2
from flwr.proto.node_pb2 import Node
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.superlink.servicer.fleet import fleet_handlers
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fedworth import NodeError
from fedworth.federation import link, participant
from fedworth.federation.coordinator import RemoteJob
from fedworth.federation.fleet_client import fleet_client
from fedworth.federation.hub import Hub
from fedworth.federation.link import serve_fleet
from fedworth.federation.participant import site_app
from fedworth.federation.wire import PENDING, ROUND, pack, unpack
from fedworth.learning.faults import SiteMemoryError
from fedworth.learning.interruption import check_interrupted
from fedworth_server.home.folder import open_home
from fedworth_server.listening import bind, listening
from tests.support.live import eventually


def pem(key):
    return public_key_to_bytes(key.public_key())


@pytest.fixture
def fleet(tmp_path):
    keys = [ec.generate_private_key(ec.SECP256R1()) for _ in range(3)]
    hub = Hub(lambda public_key: public_key.encode() in map(pem, keys[:2]))
    with closing(open_home(tmp_path / "home")) as home, bind("127.0.0.1", 0) as bound:
        address = f"127.0.0.1:{bound.getsockname()[1]}"
        with (
            listening(hub.app, bound, (home.certificate_file, home.certificate_key_file)),
            closing(hub),
        ):
            yield SimpleNamespace(hub=hub, keys=keys, line=(address, home.ca_file.read_text()))


def connect(fleet, number):
    client = fleet_client(*fleet.line, fleet.keys[number])
    request = fleet_pb2.ActivateNodeRequest(
        public_key=pem(fleet.keys[number]), heartbeat_interval=30
    )
    return client, Node(node_id=client.ActivateNode(request).node_id)


def pull(client, node):
    pulled = client.PullMessages(fleet_pb2.PullMessagesRequest(node=node))
    return message_from_proto(pulled.messages_list[0])


def push(client, node, reply):
    client.PushMessages(
        fleet_pb2.PushMessagesRequest(node=node, messages_list=[message_to_proto(reply)])
    )


def test_tensors_make_the_round_trip_through_a_client_app(fleet):
    app, stop, connected = ClientApp(), threading.Event(), threading.Event()

    @app.train("round")
    def double(message, context):
        return Message(pack({}, {"x": 2 * unpack(message.content)[1]["x"]}), reply_to=message)

    arguments = (app, *fleet.line, fleet.keys[0], stop, connected.set)
    threading.Thread(target=serve_fleet, args=arguments, daemon=True).start()
    assert connected.wait(30)
    sent = torch.rand(1000, 1000)
    message = Message(pack({}, {"x": sent}), fleet.hub.online()[pem(fleet.keys[0]).decode()], ROUND)
    (reply,) = fleet.hub.send_and_receive([message], timeout=30)
    stop.set()
    assert torch.equal(unpack(reply.content)[1]["x"], 2 * sent)


def test_an_unregistered_node_is_told_so(fleet):
    with pytest.raises(NodeError, match="not registered here"):
        serve_fleet(ClientApp(), *fleet.line, fleet.keys[2], threading.Event())
    assert not fleet.hub.online()


def test_a_node_refuses_a_server_that_it_did_not_join(fleet, tmp_path):
    with (
        closing(open_home(tmp_path / "other")) as other,
        pytest.raises(NodeError, match="not the server"),
    ):
        serve_fleet(
            ClientApp(), fleet.line[0], other.ca_file.read_text(), fleet.keys[0], threading.Event()
        )


def test_a_node_that_does_not_correct_its_clock_is_told_so_and_may_try_again(fleet, monkeypatch):
    """As one of the first release, which ends at any refusal under 500."""
    ahead = datetime.now(UTC) + timedelta(minutes=10)
    monkeypatch.setattr("flwr.supernode.node_auth_http_interceptor.now", lambda: ahead)
    (address, authority), key = fleet.line, fleet.keys[0]
    client = FleetHttpClient(
        f"https://{address}",
        interceptors=[NodeAuthHttpInterceptor(key, key.public_key())],
        verify=ssl.create_default_context(cadata=authority),
    )
    request = fleet_pb2.ActivateNodeRequest(public_key=pem(key), heartbeat_interval=30)
    with pytest.raises(httpx.HTTPStatusError, match="503") as refused:
        client.ActivateNode(request)
    assert "seconds ahead of the server's" in refused.value.response.text
    monkeypatch.undo()
    assert client.ActivateNode(request).node_id == fleet.hub.online()[pem(key).decode()]


def test_a_node_cannot_activate_anothers_key(fleet):
    request = fleet_pb2.ActivateNodeRequest(public_key=pem(fleet.keys[1]), heartbeat_interval=30)
    with pytest.raises(httpx.HTTPStatusError, match="401"):
        connect(fleet, 0)[0].ActivateNode(request)


def test_a_body_that_is_too_long_or_stalls_is_refused(fleet, monkeypatch, caplog):
    client, node = connect(fleet, 0)
    (sent,) = fleet.hub.push_messages([Message(pack({}), node.node_id, ROUND)])
    reply = Message(pack({}, {"x": torch.zeros(2**18)}), reply_to=pull(client, node))
    with monkeypatch.context() as patch:
        patch.setattr("fedworth.federation.hub.MAX_MESSAGE_BYTES", 2**20)
        with pytest.raises(httpx.HTTPStatusError, match="413"):
            push(client, node, reply)
    with monkeypatch.context() as patch:
        patch.setattr("fedworth.federation.hub.SILENCE_SECONDS", 0.05)
        patch.setattr(
            "fedworth.federation.fleet_client.check_interrupted",
            lambda: eventually(lambda: "upload broke off after 0 of" in caplog.text),
        )
        with pytest.raises(httpx.HTTPError):
            push(client, node, reply)
    assert fleet.hub._mailbox.collect([sent], 0) == []
    push(client, node, reply)
    assert len(fleet.hub._mailbox.collect([sent], 0)) == 1


def test_a_crashed_node_gets_back_in_at_once_and_finds_its_message(fleet):
    client, node = connect(fleet, 0)
    (sent,) = fleet.hub.push_messages([Message(pack({"n": 1}), node.node_id, ROUND)])
    pull(client, node)
    client, node = connect(fleet, 0)
    push(client, node, Message(pack({"n": 2}), reply_to=pull(client, node)))
    assert [unpack(reply.content)[0] for reply in fleet.hub._mailbox.collect([sent], 0)] == [
        {"n": 2}
    ]


def test_a_node_that_dials_again_is_never_seen_as_offline(fleet, monkeypatch):
    def watched(*given, activate=fleet_handlers.activate_node):
        seen.append(threads.submit(fleet.hub.online))
        wait(seen, 0.1)
        return activate(*given)

    (_, node), seen = connect(fleet, 0), []
    monkeypatch.setattr(fleet_handlers, "activate_node", watched)
    with ThreadPoolExecutor() as threads:
        connect(fleet, 0)
    assert list(seen[0].result().values()) == [node.node_id]


def test_a_node_can_neither_read_nor_answer_anothers_message(fleet):
    (client, node), (other_client, other) = connect(fleet, 0), connect(fleet, 1)
    (sent,) = fleet.hub.push_messages([Message(pack({}), node.node_id, ROUND)])
    with pytest.raises(httpx.HTTPStatusError, match="401"):
        pull(other_client, node)
    reply = Message(pack({}), reply_to=pull(client, node))
    with pytest.raises(httpx.HTTPStatusError, match="403"):
        push(other_client, other, reply)
    reply.metadata.__dict__["_src_node_id"] = other.node_id
    push(other_client, other, reply)
    assert fleet.hub._mailbox.collect([sent], 0) == []


def test_the_fleet_serves_no_code_no_objects_and_no_sign_up(fleet):
    client, node = connect(fleet, 0)
    calls = [
        (client.GetFab, fab_pb2.GetFabRequest(node=node)),
        (client.PullObject, message_pb2.PullObjectRequest(node=node)),
        (client.RegisterNode, fleet_pb2.RegisterNodeFleetRequest(public_key=pem(fleet.keys[0]))),
    ]
    for call, request in calls:
        with pytest.raises(httpx.HTTPStatusError, match="404"):
            call(request)


def test_a_node_that_signs_off_is_not_waited_for_and_a_timeout_leaves_nothing_behind(fleet):
    client, node = connect(fleet, 0)
    assert (
        fleet.hub.send_and_receive([Message(pack({"n": 1}), node.node_id, ROUND)], timeout=0.01)
        == []
    )
    fleet.hub.push_messages([Message(pack({"n": 2}), node.node_id, ROUND)])
    assert unpack(pull(client, node).content)[0] == {"n": 2}
    client.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=node.node_id))
    (reply,) = fleet.hub.send_and_receive([Message(pack({}), node.node_id, ROUND)])
    assert reply.error.reason == "The node went offline."


def test_a_node_that_runs_out_of_memory_says_so_and_stays_in_the_job(fleet):
    def answer(task, request):
        return {"sum": torch.zeros(int(request["size"]), dtype=torch.uint8).sum()}

    app = site_app(lambda offer: (SimpleNamespace(answer=answer), {}), torch.device("cpu"))
    stop, connected = threading.Event(), threading.Event()
    arguments = (app, *fleet.line, fleet.keys[0], stop, connected.set)
    threading.Thread(target=serve_fleet, args=arguments, daemon=True).start()
    assert connected.wait(30)
    job, nodes = RemoteJob(fleet.hub.send_and_receive, "job"), list(fleet.hub.online().values())
    job.offer(nodes, {})
    exchange = job.exchange(nodes, ["Ada"])
    with pytest.raises(SiteMemoryError, match="Ada"):
        exchange("any", {0: {"size": torch.tensor(2**60)}})
    assert exchange("any", {0: {"size": torch.tensor(2)}})[0]["sum"] == 0
    stop.set()


@pytest.fixture
def run_node(fleet):
    stop, connected = threading.Event(), threading.Event()

    def run(join):
        arguments = (site_app(join, torch.device("cpu")), *fleet.line, fleet.keys[0], stop)
        threading.Thread(target=serve_fleet, args=(*arguments, connected.set), daemon=True).start()
        assert connected.wait(30)
        return next(iter(fleet.hub.online().values()))

    yield run
    stop.set()


def test_a_long_computation_keeps_its_heartbeat(fleet, run_node, monkeypatch):
    beats = set()

    def answer(task, request):
        def has_beaten():
            beats.add(fleet.hub._state.get_node_info()[0].online_until)
            return len(beats) > 2

        eventually(has_beaten)
        return {}

    monkeypatch.setattr(link, "BEAT_SECONDS", 0)
    node = run_node(lambda offer: (SimpleNamespace(answer=answer), {}))
    job = RemoteJob(fleet.hub.send_and_receive, "job")
    job.offer([node], {})
    assert job.ask("any", {node: {}}) == ({node: {}}, {})


def test_a_node_with_more_long_rounds_than_it_computes_answers_offers_and_stops_them(
    fleet, run_node
):
    working = set()

    def answer(task, request):
        working.add(task)
        try:
            while True:
                check_interrupted()
                time.sleep(0.01)
        finally:
            working.remove(task)

    node, sent = run_node(lambda offer: (SimpleNamespace(answer=answer), {})), []
    for name in map(str, range(participant.MAX_JOBS + 2)):
        assert RemoteJob(fleet.hub.send_and_receive, name).offer([node], {}) == ({node: {}}, {})
        sent += fleet.hub.push_messages([Message(pack({"job": name, "task": name}), node, ROUND)])
    eventually(lambda: len(working) == participant.MAX_JOBS)
    for message_id in sent[:-1]:
        fleet.hub._mailbox.withdraw(node, message_id)
    eventually(lambda: working == {name})


def test_a_site_is_closed_at_its_jobs_end_and_not_when_it_is_forgotten(
    fleet, run_node, monkeypatch
):
    joined, closed = [], []

    def join(offer):
        if offer["name"] == "undecided":
            return None, PENDING
        joined.append(name := offer["name"])
        return SimpleNamespace(answer=lambda *_: {}, close=lambda: closed.append(name)), offer

    monkeypatch.setattr(participant, "MAX_JOBS", 2)
    monkeypatch.setattr("fedworth.federation.coordinator.LEAVE_SECONDS", 60)
    node = run_node(join)
    jobs = {
        name: RemoteJob(fleet.hub.send_and_receive, name) for name in ("a", "b", "c", "undecided")
    }
    answers = [jobs[name].offer([node], {"name": name})[0][node] for name in [*"abac", "undecided"]]
    assert (joined, answers[-2:]) == (["a", "b", "c"], [{"name": "c"}, PENDING])
    forgot = {name for name, job in jobs.items() if job.ask("any", {node: {}})[1]}
    assert (forgot, closed) == ({"b", "undecided"}, [])
    jobs["a"].close()
    assert closed == ["a"]
