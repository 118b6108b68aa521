"""A real server on loopback, with nodes in threads of the test's process."""

import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch

from fedworth.federation.link import serve_fleet
from fedworth.federation.participant import site_app
from fedworth.tables import infer_schema, table_from
from fedworth_client import Client
from fedworth_client.node.consent import accept
from fedworth_client.node.folder import join_pool
from fedworth_marketplace import audit
from fedworth_server.app import serving
from fedworth_server.config.limits import Limits

CPU = torch.device("cpu")
FUNDS = 10_000_000


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


class Wrapped:
    """A site whose answers pass through `change(task, reply)`."""

    def __init__(self, site, change):
        self.site, self.change = site, change

    def answer(self, task, request):
        return self.change(task, self.site.answer(task, request))

    def close(self):
        self.site.close()


class Either:
    """Set as soon as one of two events is."""

    def __init__(self, own, shared):
        self.own, self.shared = own, shared

    def is_set(self):
        return self.own.is_set() or self.shared.is_set()

    def wait(self, seconds):
        return self.own.wait(seconds) or self.shared.is_set()


class Live:
    def __init__(self, folder, server, stack):
        self.folder, self.server, self.stop = folder, server, threading.Event()
        self.operator = stack.enter_context(Client(server.address, server.home.operator_key()))
        self.buyer_key = self.operator.create_buyer("buyer").key
        self.operator.deposit("buyer", FUNDS)
        self.buyer = stack.enter_context(Client(server.address, self.buyer_key))
        self.files = 0

    def write(self, frame):
        """A DataFrame or a mapping of arrays as a file. A path stays what it is."""
        if isinstance(frame, Path):
            return frame
        self.files += 1
        if isinstance(frame, dict):
            np.savez(path := self.folder / f"{self.files}.npz", **frame)
            return path
        frame.to_csv(path := self.folder / f"{self.files}.csv", index=False)
        return path

    def pool(self, name, sample, label, regression=False, **rules):
        """Unless the rules say otherwise it is linear and has no challenges, which is quicker."""
        rules = {
            "default_model": "logistic",
            "payout_rule": "proportional",
            "challenges": 0,
        } | rules
        schema = infer_schema(table_from(sample, name="sample"), label=label, regression=regression)
        return self.operator.create_pool(name, schema.to_json(), **rules)

    def join(self, pool, name, frame):
        path = self.write(frame)
        return join_pool(path.with_suffix(".node"), self.operator.invite(pool, name).code, path)

    def run(self, node, change=lambda task, reply: reply, *, stop=None, consent=accept):
        """`stop` ends this node alone. `consent` answers its offers."""

        def join(offer):
            site, acceptance = consent(node, CPU, offer)
            return site and Wrapped(site, change), acceptance

        connected = threading.Event()
        stop = Either(stop, self.stop) if stop else self.stop
        line = node.fleet, node.authority, node.key, stop, connected.set
        threading.Thread(
            target=partial(serve_fleet, site_app(join, CPU), *line), daemon=True
        ).start()
        assert connected.wait(60)
        return node

    def order(self, pool, validation, budget=100_000, seed=None, start=None, base=None, **settings):
        placed = self.buyer.submit(
            pool,
            self.write(validation),
            budget=budget,
            settings=settings,
            start=start,
            seed=seed,
            base=None if base is None else self.write(base),
        )
        return self.buyer.wait(placed.id, timeout=300)

    def shares(self, ended):
        assert ended.state == "settled", ended.reason
        return {share.name: share for share in self.buyer.result(ended.id).values}

    def audit(self):
        self.files += 1
        market, out = self.server.home.market, self.folder / f"export-{self.files}"
        audit.export(market.engine, out)
        report = audit.verify(out, market.verifier_key)
        assert audit.verify_live(market.engine, market.verifier_key, out / "checkpoint")
        return report


@contextmanager
def live_marketplace(folder, **options):
    # One buyer places all the orders of a module's tests.
    options.setdefault("limits", Limits(max_refunds_per_day=1000))
    with ExitStack() as stack:
        start, running = partial(serving, folder / "home", device="cpu", **options), ExitStack()
        server = stack.enter_context(running).enter_context(start())
        live = Live(folder, server, stack)

        @contextmanager
        def down():
            """The server is stopped for the length of the block."""
            port, fleet = (int(a.split(":")[-1]) for a in (server.address, server.fleet_address))
            running.close()
            yield
            live.server = running.enter_context(start(port=port, fleet_port=fleet))

        live.down = down
        stack.callback(live.stop.set)
        yield live
