"""The client, with its calls about accounts, keys, pools and nodes."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from fedworth.api.accounts import Account, ApiKey, NewKey
from fedworth.api.pools import Invitation, InvitationStatus, Node, Pool
from fedworth.proofs import Receipt
from fedworth_client._buying import ValuationCalls
from fedworth_client._requests import given, path_of, whole

log = logging.getLogger(__name__)


class Client(ValuationCalls):
    """A connection to a marketplace. The key's role decides which calls are allowed.

    A call's summary names the roles that may make it, unless all may. An auditor may make those of
    the operator's calls that only read, except bank files and `payees`.
    Amounts are integers in minor units.
    A pool, a buyer or an account is given by its name or id. A valuation, a batch, a payment, an
    invitation or a node is given by its id.

    A request that gets no answer is sent again where that is safe. A call that moves money takes an
    `idempotency_key` of 1 to 255 ASCII characters without spaces, by default a new one. After an
    `UnreachableError`, repeat the call with the key that the error names, and the money moves once.

    Args:
        address: The server's URL. Beyond loopback it must be https.
        key: An API key.
        ca: The path of the marketplace's `ca.pem`, for https.
        verifier_key: The log's first verifier key. By default, the first call pins the one that the
            server shows.

    Any call can raise the following, and lists only its other errors.

    Raises:
        InputError: An argument is wrong, or the log's checkpoint cannot be kept on this machine.
        ApiError: The server refused or failed. Its `status` is 401 for an unknown key, 403 for a
            role that may not make the call, 404 for an unknown name or id, 409 for an idempotency
            key that another request has used, 422 for a wrong value, and 429 for too many requests.
        UnreachableError: No answer came.
        VerificationError: The log's checkpoint does not hold. A `ForkError` if the log does not
            extend the one seen before.
        FedworthError: What answered is not a marketplace.
    """

    def account(self) -> Account:
        """Your own account and balance."""
        return self._server.ask(Account, "GET", "/account")

    def pools(self) -> list[Pool]:
        """Pools by name. A contributor sees those that it has joined or is invited to."""
        return list(self._server.every(Pool, "/pools"))

    def pool(self, pool: str) -> Pool:
        """A pool's schema, rules and listing."""
        return self._server.ask(Pool, "GET", path_of("pools", pool))

    def template(self, pool: str) -> bytes:
        """A CSV file with the headings of a table that fits the pool.

        Raises:
            ApiError: 409 for a pool of images.
        """
        return self._server.send("GET", f"{path_of('pools', pool)}/template.csv")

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
        default_model: str | None = None,
        payout_rule: str | None = None,
        default_ask: int | None = None,
        row_values: bool | None = None,
        challenges: int | None = None,
        most_work: int | None = None,
        description: str | None = None,
        column_notes: Mapping[str, Mapping[str, str]] | None = None,
    ) -> Pool:
        """Operator. Open a pool. Its schema never changes.

        Args:
            name: Without a `/`.
            schema: Its columns, label and classes.
            least_budget: The smallest budget of an order, 1 by default.
            fewest_contributors: How many must take part in a valuation, 2 by default.
            methods: Those that buyers may choose, by default all but `random`.
            buyers_choose_seed: Whether an order may give its `seed`.
            fee_basis_points: The operator's part of each settled budget; 250 is 2.5%.
            licence: That of the delivered models. It is written into the log.
            absence_seconds: How long a job waits for an absent node, 300 by default.
            approval_seconds: How long a job waits for owners' approval, 900 by default.
            validation_days: How long uploads are kept after their valuation, 30 by default.
            merge_copies: Unless False, contributors who hold the same rows share one payout.
            weight_cap: The most rows that a contributor counts for.
            default_model: For orders that name no model: `auto` by default, or `logistic`, which
                stands for `ridge` where the label is a number.
            payout_rule: `steady`, the default, pays by rows, moved as far as the measured values
                prove. `proportional` pays by the positive values alone.
            default_ask: The least pay for being in a delivered model, of a contributor who states
                no ask. Without one, any budget buys the whole model, and a warning is logged
                unless you say 0.
            row_values: Whether nodes may, after settlement, fetch vectors by which they rank their
                own rows. Off by default.
            challenges: How many coalitions are trained again, for an auditor to replay. 12 by
                default, and 0 for none.
            most_work: The most seconds that a job may be estimated to cost a node's core, for each
                1,000 rows. 7,200 by default, and 0 for no limit.
            description: Plain text for buyers: what the rows are, and how they were gathered.
            column_notes: A `note`, a `unit` or both for each column, like
                `{"age": {"unit": "years"}}`. The label may have them too.

        Raises:
            ApiError: 409 if the name is taken.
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
            default_model=default_model,
            payout_rule=payout_rule,
            default_ask=default_ask and whole(default_ask),
            row_values=row_values,
            challenges=challenges,
            most_work=most_work,
            description=description,
            column_notes=column_notes,
        )
        created = self._server.ask(Pool, "POST", "/pools", json=request)
        for warning in created.warnings:
            log.warning("%s", warning)
        return created

    def edit_pool(self, pool: str, **changes: Any) -> Pool:
        """Operator. Edit a pool's listing or its rules, or close it. Placed orders keep theirs.

        Args:
            pool: Its name or id.
            **changes: Any keyword of `create_pool`, `name` and `closed`. What is left out stays,
                in `column_notes` too. None removes a description, a note, a unit, a licence, a
                weight cap or a default ask. A change to the rules, or to `closed`, is logged.
        """
        for amount in ("least_budget", "default_ask"):
            if changes.get(amount):
                changes[amount] = whole(changes[amount])
        return self._server.ask(
            Pool, "PATCH", path_of("pools", pool), json=changes, repeatable=True
        )

    def invite(self, pool: str, contributor: str, *, hours: float | None = None) -> Invitation:
        """Operator. Invite one node to a pool.

        Args:
            pool: Its name or id.
            contributor: A name. One that is already known gets a further node.
            hours: How long the invitation lasts, a week by default.
        """
        request = given(pool=pool, contributor=contributor, hours=hours)
        return self._server.ask(Invitation, "POST", "/invitations", json=request)

    def invitations(self) -> list[InvitationStatus]:
        """Operator. All invitations, and what became of them."""
        return list(self._server.every(InvitationStatus, "/invitations"))

    def cancel_invitation(self, invitation: str) -> InvitationStatus:
        """Operator. Cancel an invitation.

        Raises:
            ApiError: 409 if a node has used it.
        """
        return self._server.ask(InvitationStatus, "DELETE", path_of("invitations", invitation))

    def nodes(self) -> list[Node]:
        """Contributor or operator. Nodes in the order of joining. A contributor sees its own."""
        return list(self._server.every(Node, "/nodes"))

    def remove_node(self, node: str) -> Node:
        """The operator revokes a node and its key. Its contributor, or the node, withdraws it."""
        return self._server.ask(Node, "DELETE", path_of("nodes", node))

    def contributors(self) -> list[Account]:
        """Operator. Contributors and their earnings, by name."""
        return list(self._server.every(Account, "/contributors"))

    def verifier_key(self) -> str:
        """The log's first verifier key, as this machine has pinned it."""
        return str(self._follow()[0].first)

    def excerpt(self, receipt: Receipt) -> bytes:
        """Contributor. The entries and evidence of a receipt's valuation, under its checkpoint.

        They are unverified: save them for `fedworth audit excerpt`.

        Raises:
            ApiError: 403 for a node's key, and 409 if the order had conditions and was refunded.
        """
        path = f"{path_of('receipts', receipt.valuation)}/excerpt"
        return self._server.send("GET", path, params={"size": receipt.checkpoint.size})

    def api_keys(self) -> list[ApiKey]:
        """Your own keys, without their secrets. The operator and auditors see all."""
        return list(self._server.every(ApiKey, "/keys"))

    def rotate_key(self) -> NewKey:
        """Replace your own key. This client goes on with the new one."""
        issued = self._server.ask(NewKey, "POST", "/keys", json={})
        self._use_key(issued.key)
        return issued

    def issue_key(self, account: str) -> NewKey:
        """Operator. Give an account a new key in place of its own. Its nodes keep theirs.

        Raises:
            ApiError: 409 if several accounts have that name.
        """
        return self._server.ask(NewKey, "POST", "/keys", json={"account": account})

    def revoke_key(self, key_id: str) -> ApiKey:
        """Revoke one of your own keys or, as the operator, anyone's.

        Args:
            key_id: Its `id` in `api_keys`.

        Raises:
            ApiError: 409 for the operator's key, or that of a node that has not left.
        """
        return self._server.ask(ApiKey, "DELETE", path_of("keys", key_id))

    def rename_account(self, account: str, name: str) -> Account:
        """Operator. Rename a buyer, a contributor or an auditor. Its keys, nodes and money stay.

        Raises:
            ApiError: 409 if the name is taken.
        """
        return self._server.ask(Account, "PATCH", path_of("accounts", account), json={"name": name})

    def remove_account(self, account: str) -> Account:
        """Operator. Remove an account that was made by mistake, with its key and its invitations.

        Raises:
            ApiError: 409 if it has ever had money or a node.
        """
        return self._server.ask(Account, "DELETE", path_of("accounts", account))

    def create_auditor(self, name: str) -> NewKey:
        """Operator. Create an auditor, who reads and changes nothing, and its key.

        Raises:
            ApiError: 409 if the name is taken.
        """
        return self._server.ask(NewKey, "POST", "/auditors", json={"name": name})

    def auditors(self) -> list[Account]:
        """Operator. All auditors, by name."""
        return list(self._server.every(Account, "/auditors"))

    def create_buyer(self, name: str) -> NewKey:
        """Operator. Create a buyer and its key.

        Raises:
            ApiError: 409 if the name is taken.
        """
        return self._server.ask(NewKey, "POST", "/buyers", json={"name": name})

    def buyers(self) -> list[Account]:
        """Operator. Buyers and their balances, by name."""
        return list(self._server.every(Account, "/buyers"))
