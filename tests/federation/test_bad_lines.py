"""A node's process behind a line that is slow or breaks, and with a clock that is wrong."""

import contextlib
import math
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.superlink.routers.fleet.node_auth import authenticate_node

from fedworth.federation.coordinator import RemoteJob
from fedworth.federation.hub import Hub
from fedworth.federation.wire import MAX_MESSAGE_BYTES
from fedworth_server.home.folder import open_home
from fedworth_server.listening import bind, listening
from tests.support.bare_node import SILENCE_SECONDS
from tests.support.live import eventually

MIB = 2**20


class Line:
    """A relay on loopback. It takes `rate` bytes a second from the node, and cuts the connection
    on which the node's next `cut_after` bytes end."""

    def __init__(self, bound, port):
        self.rate = self.cut_after = math.inf
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        threading.Thread(target=self._accept, args=(bound, port), daemon=True).start()

    def _accept(self, bound, port):
        with contextlib.suppress(OSError):
            while True:
                node, hub = bound.accept()[0], socket.create_connection(("127.0.0.1", port))
                for ends in ((node, hub, True), (hub, node, False)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, upwards):
        with source, contextlib.suppress(OSError):
            while piece := source.recv(2**16):
                if upwards:
                    time.sleep(len(piece) / self.rate)
                    self.cut_after -= len(piece)
                    if self.cut_after < 0 and len(piece) > 2**12:
                        self.cut_after = math.inf
                        break
                sink.sendall(piece)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder, hub = tmp_path_factory.mktemp("node"), Hub(lambda key: True)
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "key.pem").write_bytes(key)
    (folder / "ahead").write_text("0")
    with contextlib.ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr("fedworth.federation.hub.POLL_SECONDS", SILENCE_SECONDS / 4)
        home = stack.enter_context(contextlib.closing(open_home(folder / "home")))
        inner, outer = (stack.enter_context(bind("127.0.0.1", 0)) for _ in range(2))
        tls = home.certificate_file, home.certificate_key_file
        stack.enter_context(listening(hub.app, inner, tls))
        stack.callback(hub.close)
        line, address = Line(outer, inner.getsockname()[1]), f"127.0.0.1:{outer.getsockname()[1]}"
        command = [sys.executable, "-m", "tests.support.bare_node", address, folder]
        process = stack.enter_context(subprocess.Popen(command, cwd=Path(__file__).parents[2]))
        stack.callback(process.kill)
        eventually(hub.online)
        (number,), job = hub.online().values(), RemoteJob(hub.send_and_receive, "job", 60)
        job.offer([number], {})

        def ask(size):
            """How many rounds the node had computed before, or else its failure."""
            answers, failures = job.ask("any", {number: {"size": torch.tensor(size)}})
            if failures:
                return failures[number]
            assert len(answers[number]["load"]) == size
            return int(answers[number]["computed"])

        yield SimpleNamespace(ask=ask, line=line, folder=folder, log=(folder / "log").read_text)


def test_a_reply_may_take_longer_than_the_timeout_and_than_its_signature_lasts(node, monkeypatch):
    def expired_once_the_body_is_there(request):
        assert not request._stream_consumed
        authenticate_node(request)

    before = node.ask(0)
    monkeypatch.setattr("fedworth.federation.hub.authenticate_node", expired_once_the_body_is_there)
    monkeypatch.setattr(node.line, "rate", 8 * MIB)
    assert node.ask(int(1.5 * SILENCE_SECONDS * node.line.rate)) == before + 1


@pytest.mark.parametrize("size", [MIB // 2, 4 * MIB], ids=["with a poll", "alone"])
def test_a_reply_that_is_cut_off_is_sent_again_and_not_computed_again(node, size):
    before, logged = node.ask(0), len(node.log())
    node.line.cut_after = size // 2
    assert node.ask(size) == before + 1
    assert node.line.cut_after == math.inf
    assert "Trying again." in node.log()[logged:]


def test_a_reply_over_the_limit_is_refused_by_name_and_the_node_goes_on(node):
    before, failure = node.ask(0), node.ask(MAX_MESSAGE_BYTES)
    assert (failure.kind, failure.reason) == ("refused", "The node's reply would pass 128 MiB.")
    assert node.ask(0) == before + 2


@pytest.mark.parametrize(("ahead", "side"), [(7, "ahead of"), (-3600, "behind")])
def test_a_node_whose_clock_goes_wrong_says_so_and_goes_on(node, ahead, side):
    before = node.ask(0)
    (node.folder / "ahead").write_text(str(ahead))
    assert node.ask(2 * MIB) == before + 1
    eventually(lambda: f"seconds {side} the server's. The node corrects for that." in node.log())
