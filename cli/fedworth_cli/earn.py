"""`fedworth earn`: a contributor's money."""

from dataclasses import asdict
from typing import Annotated

from typer import Option, Typer

from fedworth.errors import InputError
from fedworth_cli import statements
from fedworth_cli.admin import members
from fedworth_cli.arguments.options import (
    DEFAULT_SERVER,
    Ca,
    Json,
    Key,
    Server,
    connect,
    open_client,
)
from fedworth_cli.printing import output
from fedworth_cli.printing.receipts import say_receipts

app = Typer(
    help="See what your data earned, and say where to pay it. The operator gives you the key.",
    no_args_is_help=True,
)
app.command("balance")(statements.balance)
app.command("statement")(statements.own)
app.command()(members.nodes)
app.command("withdraw-node")(members.remove_node)


@app.command()
def payment_details(
    payee: Annotated[str | None, Option(help="The account's holder.")] = None,
    destination: Annotated[str | None, Option(help="Where to pay, such as an IBAN.")] = None,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Show your payment details, or register them with --payee and --destination.

    \b
    fedworth earn payment-details --payee Cleveland --destination 'IBAN XX00 0000 0000'
    """
    if (payee is None) != (destination is None):
        raise InputError("Give both --payee and --destination, or neither.")
    with connect(server, key, ca) as (client, _):
        if payee is None or destination is None:
            details = client.payment_details()
        else:
            details = client.set_payment_details(payee, destination)
            output.note("Registered. A pending payment keeps the details that it was made with.")
    if as_json:
        output.say_json(asdict(details))
    else:
        output.say(f"payee:       {details.payee}\ndestination: {details.destination}")


@app.command()
def receipts(
    as_json: Json = False, server: Server = DEFAULT_SERVER, key: Key = "", ca: Ca = None
) -> None:
    """Fetch the receipt of each of your payouts, and check it against the signed log.

    \b
    fedworth earn receipts --json
    """
    with open_client(server, key, ca) as client:
        found = client.receipts()
    if found or as_json:
        say_receipts(found, as_json=as_json)
    else:
        output.note("There are no receipts yet. Each valuation that you take part in gives one.")
