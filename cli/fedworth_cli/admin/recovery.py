"""`fedworth admin recover`: list and pay the payouts that a restore lost."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from fedworth.errors import InputError
from fedworth_cli.arguments.options import Json
from fedworth_cli.arguments.passphrase import PassphraseFile
from fedworth_cli.audit import Home, passphrase_of, verified
from fedworth_cli.printing import output
from fedworth_cli.serve import Database

if TYPE_CHECKING:
    from fedworth.proofs import Receipt
    from fedworth_marketplace.money.recoveries import Loss

app = Typer()


@app.command()
def recover(
    receipts: Annotated[list[Path], Argument(help="Nodes' receipts, or folders of them.")],
    home: Home,
    pay: Annotated[bool, Option("--pay", help="Pay what is owed. Otherwise only list it.")] = False,
    valuation: Annotated[str | None, Option(help="Only this one, by its id.")] = None,
    source: Annotated[
        str | None,
        Option("--from", metavar="ACCOUNT", help="A buyer, or `fees`. By default, who ordered."),
    ] = None,
    to: Annotated[
        list[str] | None,
        Option(metavar="ID=NAME", help="Who has joined again under a new id. Repeatable."),
    ] = None,
    database: Database = None,
    passphrase_file: PassphraseFile = None,
    as_json: Json = False,
) -> None:
    """List the payouts that a restore lost, from the nodes' receipts, and pay them once.

    \b
    fedworth admin recover receipts --home restored
    """
    from fedworth_marketplace.db.database import transaction
    from fedworth_marketplace.money import recoveries
    from fedworth_server.home.folder import read_home, signing, verifier_key

    payees = dict(each.partition("=")[::2] for each in to or ())
    if not all(payees.values()):
        raise InputError("--to reads ID=NAME: the id in the receipt, and the present account.")
    told = recoveries.Instructions(source, payees)
    found = [r for r in _read(receipts, verifier_key(home)) if valuation in (None, r.valuation)]
    if not found:
        raise InputError(f"There is no receipt{f' for {valuation}' * bool(valuation)} among these.")
    if pay:
        with signing(home, database, passphrase_of(home, passphrase_file)) as market:
            losses = recoveries.pay(market, found, told)
    else:
        with read_home(home, database) as engine, transaction(engine) as session:
            losses = recoveries.review(session, found, told)
    _say(losses, paying=pay, as_json=as_json)


def _read(places: list[Path], key: str) -> Iterator["Receipt"]:
    from fedworth.proofs import verify_receipt

    for place in places:
        for file in sorted(place.rglob("*.json")) if place.is_dir() else [place]:
            yield verified(file, verify_receipt, key)


def _say(losses: list["Loss"], *, paying: bool, as_json: bool) -> None:
    from fedworth_marketplace.money.currency import Currency

    document, rows, notes = [], [], dict[str, None]()
    seen = Counter[str]()
    for loss in losses:
        receipt, name = loss.receipt, loss.payee.name if loss.payee else loss.receipt.contributor
        currency, paid = Currency(receipt.currency, receipt.decimals), paying and not loss.obstacle
        amounts = {
            "receipt": receipt.amount,
            "paid": loss.owed * paid,
            "owed": loss.owed * (not paid),
        }
        about = {"valuation": receipt.valuation, "name": name, "time": receipt.time}
        document.append(
            about
            | amounts
            | {"contributor": receipt.contributor, "from": loss.source, "obstacle": loss.obstacle}
        )
        rows.append(
            about | {f"{what} ({currency.code})": currency.number(n) for what, n in amounts.items()}
        )
        seen[receipt.valuation] += receipt.amount
        if loss.obstacle:
            notes[f"{receipt.valuation}: {loss.obstacle}"] = None
        elif loss.owed and not paying:
            notes[f"{receipt.valuation}: --pay takes this from {loss.source_name}."] = None
    for receipt in (each.receipt for each in losses):
        if (rest := receipt.pot - seen[receipt.valuation]) > 0:
            missing = Currency(receipt.currency, receipt.decimals).format(rest)
            notes[f"{receipt.valuation}: receipts for {missing} of its pot are missing."] = None
    output.answer_rows(rows, document, as_json, left=3, none="The log holds all these payouts.")
    for note in notes:
        output.note(note)
