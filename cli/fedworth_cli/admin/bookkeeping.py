"""The operator's commands about money, which `fedworth admin` offers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from fedworth.errors import InputError
from fedworth_cli import statements
from fedworth_cli.arguments.options import IdempotencyKey, Json
from fedworth_cli.arguments.remote import Commands, Remote
from fedworth_cli.printing import output
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth_client import Batch

app = Commands()
app.command("statement")(statements.anyones)

Amount = Annotated[str, Argument(help="Like 1000.00.")]
# So that -5 is refused as an amount, and not as an option that doesn't exist.
_TAKES_AMOUNT = {"ignore_unknown_options": True}


@app.command()
def accounts(remote: Remote, as_json: Json = False) -> None:
    """List buyers' balances, contributors' earnings and your fees.

    \b
    fedworth admin accounts
    """
    client, currency = remote.connect()
    listed = [*client.buyers(), *client.contributors(), client.account()]
    if as_json:
        output.say_json(listed)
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
    remote: Remote,
    buyer: str,
    amount: Amount,
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
) -> None:
    """Record money that a buyer has paid you.

    \b
    fedworth admin deposit Acme 5000.00 --idempotency-key wire-7
    """
    client, currency = remote.connect()
    made = client.deposit(buyer, currency.parse(amount), idempotency_key=idempotency_key)
    said = (
        f"The deposit of {currency.format(made.amount)} is entry {made.entry} of the log. "
        f"{buyer} has {currency.format(made.balance)}."
    )
    output.answer(said, made, as_json)


@app.command(context_settings=_TAKES_AMOUNT)
def withdraw(
    remote: Remote,
    account: Annotated[str, Argument(help="A buyer's or a contributor's name or id, or `fees`.")],
    amount: Amount,
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
) -> None:
    """Take money out of an account. Record it first, then pay it.

    \b
    fedworth admin withdraw fees 25.00
    """
    client, currency = remote.connect()
    made = client.withdraw(account, currency.parse(amount), idempotency_key=idempotency_key)
    said = (
        f"The withdrawal of {currency.format(made.amount)} is entry {made.entry} of the log. "
        f"{currency.format(made.balance)} is left."
    )
    output.answer(said, made, as_json)


@app.command()
def reverse(
    remote: Remote,
    entry: Annotated[int, Argument(help="Its index in the log, as a statement shows it.")],
    reason: Annotated[str, Option(help="The account's owner sees it. The log holds its hash.")],
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
) -> None:
    """Undo a deposit, a withdrawal or a payment's mark.

    \b
    fedworth admin reverse 7 --reason 'The transfer bounced.'
    """
    client, currency = remote.connect()
    made = client.reverse(entry, reason, idempotency_key=idempotency_key)
    said = (
        f"Entry {made.entry} reverses entry {made.reverses}: "
        f"{currency.format(made.amount)} went back from {made.source} to {made.target}."
    )
    output.answer(said, made, as_json)


@app.command()
def close_period(
    remote: Remote, idempotency_key: IdempotencyKey = None, as_json: Json = False
) -> None:
    """Turn contributors' balances into a batch of payments.

    \b
    fedworth admin close-period
    """
    client, currency = remote.connect()
    closed = client.close_period(idempotency_key=idempotency_key)
    _say_batch(closed, currency, as_json)
    output.note(f"To export it: fedworth admin batch {closed.id} --csv payments.csv")


@app.command()
def batches(remote: Remote, as_json: Json = False) -> None:
    """List the batches of payments, newest first.

    \b
    fedworth admin batches
    """
    client, currency = remote.connect()
    found = client.batches()
    rows = [
        {
            "id": each.id,
            "closed (UTC)": f"{each.closed_at:%Y-%m-%d %H:%M}",
            **_totals(each, currency),
        }
        for each in found
    ]
    none = "There are no batches yet. `fedworth admin close-period` makes one."
    output.answer_rows(rows, found, as_json, left=2, none=none)


@app.command()
def batch(
    remote: Remote,
    batch: Annotated[str, Argument(help="Its id.")],
    csv: Annotated[
        Path | None, Option("--csv", metavar="FILE", help="Write those pending to a new file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a batch's payments, or export those that are still to be made.

    \b
    fedworth admin batch BATCH --csv payments.csv
    """
    if csv and as_json:
        raise InputError("Give either --csv or --json.")
    client, currency = remote.connect()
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
    remote: Remote,
    state: Literal["paid", "returned"],
    payments: Annotated[list[str], Argument(help="Their ids, from the batch.")],
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
) -> None:
    """Mark payments as paid, or as returned to their contributors' balances.

    \b
    fedworth admin mark paid PAYMENT
    """
    marked = []
    client, currency = remote.connect()
    for payment in payments:
        # Each is a request of its own, so a list that failed halfway can be sent again.
        own_key = idempotency_key and f"{idempotency_key}/{payment}"
        made = client.mark_payment(payment, state, idempotency_key=own_key)
        marked.append(made)
        (output.note if as_json else output.say)(
            f"{made.id}, {currency.format(made.amount)} to {made.name}, "
            f"is {made.state} as of entry {made.entry}."
        )
    if as_json:
        output.say_json(marked)


def _totals(shown: "Batch", currency: Currency) -> dict[str, str]:
    return {
        f"{state} ({currency.code})": currency.number(
            sum(each.amount for each in shown.payments if each.state == state)
        )
        for state in ("pending", "paid", "returned")
    }


def _say_batch(shown: "Batch", currency: Currency, as_json: bool) -> None:
    if as_json:
        output.say_json(shown)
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
