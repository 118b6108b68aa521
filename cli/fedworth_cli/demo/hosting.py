"""`fedworth demo --serve`: the marketplace stays up, for a visitor to try each role."""

import threading
from contextlib import suppress
from pathlib import Path

from fedworth_cli.demo.contributors import CONTRIBUTORS
from fedworth_cli.printing import output
from fedworth_client import Client
from fedworth_server.app import Server

BUYER = "buyer"
FUNDS = 1_000_000


def keep_serving(server: Server, validation: Path) -> None:
    """Until Ctrl-C."""
    keys = {"Operator": server.home.operator_key()}
    with Client(server.address, keys["Operator"]) as operator:
        operator.deposit(BUYER, FUNDS)
        keys["Buyer"] = operator.issue_key(BUYER).key
        keys["Contributor"] = operator.issue_key(CONTRIBUTORS[0].name).key
        keys["Auditor"] = operator.create_auditor("auditor").key
    lines = {
        "Console": server.address,
        **{f"{role} key": key for role, key in keys.items()},
        "Validation set": str(validation.absolute()),
    }
    with suppress(KeyboardInterrupt):
        output.say()
        for label, text in lines.items():
            output.say(f"{label + ':':<17}{text}")
        funds = server.home.market.currency.format(FUNDS)
        output.note(f"Sign in with a key. The buyer has {funds} to order with. Ctrl-C stops.")
        threading.Event().wait()
