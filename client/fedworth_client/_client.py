"""The client, with its calls about accounts, keys, pools and nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

from fedworth.api.accounts import Account, ApiKey, Marketplace, NewKey
from fedworth.api.pools import Invitation, InvitationStatus, Node, Pool
from fedworth_client._buying import Buyer
from fedworth_client._requests import given, path_of, whole


class Client(Buyer):
    """A connection to a marketplace. The key's role decides which calls are allowed.

    An auditor may make those of the operator's calls that only read, except `batch_csv`.

    `ca` is the marketplace's `ca.pem`, for an address beyond loopback. Pools and buyers are named
    by name or by id. A request that gets no answer is sent again where that is safe. A call that
    moves money takes an `idempotency_key`: repeat it with the same key after an
    `UnreachableError`, and the money moves once.
    """

    def marketplace(self) -> Marketplace:
        return self._server.ask(Marketplace, "GET", "/marketplace")

    def account(self) -> Account:
        return self._server.ask(Account, "GET", "/account")

    def pools(self) -> list[Pool]:
        return list(self._server.every(Pool, "/pools"))

    def pool(self, pool: str) -> Pool:
        return self._server.ask(Pool, "GET", path_of("pools", pool))

    def create_pool(
        self,
        name: str,
        schema: Mapping[str, Any],
        *,
        least_budget: int | None = None,
        fewest_contributors: int | None = None,
        methods: Sequence[str] | None = None,
        buyers_choose_seed: bool = False,
        fee_basis_points: int = 0,
        licence: str | None = None,
        absence_seconds: int | None = None,
        approval_seconds: int | None = None,
        validation_days: int | None = None,
        merge_copies: bool | None = None,
        weight_cap: int | None = None,
    ) -> Pool:
        """Operator. By default: any budget, any method but `random`, two contributors or more.

        `licence` is that of the models which the pool delivers. It is written into the log. So are
        the waits for an absent node (300 seconds) and for owners' approval (900), and the days
        for which a validation set outlasts its valuation (30).

        Unless `merge_copies` is False, contributors who hold the same rows share one payout.
        `weight_cap` is the most rows that a contributor counts for.
        """
        request = given(
            name=name,
            schema=dict(schema),
            least_budget=None if least_budget is None else whole(least_budget),
            fewest_contributors=fewest_contributors,
            methods=methods,
            buyers_choose_seed=buyers_choose_seed,
            fee_basis_points=fee_basis_points,
            licence=licence,
            absence_seconds=absence_seconds,
            approval_seconds=approval_seconds,
            validation_days=validation_days,
            merge_copies=merge_copies,
            weight_cap=weight_cap,
        )
        return self._server.ask(Pool, "POST", "/pools", json=request)

    def invite(self, pool: str, contributor: str, *, hours: float | None = None) -> Invitation:
        """Operator. One node may use it, within a week by default."""
        request = given(pool=pool, contributor=contributor, hours=hours)
        return self._server.ask(Invitation, "POST", "/invitations", json=request)

    def invitations(self) -> list[InvitationStatus]:
        """Operator."""
        return list(self._server.every(InvitationStatus, "/invitations"))

    def cancel_invitation(self, invitation: str) -> InvitationStatus:
        """Operator. By its id, while no node has used it."""
        return self._server.ask(InvitationStatus, "DELETE", path_of("invitations", invitation))

    def nodes(self) -> list[Node]:
        """In the order of joining. A contributor sees its own."""
        return list(self._server.every(Node, "/nodes"))

    def remove_node(self, node: str) -> Node:
        """The operator revokes a node and its key. Its contributor, or it itself, withdraws it."""
        return self._server.ask(Node, "DELETE", path_of("nodes", node))

    def contributors(self) -> list[Account]:
        """Operator."""
        return list(self._server.every(Account, "/contributors"))

    def api_keys(self) -> list[ApiKey]:
        """Your own, without their secrets. The operator and auditors see all."""
        return list(self._server.every(ApiKey, "/keys"))

    def rotate_key(self) -> NewKey:
        """Replace your own key. This client goes on with the new one."""
        issued = self._server.ask(NewKey, "POST", "/keys", json={})
        self._use_key(issued.key)
        return issued

    def issue_key(self, account: str) -> NewKey:
        """Operator. It replaces the account's own key, if it has one, but not its nodes'."""
        return self._server.ask(NewKey, "POST", "/keys", json={"account": account})

    def revoke_key(self, key_id: str) -> ApiKey:
        """One of your own or, for the operator, anyone's."""
        return self._server.ask(ApiKey, "DELETE", path_of("keys", key_id))

    def create_auditor(self, name: str) -> NewKey:
        """Operator. An auditor reads, and changes nothing."""
        return self._server.ask(NewKey, "POST", "/auditors", json={"name": name})

    def auditors(self) -> list[Account]:
        """Operator."""
        return list(self._server.every(Account, "/auditors"))

    def create_buyer(self, name: str) -> NewKey:
        """Operator."""
        return self._server.ask(NewKey, "POST", "/buyers", json={"name": name})

    def buyers(self) -> list[Account]:
        """Operator."""
        return list(self._server.every(Account, "/buyers"))
