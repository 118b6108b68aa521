"""The operator's commands that pay contributors, which `fedworth admin` offers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from fedworth.errors import InputError
from fedworth_cli.arguments.groups import Commands
from fedworth_cli.arguments.options import IdempotencyKey, Json
from fedworth_cli.arguments.remote import Remote
from fedworth_cli.printing import output
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth_client import Batch, Payment

app = Commands()


@app.command()
def payees(remote: Remote, as_json: Json = False) -> None:
    """List contributors' payment details, and when each last changed.

    \b
    fedworth admin payees
    """
    found = remote.client.payees()
    rows = [
        {
            "contributor": each.name or "",
            "payee": each.payee,
            "destination": each.destination,
            "IBAN": "valid" if each.iban else "unchecked",
            "changed (UTC)": f"{each.updated_at:%Y-%m-%d %H:%M}",
            "state": "held" if each.held else "",
            "entry": str(each.entry or ""),
        }
        for each in found
    ]
    output.answer_rows(rows, found, as_json, left=6, none="Nobody has payment details yet.")
    if any(each.held for each in found):
        output.note(
            "Ask each who is held if the change is its own: fedworth admin confirm-payee ENTRY"
        )


@app.command()
def confirm_payee(
    remote: Remote,
    entry: Annotated[int, Argument(help="That of the details, from `admin payees`.")],
    as_json: Json = False,
) -> None:
    """Confirm changed payment details, which releases the payments to them.

    Ask the contributor first, by a way that you already trust: anyone with its key can change them.

    \b
    fedworth admin confirm-payee 31
    """
    made = remote.client.confirm_payment_details(entry)
    output.answer(f"{made.name} is paid to {made.payee}, {made.destination}.", made, as_json)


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
    files = "--sepa bank.xml --csv rest.csv" if _by_sepa(closed) else "--csv payments.csv"
    output.note(f"To export it: fedworth admin batch {closed.id} {files}")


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
    sepa: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a new SEPA file. --csv then gets only the rest."),
    ] = None,
    payer: Annotated[
        str, Option(envvar="FEDWORTH_PAYER", help="For --sepa: the holder of your bank account.")
    ] = "",
    iban: Annotated[str, Option(envvar="FEDWORTH_IBAN", help="For --sepa: that account.")] = "",
    bic: Annotated[str, Option(envvar="FEDWORTH_BIC", help="For --sepa: its bank.")] = "",
    day: Annotated[
        str | None, Option(help="For --sepa: when to pay, like 2027-02-01. By default, today.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a batch's payments, or export those that are still to be made.

    \b
    fedworth admin batch BATCH --csv payments.csv
    fedworth admin batch BATCH --sepa bank.xml --payer Market --iban IBAN --bic BIC --csv rest.csv
    """
    if (csv or sepa) and as_json:
        raise InputError("Give either --csv or --json." if csv else "Give either --sepa or --json.")
    if sepa and not (payer and iban and bic):
        raise InputError("A SEPA file names your own account. Give --payer, --iban and --bic.")
    client, currency = remote.connect()
    shown = client.batch(batch)
    if not (csv or sepa):
        _say_batch(shown, currency, as_json)
        return
    if sepa:
        if csv and (csv.exists() or csv.resolve() == sepa.resolve()):
            raise InputError(f"{csv} is taken. Name a new file.")
        content = client.batch_sepa(batch, payer=payer, iban=iban, bic=bic, day=day)
        output.save_private(sepa, content)
        taken = _by_sepa(shown)
        total = currency.format(sum(each.amount for each in taken))
        output.note(f"{sepa} pays {total} to {len(taken):,} of the batch's contributors.")
        for each in shown.payments:
            if each.state == "pending" and not each.sepa:
                output.note(f"It cannot pay {currency.format(each.amount)} to {each.name}.")
    if csv:
        output.save_private(csv, client.batch_csv(batch, without_sepa=bool(sepa)))
        output.note(f"The {'other' if sepa else 'pending'} payments are in {csv}.")
    _note_doubts(shown, currency)
    output.note("Make the payments, then mark each: fedworth admin mark paid PAYMENT...")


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


def _by_sepa(shown: "Batch") -> list["Payment"]:
    return [each for each in shown.payments if each.state == "pending" and each.sepa]


def _note_doubts(shown: "Batch", currency: Currency) -> None:
    for each in [*shown.held, *shown.payments]:
        what = f"{each.id}, {currency.format(each.amount)} to {each.name},"
        if each.details_replaced and each.state in ("held", "pending"):
            output.note(
                f"{what} is {each.state}, to details that were replaced since. To pay the new ones "
                f"in the next batch: fedworth admin mark returned {each.id}"
            )
        elif each.state == "held":
            to = f" to {each.payee}, {each.destination}" if each.payee else ""
            output.note(
                f"{what} is held and in no file. On {each.details_updated_at:%Y-%m-%d %H:%M} UTC, "
                f"its details were changed{to}. "
                f"Ask the contributor, then: fedworth admin confirm-payee {each.details_entry}"
            )


def _totals(shown: "Batch", currency: Currency) -> dict[str, str]:
    return {
        f"{state} ({currency.code})": currency.number(
            sum(each.amount for each in [*shown.held, *shown.payments] if each.state == state)
        )
        for state in ("held", "pending", "paid", "returned")
    }


def _say_batch(shown: "Batch", currency: Currency, as_json: bool) -> None:
    if as_json:
        output.say_json(shown)
    else:
        every = [*shown.held, *shown.payments]
        rows = [
            [
                *(each.id, each.name, each.state),
                "" if each.payee is None else "valid" if each.iban else "unchecked",
                *(str(each.entry), currency.number(each.amount)),
            ]
            for each in every
        ]
        total = currency.number(sum(each.amount for each in every))
        output.say(f"{shown.id}, closed {shown.closed_at:%Y-%m-%d %H:%M} UTC\n")
        output.say_table(
            ["payment", "contributor", "state", "IBAN", "entry", f"amount ({currency.code})"],
            [*rows, ["(total)", "", "", "", "", total]],
            left=4,
        )
    _note_doubts(shown, currency)
    for each in shown.carried_over:
        output.note(
            f"{each.name} had no payment details, so {currency.format(each.amount)} "
            "was carried over."
        )
