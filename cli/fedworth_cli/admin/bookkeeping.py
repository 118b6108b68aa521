"""The operator's commands about money, which `fedworth admin` offers."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from fedworth.errors import InputError
from fedworth_cli import statements
from fedworth_cli.arguments.options import (
    DEFAULT_SERVER,
    Ca,
    IdempotencyKey,
    Json,
    Key,
    Server,
    connect,
)
from fedworth_cli.printing import output
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth_client import Batch

app = Typer()
app.command("statement")(statements.anyones)

Amount = Annotated[str, Argument(help="Like 1000.00.")]
# So that -5 is refused as an amount, and not as an option that doesn't exist.
_TAKES_AMOUNT = {"ignore_unknown_options": True}


@app.command()
def accounts(
    as_json: Json = False, server: Server = DEFAULT_SERVER, key: Key = "", ca: Ca = None
) -> None:
    """List buyers' balances, contributors' earnings and your fees.

    \b
    fedworth admin accounts
    """
    with connect(server, key, ca) as (client, currency):
        listed = [*client.buyers(), *client.contributors(), client.account()]
    if as_json:
        output.say_json([asdict(each) for each in listed])
        return
    output.say_table(
        ["name", "role", "id", "held", f"balance ({currency.code})"],
        [
            [each.name, each.role, each.id, *map(currency.number, (each.held, each.balance))]
            for each in listed
        ],
        left=3,
    )


@app.command(context_settings=_TAKES_AMOUNT)
def deposit(
    buyer: str,
    amount: Amount,
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Record money that a buyer has paid you.

    \b
    fedworth admin deposit Acme 5000.00 --idempotency-key wire-7
    """
    with connect(server, key, ca) as (client, currency):
        made = client.deposit(buyer, currency.parse(amount), idempotency_key=idempotency_key)
    if as_json:
        output.say_json(asdict(made))
        return
    output.say(
        f"The deposit of {currency.format(made.amount)} is entry {made.entry} of the log. "
        f"{buyer} has {currency.format(made.balance)}."
    )


@app.command(context_settings=_TAKES_AMOUNT)
def withdraw(
    account: Annotated[str, Argument(help="A buyer's or a contributor's name or id, or `fees`.")],
    amount: Amount,
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Take money out of an account. Record it first, then pay it.

    \b
    fedworth admin withdraw fees 25.00
    """
    with connect(server, key, ca) as (client, currency):
        made = client.withdraw(account, currency.parse(amount), idempotency_key=idempotency_key)
    if as_json:
        output.say_json(asdict(made))
        return
    output.say(
        f"The withdrawal of {currency.format(made.amount)} is entry {made.entry} of the log. "
        f"{currency.format(made.balance)} is left."
    )


@app.command()
def reverse(
    entry: Annotated[int, Argument(help="Its index in the log, as a statement shows it.")],
    reason: Annotated[str, Option(help="The account's owner sees it. The log holds its hash.")],
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Undo a deposit, a withdrawal or a payment's mark.

    \b
    fedworth admin reverse 7 --reason 'The transfer bounced.'
    """
    with connect(server, key, ca) as (client, currency):
        made = client.reverse(entry, reason, idempotency_key=idempotency_key)
    if as_json:
        output.say_json(asdict(made))
        return
    output.say(
        f"Entry {made.entry} reverses entry {made.reverses}: "
        f"{currency.format(made.amount)} went back from {made.source} to {made.target}."
    )


@app.command()
def close_period(
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Turn contributors' balances into a batch of payments.

    \b
    fedworth admin close-period
    """
    with connect(server, key, ca) as (client, currency):
        closed = client.close_period(idempotency_key=idempotency_key)
    _say_batch(closed, currency, as_json)
    output.note(f"To export it: fedworth admin batch {closed.id} --csv payments.csv")


@app.command()
def batches(
    as_json: Json = False, server: Server = DEFAULT_SERVER, key: Key = "", ca: Ca = None
) -> None:
    """List the batches of payments, newest first.

    \b
    fedworth admin batches
    """
    with connect(server, key, ca) as (client, currency):
        found = client.batches()
    if as_json:
        output.say_json([asdict(each) for each in found])
    elif not found:
        output.note("There are no batches yet. `fedworth admin close-period` makes one.")
    else:
        states = ("pending", "paid", "returned")
        output.say_table(
            ["id", "closed (UTC)", *(f"{state} ({currency.code})" for state in states)],
            [
                [
                    each.id,
                    f"{each.closed_at:%Y-%m-%d %H:%M}",
                    *(
                        currency.number(sum(p.amount for p in each.payments if p.state == state))
                        for state in states
                    ),
                ]
                for each in found
            ],
            left=2,
        )


@app.command()
def batch(
    batch: Annotated[str, Argument(help="Its id.")],
    csv: Annotated[
        Path | None, Option("--csv", metavar="FILE", help="Write those pending to a new file.")
    ] = None,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Show a batch's payments, or export those that are still to be made.

    \b
    fedworth admin batch BATCH --csv payments.csv
    """
    if csv and as_json:
        raise InputError("Give either --csv or --json.")
    with connect(server, key, ca) as (client, currency):
        if csv:
            output.save_private(csv, client.batch_csv(batch))
            output.note(
                f"The pending payments are in {csv}. Make them, then mark each: "
                "fedworth admin mark paid PAYMENT..."
            )
        else:
            _say_batch(client.batch(batch), currency, as_json)


@app.command()
def mark(
    state: Literal["paid", "returned"],
    payments: Annotated[list[str], Argument(help="Their ids, from the batch.")],
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Mark payments as paid, or as returned to their contributors' balances.

    \b
    fedworth admin mark paid PAYMENT
    """
    marked = []
    with connect(server, key, ca) as (client, currency):
        for payment in payments:
            # Each is a request of its own, so a list that failed halfway can be sent again.
            own_key = idempotency_key and f"{idempotency_key}/{payment}"
            made = client.mark_payment(payment, state, idempotency_key=own_key)
            marked.append(asdict(made))
            (output.note if as_json else output.say)(
                f"{made.id}, {currency.format(made.amount)} to {made.name}, "
                f"is {made.state} as of entry {made.entry}."
            )
    if as_json:
        output.say_json(marked)


def _say_batch(shown: "Batch", currency: Currency, as_json: bool) -> None:
    if as_json:
        output.say_json(asdict(shown))
    else:
        rows = [
            [each.id, each.name, each.state, str(each.entry), currency.number(each.amount)]
            for each in shown.payments
        ]
        total = currency.number(sum(each.amount for each in shown.payments))
        output.say(f"{shown.id}, closed {shown.closed_at:%Y-%m-%d %H:%M} UTC\n")
        output.say_table(
            ["payment", "contributor", "state", "entry", f"amount ({currency.code})"],
            [*rows, ["(total)", "", "", "", total]],
            left=3,
        )
    for each in shown.carried_over:
        output.note(
            f"{each.name} had no payment details, so {currency.format(each.amount)} "
            "was carried over."
        )
