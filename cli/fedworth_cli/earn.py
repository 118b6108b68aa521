"""`fedworth earn`: a contributor's money."""

from http import HTTPStatus
from typing import Annotated

from typer import Argument, Option

from fedworth.errors import InputError, VerificationError
from fedworth_cli import listings, statements
from fedworth_cli.admin import members
from fedworth_cli.arguments.groups import Commands
from fedworth_cli.arguments.options import Json
from fedworth_cli.arguments.remote import Remote
from fedworth_cli.printing import output
from fedworth_cli.printing.receipts import say_receipts

app = Commands(
    help="See what your data earned, and say where to pay it. The operator gives you the key.",
    no_args_is_help=True,
)
app.command("balance")(statements.balance)
app.command("statement")(statements.own)
app.command()(listings.pools)
app.command()(listings.pool)
app.command()(members.nodes)
app.command("withdraw-node")(members.remove_node)


@app.command()
def payment_details(
    remote: Remote,
    payee: Annotated[str | None, Option(help="The account's holder.")] = None,
    destination: Annotated[
        str | None, Option(help="An IBAN, which is checked, or other text.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show your payment details, or register them with --payee and --destination.

    \b
    fedworth earn payment-details --payee Cleveland --destination 'DE89 3704 0044 0532 0130 00'
    """
    if (payee is None) != (destination is None):
        raise InputError("Give both --payee and --destination, or neither.")
    client, _ = remote.connect()
    if payee is None or destination is None:
        details = client.payment_details()
    else:
        details = client.set_payment_details(payee, destination)
        output.note("Registered. A pending payment keeps the details that it was made with.")
    said = (
        f"payee:       {details.payee}\n"
        f"destination: {details.destination} ({'a valid IBAN' if details.iban else 'unchecked'})\n"
        f"changed:     {details.updated_at:%Y-%m-%d %H:%M} UTC"
    )
    if details.held:
        output.note("Payments to these details are held until the operator confirms them.")
    output.answer(said, details, as_json)


@app.command()
def receipts(remote: Remote, as_json: Json = False) -> None:
    """Fetch the receipt of each of your payouts, and check it against the signed log.

    \b
    fedworth earn receipts --json
    """
    found = remote.client.receipts()
    if found or as_json:
        say_receipts(found, as_json=as_json)
    else:
        output.note("There are no receipts yet. Each valuation that you take part in gives one.")


@app.command()
def verify(
    remote: Remote,
    valuation: Annotated[str | None, Argument(help="Its id. By default, all of yours.")] = None,
    as_json: Json = False,
) -> None:
    """Recompute your values and payouts from the evidence. Exits with 0 only if all of them hold.

    \b
    fedworth earn verify
    """
    from fedworth_client import ApiError
    from fedworth_marketplace.audit import excerpt

    client, currency = remote.connect()
    own = [each for each in client.receipts() if valuation in (None, each.valuation)]
    if valuation and not own:
        raise InputError(f"You have no receipt for {valuation!r}. See `fedworth earn receipts`.")
    key, held = client.verifier_key(), []
    for receipt in own:
        try:
            found = excerpt.verify(client.excerpt(receipt), key)
            if found.checkpoint != receipt.checkpoint or receipt.entry not in found.payouts:
                raise VerificationError("The server sent another valuation, or another log.")
        except VerificationError as error:
            raise VerificationError(f"{receipt.valuation} does not hold. {error}") from error
        except ApiError as error:
            if valuation or error.status != HTTPStatus.CONFLICT:
                raise
            output.note(f"{receipt.valuation} was not checked. {error}")
        else:
            held.append((receipt, len(found.payouts)))
    rows = [
        {
            "valuation": receipt.valuation,
            "contributors": f"{count:,}",
            "your value": f"{receipt.value / 1e12:.6g}",
            f"paid ({currency.code})": currency.number(receipt.amount),
        }
        for receipt, count in held
    ]
    document = [
        {"valuation": receipt.valuation, "value": receipt.value, "amount": receipt.amount}
        for receipt, _ in held
    ]
    output.answer_rows(rows, document, as_json, left=1, none="There is nothing to verify yet.")
    if rows and not as_json:
        output.say("Every value follows from its evidence, and every payout from the values.")
