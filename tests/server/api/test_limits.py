import ast
import io
import json
import pickle
import re
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pytest
import torch

from fedworth.errors import InputError, VerificationError
from fedworth_client import ApiError, Client, _export
from fedworth_server.config import limits
from fedworth_server.config.addresses import decide
from fedworth_server.orders import reading
from tests.server.api.test_api import assert_problem
from tests.support.live import eventually
from tests.support.market import VALIDATION
from tests.support.market_server import serving, stock

SMALL = {"max_upload_mib": 1, "max_players": 5, "max_trainings": 7, "max_weights": 50}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("limits"), max_open_valuations=2, **SMALL) as served:
        served.key = stock(served)
        served.headers = {"Authorization": f"Bearer {served.key}", "Idempotency-Key": "key"}
        with (
            httpx.Client(base_url=served.address, trust_env=False, timeout=60) as served.http,
            Client(served.address, served.key) as served.buyer,
        ):
            yield served


def begun(api, path, headers, body=b""):
    """A request whose body never ends."""
    line = socket.create_connection(("127.0.0.1", httpx.URL(api.address).port), timeout=20)
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    line.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{head}\r\n".encode() + body)
    return line


def status_of(line):
    with line:
        return int(line.recv(4096).split()[1])


FORM = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="validation"; filename="a.csv"\r\n\r\n'


@pytest.mark.parametrize(
    ("path", "keyed", "most"),
    [
        ("/v1/nodes", False, 16 * 2**10),
        ("/v1/valuations", False, 16 * 2**10),
        ("/v1/keys", True, 64 * 2**10),
        ("/v1/valuations", True, 2**20),
    ],
)
def test_a_large_body_is_refused_before_it_ends(api, path, keyed, most):
    headers = FORM | (api.headers if keyed else {})
    assert status_of(begun(api, path, headers | {"Content-Length": most + 1})) == 413
    chunk = b"%x\r\n%s\r\n" % (most + 1, PART.ljust(most + 1))
    assert status_of(begun(api, path, headers | {"Transfer-Encoding": "chunked"}, chunk)) == 413
    fits = api.http.post(path, headers=headers, content=PART.ljust(most))
    assert fits.status_code in (401, 422)


def test_a_wrong_key_is_refused_before_its_body_and_a_stalled_body_in_time(api, monkeypatch):
    headers = FORM | api.headers | {"Content-Length": 1000}
    assert status_of(begun(api, "/v1/valuations", headers | {"Authorization": "Bearer x"})) == 401
    monkeypatch.setattr(limits, "STALL_SECONDS", 0.05)
    assert status_of(begun(api, "/v1/valuations", headers, PART)) == 408


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"method": "shapley"}, "up to 8 trainings, and this server allows 7"),
        ({"method": "classwise"}, "up to 6 players, and this server allows 5"),
        ({"model": {"name": "mlp", "hidden": [20]}}, "82 weights, and this server allows 50"),
    ],
)
def test_an_order_past_a_stated_limit_is_refused(api, settings, why):
    assert SMALL.items() <= api.buyer.marketplace().limits.items()
    with pytest.raises(ApiError, match=why) as refusal:
        api.buyer.submit("pool", api.validation, budget=1, settings=settings)
    assert (refusal.value.status, api.buyer.account().held) == (413, 0)


def test_a_buyers_queue_is_bounded_and_cancelling_makes_room(api):
    def order(key):
        return api.buyer.submit(
            "pool", api.validation, budget=10, settings={"method": "loo"}, idempotency_key=key
        ).id

    first, second = order("1"), order("2")
    with pytest.raises(ApiError, match="2 valuations queued") as refusal:
        order("3")
    assert (refusal.value.status, refusal.value.retry_after, order("2")) == (429, 60, second)
    assert api.buyer.cancel(first).refund == 10
    for each in (order("3"), second, first):
        api.operator.cancel(each)
    assert api.buyer.account().balance == 100_000


def test_a_flood_is_refused_alone_and_the_sdk_waits_it_out(tmp_path):
    with serving(tmp_path, requests_per_second=4) as served:
        with httpx.Client(base_url=served.address, trust_env=False, timeout=60) as stranger:
            answers = (stranger.get("/v1/marketplace") for _ in range(200))
            refused = next(answer for answer in answers if answer.is_error)
            assert_problem(refused, 429, "4 requests a second")
            assert refused.headers["Retry-After"] == "1"
            headers = {"Authorization": f"Bearer {served.home.operator_key()}"}
            assert stranger.get("/v1/account", headers=headers).status_code == 200
            assert stranger.get("/healthz").status_code == 200
        assert {served.operator.account().role for _ in range(9)} == {"operator"}


