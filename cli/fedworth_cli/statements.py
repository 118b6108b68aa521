"""The commands with which anyone reads an account."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fedworth.errors import InputError
from fedworth_cli.arguments.options import Json
from fedworth_cli.arguments.remote import Remote
from fedworth_cli.printing import output

if TYPE_CHECKING:
    from fedworth_client import StatementLine

After = Annotated[int, Option(min=0, metavar="ENTRY", help="Start after this entry of the log.")]
Start = Annotated[
    str | None, Option("--from", metavar="DAY", help="The first day in UTC, like 2027-01-01.")
]
End = Annotated[str | None, Option("--to", metavar="DAY", help="The last day, which is included.")]
Csv = Annotated[Path | None, Option("--csv", metavar="FILE", help="Write it to a new CSV file.")]


def balance(remote: Remote, as_json: Json = False) -> None:
    """Print your balance. Money in escrow or in a pending payment is not part of it.

    \b
    fedworth buy balance
    fedworth earn balance --json
    """
    client, currency = remote.connect()
    account = client.account()
    if as_json:
        output.say_json(account)
        return
    output.say(currency.format(account.balance))
    if account.held:
        where = "escrow" if account.role == "buyer" else "pending payments"
        output.note(f"A further {currency.format(account.held)} is in {where}.")


def own(
    remote: Remote,
    after: After = 0,
    start: Start = None,
    end: End = None,
    csv: Csv = None,
    as_json: Json = False,
) -> None:
    """List every movement of your money, oldest first.

    \b
    fedworth buy statement --csv statement.csv
    fedworth earn statement --from 2027-01-01 --to 2027-01-31
    """
    anyones(remote, None, after, start, end, csv, as_json)


def anyones(
    remote: Remote,
    account: Annotated[
        str | None, Argument(help="A buyer's or a contributor's name or id. By default your fees.")
    ] = None,
    after: After = 0,
    start: Start = None,
    end: End = None,
    csv: Csv = None,
    as_json: Json = False,
) -> None:
    """List every movement of an account's money, oldest first.

    \b
    fedworth admin statement Acme --from 2027-01-01 --to 2027-01-31 --csv acme.csv
    """
    if csv and as_json:
        raise InputError("Give either --csv or --json.")
    if after and (start or end):
        raise InputError("Give either --after, or a period by --from and --to.")
    client, currency = remote.connect()
    if csv:
        output.save_private(csv, client.statement_csv(account, after=after, start=start, end=end))
        output.note(f"The statement is in {csv}.")
        return
    lines = client.statement(account, after=after, start=start, end=end)
    rows = [
        {
            "entry": str(line.entry),
            "time (UTC)": f"{line.time:%Y-%m-%d %H:%M}",
            "what": _describe(line),
            "amount": currency.number(line.amount) if line.amount else "",
            f"balance ({currency.code})": currency.number(line.balance),
        }
        for line in lines
    ]
    if not (start or end):
        none = f"No money has moved {f'after entry {after}' if after else 'yet'}."
        output.answer_rows(rows, lines, as_json, left=3, none=none)
        return
    opening, closing = lines.opening_balance or 0, lines.closing_balance or 0
    if as_json:
        output.say_json({"opening_balance": opening, "closing_balance": closing, "lines": lines})
        return
    output.say_table(
        ["entry", "time (UTC)", "what", "amount", f"balance ({currency.code})"],
        [
            ["", start or "", "opening balance", "", currency.number(opening)],
            *(list(row.values()) for row in rows),
            ["", end or "", "closing balance", "", currency.number(closing)],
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
        "recovery": f"recovered payout of {line.reference}",
        "reversal": f"reversal of entry {line.reverses}: {line.reason}",
    }
    return wording.get(line.kind, line.kind)
