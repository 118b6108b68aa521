"""The real API on a loopback port. The test plays the coordinator."""

import socket
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import uvicorn

from fedworth_client import Client, join
from fedworth_server.api import create_app
from fedworth_server.config.limits import Limits
from fedworth_server.home.folder import open_home
from tests.support.market import SCHEMA, VALIDATION, node_key

FLEET = "127.0.0.1:9092"


@contextmanager
def serving(folder, *, tls=False, currency=None, database=None, guarded=False, port=0, **limits):
    """Unless it is `guarded`, it signs on after a rollback, as a dishonest operator's would."""
    home = open_home(folder / "home", currency=currency, database=database)
    if not guarded:
        home.market.published = None
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    served = SimpleNamespace(
        home=home,
        market=home.market,
        address=f"http{'s' * tls}://127.0.0.1:{listener.getsockname()[1]}",
        online=set(),
        keys={},
        wake=lambda: None,
        statistics=SimpleNamespace(
            alive=True, running_jobs=0, rounds=0, round_seconds=0.0, trainings=0, drops=0
        ),
        validation=folder / "validation.csv",
    )
    served.validation.write_bytes(VALIDATION)
    app = create_app(
        home,
        address=served.address,
        fleet_address=FLEET,
        online=lambda: served.online,
        wake=lambda: served.wake(),
        statistics=lambda: served.statistics,
        limits=Limits(**{"requests_per_second": 10_000} | limits),
    )
    files = {"ssl_certfile": home.certificate_file, "ssl_keyfile": home.certificate_key_file}
    server = uvicorn.Server(
        uvicorn.Config(
            app, log_config=None, ws="none", timeout_graceful_shutdown=1, **(files if tls else {})
        )
    )
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        while thread.is_alive() and not server.started:
            time.sleep(0.005)
        with Client(served.address, home.operator_key(), ca=home.ca_file) as served.operator:
            yield served
    finally:
        server.should_exit = True
        thread.join()
        listener.close()
        home.close()


def enrol(served, name, pool="pool"):
    key, pem = node_key()
    served.keys[pem] = key
    return join(served.operator.invite(pool, name).code, pem)


def stock(served, names=("Ada", "Ben", "Cyd"), **rules):
    """A pool with contributors, and a buyer with 1,000.00. Returns the buyer's key."""
    served.operator.create_pool("pool", SCHEMA, **{"payout_rule": "proportional"} | rules)
    for name in names:
        enrol(served, name)
    key = served.operator.create_buyer("Acme").key
    served.operator.deposit("Acme", 100_000)
    return key
