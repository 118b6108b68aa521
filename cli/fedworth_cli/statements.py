"""The commands with which anyone reads an account."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fedworth.errors import InputError
from fedworth_cli.arguments.options import DEFAULT_SERVER, Ca, Json, Key, Server, connect
from fedworth_cli.printing import output

if TYPE_CHECKING:
    from fedworth_client import StatementLine

After = Annotated[int, Option(min=0, metavar="ENTRY", help="Start after this entry of the log.")]
Csv = Annotated[Path | None, Option("--csv", metavar="FILE", help="Write it to a new CSV file.")]


def balance(
    as_json: Json = False, server: Server = DEFAULT_SERVER, key: Key = "", ca: Ca = None
) -> None:
    """Print your balance. Money in escrow or in a pending payment is not part of it.

    \b
    fedworth buy balance
    fedworth earn balance --json
    """
    with connect(server, key, ca) as (client, currency):
        account = client.account()
    if as_json:
        output.say_json(asdict(account))
        return
    output.say(currency.format(account.balance))
    if account.held:
        where = "escrow" if account.role == "buyer" else "pending payments"
        output.note(f"A further {currency.format(account.held)} is in {where}.")


def own(
    after: After = 0,
    csv: Csv = None,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """List every movement of your money, oldest first.

    \b
    fedworth buy statement --csv statement.csv
    fedworth earn statement --after 120
    """
    anyones(None, after, csv, as_json, server, key, ca)


def anyones(
    account: Annotated[
        str | None, Argument(help="A buyer's or a contributor's name or id. By default your fees.")
    ] = None,
    after: After = 0,
    csv: Csv = None,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """List every movement of an account's money, oldest first.

    \b
    fedworth admin statement Acme --csv acme.csv
    """
    if csv and as_json:
        raise InputError("Give either --csv or --json.")
    with connect(server, key, ca) as (client, currency):
        if csv:
            output.save_private(csv, client.statement_csv(account, after=after))
            output.note(f"The statement is in {csv}.")
            return
        lines = client.statement(account, after=after)
    if as_json:
        output.say_json([asdict(line) for line in lines])
    elif not lines:
        output.note(f"No money has moved {f'after entry {after}' if after else 'yet'}.")
    else:
        output.say_table(
            ["entry", "time (UTC)", "what", "amount", f"balance ({currency.code})"],
            [
                [
                    str(line.entry),
                    f"{line.time:%Y-%m-%d %H:%M}",
                    _describe(line),
                    currency.number(line.amount) if line.amount else "",
                    currency.number(line.balance),
                ]
                for line in lines
            ],
            left=3,
        )


def _describe(line: "StatementLine") -> str:
    wording = {
        "terms": f"budget of {line.reference}",
        "payout": f"earned in {line.reference}",
        "settled": f"fee of {line.reference}",
        "refunded": f"refund of {line.reference}",
        "payment": f"set aside for {line.reference}",
        "paid": f"{line.reference} was paid",
        "returned": f"{line.reference} was returned",
        "reversal": f"reversal of entry {line.reverses}: {line.reason}",
    }
    return wording.get(line.kind, line.kind)
