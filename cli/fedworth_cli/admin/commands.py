"""`fedworth admin`: the operator's commands."""

from typing import Annotated

from typer import Argument

from fedworth_cli import listings
from fedworth_cli.admin import bookkeeping, maintenance, members, paying, pools
from fedworth_cli.arguments.groups import Commands
from fedworth_cli.arguments.options import Json
from fedworth_cli.arguments.remote import Remote
from fedworth_cli.buy import commands as buy
from fedworth_cli.keys import say_new_key
from fedworth_cli.printing import output

app = Commands(
    help="Run a marketplace. The key is in the server's home folder, as operator.key.",
    no_args_is_help=True,
)
app.command()(pools.infer_schema)
app.command()(pools.create_pool)
app.command()(pools.edit_pool)
app.command()(pools.close_pool)
app.command()(listings.pools)
app.command()(listings.pool)
app.command("valuations")(buy.valuations)
app.command()(buy.cancel)
app.command()(members.invite)
app.command()(members.invitations)
app.command()(members.cancel_invitation)
app.command()(members.nodes)
app.command("revoke-node")(members.remove_node)
app.add_typer(bookkeeping.app)
app.add_typer(paying.app)
app.add_typer(maintenance.app)

AccountName = Annotated[str, Argument(help="A buyer, a contributor or an auditor, by name or id.")]


@app.command()
def create_buyer(remote: Remote, name: str, as_json: Json = False) -> None:
    """Create a buyer and print its API key.

    \b
    fedworth admin create-buyer Acme
    """
    say_new_key(remote.client.create_buyer(name), as_json)


@app.command()
def create_auditor(remote: Remote, name: str, as_json: Json = False) -> None:
    """Create an auditor, who reads the books and the log but changes nothing, and print its key.

    \b
    fedworth admin create-auditor Audit
    """
    say_new_key(remote.client.create_auditor(name), as_json)


@app.command()
def rename_account(remote: Remote, account: AccountName, name: str, as_json: Json = False) -> None:
    """Give an account another name. Its keys, nodes and money stay.

    \b
    fedworth admin rename-account Clevland Cleveland
    """
    renamed = remote.client.rename_account(account, name)
    output.answer(f"{renamed.id} is now named {renamed.name}.", renamed, as_json)


@app.command()
def remove_account(remote: Remote, account: AccountName, as_json: Json = False) -> None:
    """Remove an account that has had no money and no node, with its key and its invitations.

    \b
    fedworth admin remove-account Clevland
    """
    removed = remote.client.remove_account(account)
    output.answer(f"The {removed.role} {removed.name} is removed.", removed, as_json)
