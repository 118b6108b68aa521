"""Redeem an invitation."""

import ssl
from contextlib import closing

from fedworth.api.accounts import Marketplace
from fedworth.api.pools import Membership
from fedworth.proofs import Invitation
from fedworth_client._connection import Connection


def join(invitation: str, public_key: str) -> Membership:
    """Register a node with a marketplace. For a day, a repeat with the same key is safe.

    The invitation's secret is sent only to a server whose certificate authority has its pin.

    Args:
        invitation: The code from the operator.
        public_key: The node's own: ECDSA P-256 in PEM.

    Raises:
        InputError: The code is not an invitation.
        VerificationError: The server's certificate authority is not the pinned one.
        ApiError: 401 if the invitation is unknown, used, expired or cancelled, 409 if another node
            has or had the key, and 422 if it is no such key.
        UnreachableError: No answer came.
    """
    invited = Invitation.decode(invitation)
    with closing(_pinned(invitation)) as server:
        request = {"secret": invited.secret, "public_key": public_key}
        membership = server.ask(Membership, "POST", "/nodes", json=request)
    invited.check(membership.ca_certificate)
    return membership


def inviting_marketplace(invitation: str) -> Marketplace:
    """The currency and limits of an invitation's marketplace. The invitation stays unused."""
    with closing(_pinned(invitation)) as server:
        return server.ask(Marketplace, "GET", "/marketplace")


def _pinned(invitation: str) -> Connection:
    invited = Invitation.decode(invitation)
    # Nothing is trusted yet, so this request carries no secret, and the pin vouches for its answer.
    with closing(Connection(invited.address, key=None, verify=False)) as unverified:
        authority = unverified.ask(Marketplace, "GET", "/marketplace").ca_certificate
    invited.check(authority)
    return Connection(invited.address, None, ssl.create_default_context(cadata=authority))
