"""The real API on a loopback port. The test plays the coordinator."""

from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

from fedworth_client import Client, join
from fedworth_server.api import create_app
from fedworth_server.config.limits import Limits
from fedworth_server.home.folder import open_home
from fedworth_server.listening import bind, listening
from tests.support.market import SCHEMA, VALIDATION, node_key
from tests.support.ports import deaf_address


@contextmanager
def serving(folder, *, tls=False, currency=None, database=None, guarded=False, port=0, **limits):
    """Unless it is `guarded`, it signs on after a rollback, as a dishonest operator's would."""
    with ExitStack() as stack:
        home = open_home(folder / "home", currency=currency, database=database)
        stack.enter_context(closing(home))
        if not guarded:
            home.market.published = None
        listener = stack.enter_context(bind("127.0.0.1", port))
        served = SimpleNamespace(
            home=home,
            market=home.market,
            address=f"http{'s' * tls}://127.0.0.1:{listener.getsockname()[1]}",
            fleet_address=stack.enter_context(deaf_address()),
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
            fleet_address=served.fleet_address,
            online=lambda: served.online,
            wake=lambda: served.wake(),
            statistics=lambda: served.statistics,
            limits=Limits(**{"requests_per_second": 10_000} | limits),
        )
        files = home.certificate_file, home.certificate_key_file
        stack.enter_context(listening(app, listener, files if tls else None))
        with Client(served.address, home.operator_key(), ca=home.ca_file) as served.operator:
            yield served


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
