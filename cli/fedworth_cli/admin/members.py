"""Commands about nodes and invitations, which `fedworth admin` and `fedworth earn` offer."""

from typing import Annotated

from typer import Argument, Option

from fedworth_cli.arguments.options import Json
from fedworth_cli.arguments.remote import Remote
from fedworth_cli.printing import output

Id = Annotated[str, Argument(help="Its id.")]


def invite(
    remote: Remote,
    pool: str,
    contributor: Annotated[str, Argument(help="Its name. A known one gets a further node.")],
    hours: Annotated[float, Option(help="How long the invitation lasts.")] = 7 * 24,
    as_json: Json = False,
) -> None:
    """Print an invitation with which one node can join a pool.

    \b
    fedworth admin invite heart Cleveland --hours 48
    """
    invitation = remote.client.invite(pool, contributor, hours=hours)
    expiry = f"{invitation.expires_at:%Y-%m-%d %H:%M} UTC"
    output.note(f"Send this to {contributor} in private. It works once, until {expiry}.")
    output.note(
        "Its node joins with `fedworth node join INVITATION --data FILE --schema SCHEMA`. "
        "`fedworth admin pool --schema` saves the schema."
    )
    output.answer(invitation.code, invitation, as_json)


def invitations(remote: Remote, as_json: Json = False) -> None:
    """List invitations, and what became of them.

    \b
    fedworth admin invitations
    """
    found = sorted(remote.client.invitations(), key=lambda each: each.expires_at)
    rows = [
        {
            "id": each.id,
            "contributor": each.name,
            "pool": each.pool_name,
            "state": each.state,
            "expires (UTC)": f"{each.expires_at:%Y-%m-%d %H:%M}",
        }
        for each in found
    ]
    none = "There are no invitations yet. `fedworth admin invite` makes one."
    output.answer_rows(rows, found, as_json, left=5, none=none)


def cancel_invitation(remote: Remote, invitation: Id, as_json: Json = False) -> None:
    """Cancel an invitation that no node has used.

    \b
    fedworth admin cancel-invitation INVITATION_ID
    """
    cancelled = remote.client.cancel_invitation(invitation)
    said = f"The invitation of {cancelled.name} to {cancelled.pool_name} is cancelled."
    output.answer(said, cancelled, as_json)


def nodes(remote: Remote, as_json: Json = False) -> None:
    """List nodes: online, offline, revoked or withdrawn.

    \b
    fedworth admin nodes
    fedworth earn nodes --json
    """
    found = remote.client.nodes()
    rows = [
        {
            "id": each.id,
            "contributor": each.name,
            "pool": each.pool_name,
            "state": each.state,
            "joined (UTC)": f"{each.joined_at:%Y-%m-%d %H:%M}",
        }
        for each in found
    ]
    none = "No node has joined yet. One needs an invitation from the operator."
    output.answer_rows(rows, found, as_json, left=5, none=none)


def remove_node(remote: Remote, node: Id, as_json: Json = False) -> None:
    """Take a node out of its pool for good. What it earned stays its contributor's.

    \b
    fedworth admin revoke-node NODE_ID
    fedworth earn withdraw-node NODE_ID
    """
    removed = remote.client.remove_node(node)
    said = f"{removed.id} of {removed.name} is {removed.state} from {removed.pool_name}."
    output.answer(said, removed, as_json)
