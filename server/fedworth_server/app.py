"""A marketplace's one process: the API, the fleet that nodes dial, and the coordinator."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fedworth.federation.hub import Hub
from fedworth.learning import full_precision, pick_device
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties import contributors
from fedworth_server.api import create_app
from fedworth_server.config.addresses import decide
from fedworth_server.config.limits import Limits
from fedworth_server.home.folder import Home, open_home, sole_use
from fedworth_server.jobs.coordinator import MAX_JOBS, Coordinator
from fedworth_server.jobs.retention import sweeping
from fedworth_server.listening import bind, listening


@dataclass(frozen=True)
class Server:
    home: Home
    address: str
    """The API's URL."""
    fleet_address: str


@contextmanager
def serving(
    folder: Path,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    fleet_port: int = 0,
    public_host: str | None = None,
    public_url: str | None = None,
    tls: bool = True,
    currency: Currency | None = None,
    database: str | None = None,
    passphrase: bytes | None = None,
    device: str = "auto",
    max_jobs: int = MAX_JOBS,
    limits: Limits | None = None,
) -> Iterator[Server]:
    """Serve until the block ends.

    `host` is the interface to listen on, and `public_host` the name by which others reach it.
    `public_url` is the API's address where a proxy stands before it.
    """
    place, reach = pick_device(device), decide(host, public_host, public_url, tls=tls)
    limits = limits or Limits()
    with full_precision(), ExitStack() as stack:
        api_socket, fleet_socket = (stack.enter_context(bind(host, p)) for p in (port, fleet_port))
        stack.enter_context(sole_use(folder))
        home = open_home(
            folder, hosts=reach.names, currency=currency, database=database, passphrase=passphrase
        )
        stack.callback(home.close)
        stack.enter_context(sweeping(home.market))

        files = home.certificate_file, home.certificate_key_file
        address = reach.api(api_socket.getsockname()[1])
        fleet_address = reach.fleet(fleet_socket.getsockname()[1])
        hub = Hub(partial(_is_registered, home.market))
        coordinator = Coordinator(home.market, hub, place, limits, most_jobs=max_jobs)
        api = create_app(
            home,
            address=address,
            fleet_address=fleet_address,
            online=hub.online,
            wake=coordinator.wake,
            statistics=coordinator.statistics,
            limits=limits,
        )
        stack.enter_context(listening(hub.app, fleet_socket, files, passphrase))
        worker = threading.Thread(target=coordinator.work, daemon=True)
        worker.start()
        # These run last first: no new job, then no more waiting for nodes, then the jobs' end.
        stack.callback(worker.join)
        stack.callback(hub.close)
        stack.callback(coordinator.stop)
        stack.enter_context(
            listening(api, api_socket, files if reach.api_tls else None, passphrase)
        )
        # Before the API closes, too: a node checks each offer there, and would refuse it.
        stack.callback(coordinator.stop)
        yield Server(home, address, fleet_address)


def _is_registered(market: Marketplace, public_key: str) -> bool:
    with market.read() as session:
        return contributors.is_registered(session, public_key)
