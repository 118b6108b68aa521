"""Commands about nodes and invitations, which `fedworth admin` and `fedworth earn` offer."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from fedworth_cli.arguments.options import DEFAULT_SERVER, Ca, Json, Key, Server, open_client
from fedworth_cli.printing import output

Id = Annotated[str, Argument(help="Its id.")]


def invite(
    pool: str,
    contributor: Annotated[str, Argument(help="Its name. A known one gets a further node.")],
    hours: Annotated[float, Option(help="How long the invitation lasts.")] = 7 * 24,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Print an invitation with which one node can join a pool.

    \b
    fedworth admin invite heart Cleveland --hours 48
    """
    with open_client(server, key, ca) as client:
        invitation = client.invite(pool, contributor, hours=hours)
    expiry = f"{invitation.expires_at:%Y-%m-%d %H:%M} UTC"
    output.note(f"Send this to {contributor} in private. It works once, until {expiry}.")
    output.answer(invitation.code, asdict(invitation), as_json)


def invitations(
    as_json: Json = False, server: Server = DEFAULT_SERVER, key: Key = "", ca: Ca = None
) -> None:
    """List invitations, and what became of them.

    \b
    fedworth admin invitations
    """
    with open_client(server, key, ca) as client:
        found = sorted(client.invitations(), key=lambda each: each.expires_at)
    if as_json:
        output.say_json([asdict(each) for each in found])
    elif not found:
        output.note("There are no invitations yet. `fedworth admin invite` makes one.")
    else:
        output.say_table(
            ["id", "contributor", "pool", "state", "expires (UTC)"],
            [
                [
                    each.id,
                    each.name,
                    each.pool_name,
                    each.state,
                    f"{each.expires_at:%Y-%m-%d %H:%M}",
                ]
                for each in found
            ],
            left=5,
        )


def cancel_invitation(
    invitation: Id,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Cancel an invitation that no node has used.

    \b
    fedworth admin cancel-invitation INVITATION_ID
    """
    with open_client(server, key, ca) as client:
        cancelled = client.cancel_invitation(invitation)
    said = f"The invitation of {cancelled.name} to {cancelled.pool_name} is cancelled."
    output.answer(said, asdict(cancelled), as_json)


def nodes(
    as_json: Json = False, server: Server = DEFAULT_SERVER, key: Key = "", ca: Ca = None
) -> None:
    """List nodes: online, offline, revoked or withdrawn.

    \b
    fedworth admin nodes
    fedworth earn nodes --json
    """
    with open_client(server, key, ca) as client:
        found = client.nodes()
    if as_json:
        output.say_json([asdict(each) for each in found])
    elif not found:
        output.note("No node has joined yet. One needs an invitation from the operator.")
    else:
        output.say_table(
            ["id", "contributor", "pool", "state", "joined (UTC)"],
            [
                [each.id, each.name, each.pool_name, each.state, f"{each.joined_at:%Y-%m-%d %H:%M}"]
                for each in found
            ],
            left=5,
        )


def remove_node(
    node: Id, as_json: Json = False, server: Server = DEFAULT_SERVER, key: Key = "", ca: Ca = None
) -> None:
    """Take a node out of its pool for good. What it earned stays its contributor's.

    \b
    fedworth admin revoke-node NODE_ID
    fedworth earn withdraw-node NODE_ID
    """
    with open_client(server, key, ca) as client:
        removed = client.remove_node(node)
    said = f"{removed.id} of {removed.name} is {removed.state} from {removed.pool_name}."
    output.answer(said, asdict(removed), as_json)
