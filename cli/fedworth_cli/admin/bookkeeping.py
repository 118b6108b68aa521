"""The operator's commands about money, which `fedworth admin` offers."""

from datetime import date
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fedworth_cli import statements
from fedworth_cli.arguments.groups import Commands
from fedworth_cli.arguments.options import IdempotencyKey, Json
from fedworth_cli.arguments.remote import Remote
from fedworth_cli.printing import output

if TYPE_CHECKING:
    from fedworth_client import Account, Client

app = Commands()
app.command("statement")(statements.anyones)

Amount = Annotated[str, Argument(help="Like 1000.00.")]
# So that -5 is refused as an amount, and not as an option that doesn't exist.
_TAKES_AMOUNT = {"ignore_unknown_options": True}


@app.command()
def accounts(remote: Remote, as_json: Json = False) -> None:
    """List buyers' balances, contributors' earnings and the operator's fees.

    \b
    fedworth admin accounts
    """
    client, currency = remote.connect()
    listed = [*client.buyers(), *client.contributors(), _operator(client)]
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
def ledger(
    remote: Remote,
    party: Annotated[str | None, Option(help="A name, an id or `fees`.")] = None,
    kind: Annotated[str | None, Option(help="Such as payout or deposit.")] = None,
    valuation: Annotated[str | None, Option(help="Its id, or the start of it.")] = None,
    start: statements.Start = None,
    end: statements.End = None,
    as_json: Json = False,
) -> None:
    """List the log's entries, oldest first. To check them, use `fedworth audit`.

    \b
    fedworth admin ledger --party Cleveland --kind payout --from 2027-01-01
    """
    from fedworth_marketplace.ledger.entries import read_entry

    client, currency = remote.connect()
    wanted = client.entries(party=party, kind=kind, valuation=valuation, start=start, end=end)
    found = [read_entry(content) for content in wanted]
    names = {each.id: each.name for each in (*client.buyers(), *client.contributors())}
    rows = []
    for entry in found:
        moved = entry.event.transfer()
        parties = (
            [moved.source, moved.target] if moved else [getattr(entry.event, "contributor", "")]
        )
        rows.append(
            {
                "entry": str(entry.index),
                "time (UTC)": entry.time[: len("YYYY-MM-DD hh:mm")].replace("T", " "),
                "kind": entry.event.kind,
                "valuation": getattr(entry.event, "valuation", ""),
                "parties": " to ".join(names.get(each, each.partition(":")[0]) for each in parties),
                f"amount ({currency.code})": currency.number(moved.amount) if moved else "",
            }
        )
    document = [entry.model_dump() for entry in found]
    output.answer_rows(rows, document, as_json, left=5, none="There are no such entries.")


def _operator(client: "Client") -> "Account":
    """The account of the fees, which an auditor can read only through its statement."""
    from fedworth_client import Account

    own = client.account()
    if own.role == "operator":
        return own
    key = next(each for each in client.api_keys() if each.role == "operator")
    balance = client.statement(key.account, start=date.max).closing_balance
    assert balance is not None
    return Account(key.account, key.role, key.name, balance, held=0)
