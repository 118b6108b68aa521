"""`fedworth earn`: a contributor's money."""

from typing import Annotated

from typer import Option

from fedworth.errors import InputError
from fedworth_cli import listings, statements
from fedworth_cli.admin import members
from fedworth_cli.arguments.options import Json
from fedworth_cli.arguments.remote import Commands, Remote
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
    destination: Annotated[str | None, Option(help="Where to pay, such as an IBAN.")] = None,
    as_json: Json = False,
) -> None:
    """Show your payment details, or register them with --payee and --destination.

    \b
    fedworth earn payment-details --payee Cleveland --destination 'IBAN XX00 0000 0000'
    """
    if (payee is None) != (destination is None):
        raise InputError("Give both --payee and --destination, or neither.")
    client, _ = remote.connect()
    if payee is None or destination is None:
        details = client.payment_details()
    else:
        details = client.set_payment_details(payee, destination)
        output.note("Registered. A pending payment keeps the details that it was made with.")
    said = f"payee:       {details.payee}\ndestination: {details.destination}"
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
