"""Redeem an invitation."""

import ssl
from contextlib import closing

from fedworth.api.accounts import Marketplace
from fedworth.api.pools import Membership
from fedworth_client._connection import Connection


def join(invitation: str, public_key: str) -> Membership:
    """Register a node's PEM public key. For a day, it is safe to repeat with the same key.

    The secret is sent only to a server whose certificate authority has the invitation's pin.
    """
    # Only a node needs the cryptography package.
    from fedworth.proofs import Invitation

    invited = Invitation.decode(invitation)
    with closing(_pinned(invitation)) as server:
        request = {"secret": invited.secret, "public_key": public_key}
        membership = server.ask(Membership, "POST", "/nodes", json=request)
    invited.check(membership.ca_certificate)
    return membership


def inviting_marketplace(invitation: str) -> Marketplace:
    """What the marketplace says of itself. The invitation is not used up."""
    with closing(_pinned(invitation)) as server:
        return server.ask(Marketplace, "GET", "/marketplace")


def _pinned(invitation: str) -> Connection:
    from fedworth.proofs import Invitation

    invited = Invitation.decode(invitation)
    # Nothing is trusted yet, so this request carries no secret, and the pin vouches for its answer.
    with closing(Connection(invited.address, key=None, verify=False)) as stranger:
        authority = stranger.ask(Marketplace, "GET", "/marketplace").ca_certificate
    invited.check(authority)
    return Connection(invited.address, None, ssl.create_default_context(cadata=authority))
