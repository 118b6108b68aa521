"""`fedworth keys`: API keys, for every role."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Typer

from fedworth.errors import InputError
from fedworth_cli.arguments.options import DEFAULT_SERVER, Ca, Json, Key, Server, open_client
from fedworth_cli.printing import output

app = Typer(help="List, replace and revoke API keys.", no_args_is_help=True)


@app.command("list")
def list_keys(
    as_json: Json = False, server: Server = DEFAULT_SERVER, key: Key = "", ca: Ca = None
) -> None:
    """List your keys, without their secrets. The operator and auditors see everyone's.

    \b
    fedworth keys list
    """
    with open_client(server, key, ca) as client:
        found = sorted(client.api_keys(), key=lambda each: (each.role, each.name, each.created_at))
    if as_json:
        output.say_json([asdict(each) for each in found])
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
def rotate(
    as_json: Json = False, server: Server = DEFAULT_SERVER, key: Key = "", ca: Ca = None
) -> None:
    """Replace your own key, and print the new one.

    \b
    fedworth keys rotate
    """
    with open_client(server, key, ca) as client:
        issued = client.rotate_key()
    output.note("The old key no longer works. Keep this one: it cannot be shown again.")
    output.answer(issued.key, asdict(issued), as_json)


@app.command()
def issue(
    account: Annotated[str, Argument(help="A name or an id.")],
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """For the operator: print a new key for an account. It replaces the one before.

    \b
    fedworth keys issue Cleveland
    """
    with open_client(server, key, ca) as client:
        issued = client.issue_key(account)
    output.note(f"Send this key to {issued.name} in private. It cannot be shown again.")
    output.answer(issued.key, asdict(issued), as_json)


@app.command()
def revoke(
    key_id: Annotated[str, Argument(metavar="ID", help="From `keys list`.")],
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Revoke a key. Its account and its money stay, and the operator can issue another.

    \b
    fedworth keys revoke KEY_ID
    """
    if key_id.startswith("fwk_"):
        raise InputError("That is a key itself. Give its id, which `fedworth keys list` shows.")
    with open_client(server, key, ca) as client:
        revoked = client.revoke_key(key_id)
    said = f"The key {revoked.id} of {revoked.name} no longer works."
    output.answer(said, asdict(revoked), as_json)
