"""`fedworth keys`: API keys, for every role."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from fedworth.errors import InputError
from fedworth_cli.arguments.groups import Commands
from fedworth_cli.arguments.options import Json
from fedworth_cli.arguments.remote import Remote
from fedworth_cli.printing import output

if TYPE_CHECKING:
    from fedworth_client import NewKey

app = Commands(help="List, replace and revoke API keys.", no_args_is_help=True)


@app.command("list")
def list_keys(remote: Remote, as_json: Json = False) -> None:
    """List your keys, without their secrets. The operator and auditors see everyone's.

    \b
    fedworth keys list
    """
    found = sorted(
        remote.client.api_keys(), key=lambda each: (each.role, each.name, each.created_at)
    )
    if as_json:
        output.say_json(found)
        return
    output.say_table(
        ["id", "name", "role", "node", "made (UTC)"],
        [
            [each.id, each.name, each.role, each.node or "", f"{each.created_at:%Y-%m-%d %H:%M}"]
            for each in found
        ],
        left=5,
    )


@app.command()
def rotate(remote: Remote, as_json: Json = False) -> None:
    """Replace your own key, and print the new one.

    \b
    fedworth keys rotate
    """
    issued = remote.client.rotate_key()
    output.note("The old key no longer works. Keep this one: it cannot be shown again.")
    output.answer(issued.key, issued, as_json)


@app.command()
def issue(
    remote: Remote,
    account: Annotated[str, Argument(help="A name or an id.")],
    as_json: Json = False,
) -> None:
    """For the operator: print a new key for an account. It replaces the one before.

    \b
    fedworth keys issue Cleveland
    """
    say_new_key(remote.client.issue_key(account), as_json)


@app.command()
def revoke(
    remote: Remote,
    key_id: Annotated[str, Argument(metavar="ID", help="From `keys list`.")],
    as_json: Json = False,
) -> None:
    """Revoke a key. Its account and its money stay, and the operator can issue another.

    \b
    fedworth keys revoke KEY_ID
    """
    if key_id.startswith("fwk_"):
        raise InputError("That is a key itself. Give its id, which `fedworth keys list` shows.")
    revoked = remote.client.revoke_key(key_id)
    said = f"The key {revoked.id} of {revoked.name} no longer works."
    output.answer(said, revoked, as_json)


def say_new_key(issued: "NewKey", as_json: bool) -> None:
    output.note(f"Send this key to {issued.name} in private. It cannot be shown again.")
    output.answer(issued.key, issued, as_json)
