"""The demo's steps. All but starting the server and the audit go through the public API."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import torch

from fedworth import FedworthError, load_model
from fedworth.engine import Settings
from fedworth.tables import infer_schema, read_table
from fedworth_cli.audit import verdict
from fedworth_cli.buy.commands import follow
from fedworth_cli.buy.purchases import say_result
from fedworth_cli.demo.contributors import (
    BASE_FILE,
    BASE_ROWS,
    CONTRIBUTORS,
    LABEL,
    VALIDATION_FILE,
    write_files,
)
from fedworth_cli.demo.hosting import BUYER, keep_serving
from fedworth_cli.demo.nodes import NodeProcess, node_processes, stop
from fedworth_cli.printing import output
from fedworth_client import Client
from fedworth_client.node.folder import open_witness
from fedworth_client.node.policy import Policy, write_policy
from fedworth_marketplace import audit
from fedworth_server.app import Server, serving

POOL = "digits"
BUDGET = 100_000
FEE_BASIS_POINTS = 500
DEFAULT_ASK = 1_000
OWN_ASKS = {"tiny": Decimal("50.00")}
"""More than its few rows earn, so it is left out."""
MIN_GAIN = 0.25
MAX_TRAININGS = 1000
"""Eight contributors are enumerated in far fewer. Class-wise, their cells are sampled."""
CONNECT_SECONDS = 120


def play(home: Path, method: str, *, stay: bool) -> None:
    settings = {"method": method, "max_trainings": MAX_TRAININGS}
    # This also loads the model, once, before the nodes are forked.
    Settings.from_json(settings, default_model="auto")
    # The coordinator shares this machine's cores with the nodes.
    torch.set_num_threads(1)
    with (
        _state_in(home / "demo" / "state"),
        node_processes(len(CONTRIBUTORS)) as nodes,
        serving(home) as server,
    ):
        try:
            _trade(server, nodes, home / "demo", settings)
            _verify(server, home / "demo")
            if stay:
                keep_serving(server, home / "demo" / VALIDATION_FILE)
        finally:
            # Before the server goes, or they would each report a lost connection.
            stop(nodes)


def _verify(server: Server, folder: Path) -> None:
    _step(6, "Each node verifies its receipt. An auditor checks the whole log offline.")
    for node in folder.glob("*.node"):
        open_witness(node).collect()
    market = server.home.market
    audit.export(market.engine, folder / "export")
    output.say(verdict(audit.verify(folder / "export", market.verifier_key)))


@contextmanager
def _state_in(folder: Path) -> Iterator[None]:
    """The demo's clients remember its log there, and not in the user's own folders."""
    before = os.environ.get("FEDWORTH_STATE")
    os.environ["FEDWORTH_STATE"] = str(folder)
    try:
        yield
    finally:
        if before is None:
            del os.environ["FEDWORTH_STATE"]
        else:
            os.environ["FEDWORTH_STATE"] = before


def _trade(
    server: Server, nodes: list[NodeProcess], folder: Path, settings: dict[str, object]
) -> None:
    currency = server.home.market.currency
    validation, files = write_files(folder)
    held = read_table(validation)
    with Client(server.address, server.home.operator_key()) as operator:
        _step(1, f"The operator serves {server.address}, opens a pool and funds a buyer.")
        schema = infer_schema(held, label=LABEL).to_json()
        operator.create_pool(
            POOL, schema, fee_basis_points=FEE_BASIS_POINTS, default_ask=DEFAULT_ASK
        )
        buyer_key = operator.create_buyer(BUYER).key
        operator.deposit(BUYER, BUDGET)

        _step(2, f"{len(nodes)} contributors join. Each node is a process, on Flower over TLS.")
        policy = Policy(models=("logistic",))
        output.note("   They allow the linear model, and not trees, whose sums show more of a row.")
        own = ", ".join(f"{name} asks {ask}" for name, ask in OWN_ASKS.items())
        output.note(f"   None is in a model for under {currency.format(DEFAULT_ASK)}, and {own}.")
        if Settings.from_json(settings).by_class:
            policy = replace(policy, fewest_rows_per_player=1)
            output.note("   Their policies allow a class of one row, which the default refuses.")
        for count, (node, name) in enumerate(zip(nodes, files, strict=True), 1):
            invitation = operator.invite(POOL, name).code
            (home := folder / f"{name}.node").mkdir(mode=0o700)
            write_policy(home, replace(policy, ask=OWN_ASKS.get(name)))
            node.join_and_run(home, invitation, files[name])
            _await_node(operator, node, online=count)

    with Client(server.address, buyer_key) as buyer:
        _step(
            3,
            f"The buyer sends its own {BASE_ROWS} rows and {len(held)} to score on, "
            f"and puts {currency.format(BUDGET)} in escrow.",
        )
        placed = buyer.submit(
            POOL,
            validation,
            budget=BUDGET,
            settings=settings,
            base=folder / BASE_FILE,
            min_gain=MIN_GAIN,
        )
        output.note(f"   It pays only for {placed.guarantee}.")
        _step(4, "The nodes keep their files, and train a model for each coalition, all at once.")
        settled = follow(buyer, currency, placed.id)
        (folder / "model.safetensors").write_bytes(buyer.model(placed.id))

    right = load_model(folder / "model.safetensors").predict(validation) == held.texts(LABEL)
    how = "all that the method needs" if settled.summary["exact"] else "a sample of coalitions"
    _step(
        5,
        f"{settled.summary['trainings']:,} trainings covered {how}. "
        f"The bought model gets {right.mean():.0%} of the {len(held)} right, and the buyer's own "
        f"{settled.summary['scores']['baseline']['accuracy']:.0%}.",
    )
    output.say()
    say_result(settled, currency)
    output.say()


def _await_node(operator: Client, node: NodeProcess, online: int) -> None:
    """One at a time, so that the table lists contributors in the same order every time."""
    deadline = time.monotonic() + CONNECT_SECONDS
    while operator.pool(POOL).online < online:
        if not node.process.is_alive() or time.monotonic() > deadline:
            raise FedworthError("A node did not come online. Its error is above.")
        time.sleep(0.02)


def _step(number: int, text: str) -> None:
    output.note(f"{number}. {text}")