def test_uploads_wait_in_turns_and_leave_the_api_its_threads(tmp_path, monkeypatch):
    release, read, inspect_files = threading.Event(), [], reading.inspect_files

    def slow(schema, files, limits):
        read.append(files[0][0])
        release.wait(60)
        return inspect_files(schema, files, limits)

    def quote(buyer):
        headers, files = (
            {"Authorization": f"Bearer {buyer.key}"},
            {"validation": (buyer.name, VALIDATION)},
        )
        return http.post("/v1/quotes/files", headers=headers, data={"pool": "pool"}, files=files)

    monkeypatch.setattr(reading, "inspect_files", slow)
    with (
        serving(tmp_path) as served,
        httpx.Client(base_url=served.address, trust_env=False, timeout=60) as http,
        ThreadPoolExecutor(70) as threads,
    ):
        stock(served)
        # More uploads than the API has threads. A buyer's third is refused, once two are waiting.
        buyers = [served.operator.create_buyer(f"B{number}") for number in range(22)]
        sent = [threads.submit(quote, buyer) for buyer in buyers for _ in range(3)]
        try:
            eventually(lambda: sum(each.done() for each in sent) == 22 and len(read) == 2)
            assert (served.operator.quote("pool").contributors, len(set(read))) == (3, 2)
            assert len(read) == 2
        finally:
            release.set()
        assert sorted(each.result().status_code for each in sent) == [200] * 44 + [429] * 22
    # The first two had their second turns only after most of the others' first.
    assert len(set(read[:12])) == 12


def test_every_list_is_paged(api):
    document = api.http.get("/openapi.json").json()
    lists = 0
    for path, methods in document["paths"].items():
        for operation in methods.values():
            answer = json.dumps(operation["responses"].get("200", {}))
            assert '"array"' not in answer, path
            if "Page_" in answer:
                limit = next(each for each in operation["parameters"] if each["name"] == "limit")
                lists += limit["schema"]["maximum"] == 500
    assert lists == 13
    headers = {"Authorization": f"Bearer {api.home.operator_key()}"}
    for path in ("/v1/nodes", "/v1/invitations", "/v1/keys"):
        walked, after = [], ""
        while after is not None:
            page = api.http.get(path, headers=headers, params={"limit": 2, "after": after}).json()
            walked, after = walked + page["items"], page["next"]
        assert walked == api.http.get(path, headers=headers).json()["items"]
        assert len(walked) > 2


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_upload_is_unpickled(api, tmp_path):
    trap = Trap(tmp_path / "sprung")
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(trap))
    np.savez(tmp_path / "a.npz", x=np.array([trap]), y=np.array([trap]))
    torch.save(trap, tmp_path / "a.safetensors")
    for file in tmp_path.glob("a.*"):
        for validation, start in ((file, None), (api.validation, file)):
            with pytest.raises(ApiError) as refusal:
                api.buyer.submit(
                    "pool", validation, budget=1, start=start, settings={"method": "loo"}
                )
            assert (refusal.value.status, file.name in str(refusal.value)) == (422, True)
    assert not trap.path.exists()
    pickle.loads((tmp_path / "a.pkl").read_bytes())
    assert trap.path.exists()


def test_no_source_file_can_unpickle():
    root, banned = Path(__file__).parents[3], {"pickle", "dill", "cloudpickle", "shelve", "marshal"}
    folders = ("core", "client", "marketplace", "server", "cli", "migrations")
    files = [path for folder in folders for path in (root / folder).rglob("*.py")]
    assert len(files) > 100
    for path in files:
        text = path.read_text()
        assert not re.search(r"(torch|joblib|jit)\.load\(|read_pickle|allow_pickle=True", text), (
            path
        )
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = {getattr(node, "module", None), *(each.name for each in node.names)}
                assert not names & banned, path


@pytest.mark.parametrize(("name", "size"), [("../outside", 1), ("entries.jsonl", 10**6)])
def test_an_export_writes_only_its_own_files_and_does_not_inflate(tmp_path, name, size):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, bytes(size))
    with pytest.raises(VerificationError, match="not an export"):
        _export.unpack(file, tmp_path / "export")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("host", "public_host", "url", "tls", "api", "fleet", "api_tls"),
    [
        ("127.0.0.1", None, None, True, "http://127.0.0.1:1", "127.0.0.1:2", False),
        ("::1", None, None, True, "http://[::1]:1", "[::1]:2", False),
        ("192.0.2.1", None, None, True, "https://192.0.2.1:1", "192.0.2.1:2", True),
        ("0.0.0.0", "m.example", None, True, "https://m.example:1", "m.example:2", True),
        ("0.0.0.0", "localhost", None, True, "https://localhost:1", "localhost:2", True),
        ("127.0.0.1", "m.example", None, True, "https://m.example:1", "m.example:2", True),
        ("::", None, "https://m.example/", True, "https://m.example", "m.example:2", True),
        ("::", "f.example", "https://m.example", False, "https://m.example", "f.example:2", False),
    ],
)
def test_beyond_loopback_the_api_speaks_tls(host, public_host, url, tls, api, fleet, api_tls):
    reach = decide(host, public_host, url, tls=tls)
    assert (reach.api(1), reach.fleet(2), reach.api_tls) == (api, fleet, api_tls)


@pytest.mark.parametrize(
    ("url", "tls", "why"),
    [
        (None, True, "cannot dial"),
        (None, False, "behind a proxy"),
        ("http://m.example", False, "reads https://"),
        ("https://user:secret@m.example", False, "reads https://"),
        ("https://m.example:port", False, "reads https://"),
    ],
)
def test_tls_is_off_only_for_a_proxy_with_an_https_address(url, tls, why):
    with pytest.raises(InputError, match=why):
        decide("0.0.0.0", None, url, tls=tls)
