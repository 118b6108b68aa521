"""What the node's receipts prove."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fedworth.errors import FedworthError
from fedworth_cli.arguments.options import Json
from fedworth_cli.node.options import DEFAULT_HOME, Home
from fedworth_cli.printing import output
from fedworth_cli.printing.receipts import say_receipts
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth.proofs import Receipt
    from fedworth_client.node.witness import Witness

Offline = Annotated[bool, Option("--offline", help="Ask the marketplace for nothing.")]


def receipts(home: Home = DEFAULT_HOME, offline: Offline = False, as_json: Json = False) -> None:
    """Fetch your new receipts, and list and verify all of them.

    \b
    Example:
      fedworth node receipts --offline
    """
    from fedworth_client.node.folder import open_witness

    witness = open_witness(home)
    with _verified(witness, offline=offline) as kept:
        say_receipts(kept, as_json=as_json)
        if kept and (head := witness.memory.kept()):
            output.note(f"They are in {witness.receipt_folder}. The verifier key is {head.key}")


def earnings(home: Home = DEFAULT_HOME, offline: Offline = False, as_json: Json = False) -> None:
    """Add up your verified receipts by month. They cover all of your nodes and pools.

    \b
    Example:
      fedworth node earnings --json
    """
    from fedworth_client.node.folder import open_enrolment

    node = open_enrolment(home)
    currency = Currency(node.currency, node.decimals)
    with _verified(node.witness, offline=offline) as kept:
        months: defaultdict[str, list[int]] = defaultdict(list)
        for receipt in kept:
            months[receipt.time[: len("YYYY-MM")]].append(receipt.amount)
        total = sum(receipt.amount for receipt in kept)
        if as_json:
            listed = [{"month": m, "jobs": len(p), "earned": sum(p)} for m, p in months.items()]
            unit = {"currency": currency.code, "decimals": currency.decimals}
            output.say_json(unit | {"earned": total, "months": listed})
            return
        if months:
            output.say_table(
                ["month (UTC)", "jobs", "earned"],
                ([m, f"{len(paid):,}", currency.number(sum(paid))] for m, paid in months.items()),
            )
        output.say(f"{node.contributor_name} has earned {currency.format(total)}.")


@contextmanager
def _verified(witness: "Witness", *, offline: bool) -> Iterator[list["Receipt"]]:
    """A fault is raised after the block: what is kept matters most when the marketplace is gone."""
    fault = None
    if not offline:
        try:
            witness.collect()
        except FedworthError as error:
            fault = error
    kept = witness.receipts()
    yield kept
    witness.check_asks(kept)
    if fault:
        raise FedworthError(f"No new receipts could be fetched. {fault}") from fault
    witness.memory.check_alarm()
