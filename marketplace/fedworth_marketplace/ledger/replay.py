"""Replay a log's events by the marketplace's rules. It draws no random numbers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Self

from fedworth.errors import VerificationError
from fedworth.proofs import Receipt, VerifierKey, verify_receipt
from fedworth.valuation import MAX_AMOUNT, logged_rule
from fedworth_marketplace.ledger import entries, pool_rules
from fedworth_marketplace.ledger.checks import require
from fedworth_marketplace.ledger.movements import Movements
from fedworth_marketplace.ledger.open_valuation import OpenValuation
from fedworth_marketplace.money.currency import Currency


class Replay:
    """Holds balances, nodes and open valuations, but no entry once it has been checked.

    Without `read_evidence`, the logged values are taken as they are.
    """

    def __init__(self, key: VerifierKey, read_evidence: Callable[[str], bytes] | None) -> None:
        self.currency = Currency()
        self.balances: Counter[str] = Counter()
        self.settled = 0
        self.refunded = 0
        self.unchallenged = 0
        self.open: dict[str, OpenValuation] = {}
        self._key = key
        self._read_evidence = read_evidence
        self._movements = Movements()
        self._contributors: set[str] = set()
        self._rotated = False
        self._pools: dict[str, pool_rules.Logged] = {}
        self._owners: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def apply(self, index: int, leaf: bytes, event: entries.Event) -> None:
        """Raises VerificationError if the event breaks a rule."""
        founding = isinstance(event, entries.Founded)
        require(founding == (index == 0), "A log is founded by its first entry, and only once.")
        match event:
            case entries.Founded():
                require(event.key == str(self._key), "It names another key than the one given.")
                self.currency = Currency(event.currency, event.decimals)
            case entries.PoolChanged():
                self._pools[event.pool] = event
            case entries.NodeJoined():
                pool_rules.check_open(self._pools.get(event.pool))
                owners = self._owners[event.pool]
                require(event.public_key not in owners, "This node has already joined the pool.")
                owners[event.public_key] = event.contributor
                self._contributors.add(event.contributor)
            case entries.NodeLeft():
                owner = self._owners[event.pool].pop(event.public_key, None)
                require(owner == event.contributor, "This contributor has no such node there.")
            case entries.Rotated():
                self._rotated = True
            case entries.DetailsChanged():
                self._movements.set_details(event)
            case entries.DetailsConfirmed():
                self._movements.confirm_details(event)
            case entries.Recovered():
                self._recover(event)
            case entries.Terms():
                self._order(event, leaf)
            case _ if isinstance(event, entries.Step):
                self._step(index, event)
            case _:
                self._movements.check(index, event, self.balances)
        if transfer := event.transfer():
            # An escrow is held to its exact split, which names the payout that was too large.
            self._move(transfer, from_escrow=isinstance(event, entries.Step))

    def finish(self) -> None:
        """Evidence, payouts and the close are written together, so no log ends among them."""
        for valuation_id, valuation in self.open.items():
            require(
                valuation.recomputed is None,
                f"The log ends in the middle of the settlement of {valuation_id}.",
            )

    @contextmanager
    def trial(self) -> Iterator[Self]:
        """A copy on which to try entries that may never be committed."""
        tried = copy(self)
        tried.balances, tried._pools = copy(self.balances), copy(self._pools)
        tried.open = {name: each.copied() for name, each in self.open.items()}
        tried._owners = defaultdict(dict, {pool: copy(of) for pool, of in self._owners.items()})
        tried._contributors = copy(self._contributors)
        with self._movements.trial():
            yield tried

    def force(self, event: entries.Event) -> None:
        """Move the money of an event that `apply` has refused."""
        if isinstance(event, entries.Settled | entries.Refunded):
            self.open.pop(event.valuation, None)
        if transfer := event.transfer():
            self._post(transfer)

    def pending(self, batch_id: str) -> list[entries.PaymentDue]:
        """Those that are neither marked nor held."""
        return [
            due
            for due in self._movements.batch(batch_id)
            if self.balances[due.payment] > 0 and not self._movements.is_held(due.details_sha256)
        ]

    def has_joined(self, contributor: str) -> bool:
        return contributor in self._contributors

    def owed(self, receipt: Receipt, payee: str) -> int:
        """The receipt's amount, less what this log has paid for that valuation."""
        had = self._movements.credited(receipt.valuation, receipt.contributor, payee)
        return max(receipt.amount - had, 0)

    def _recover(self, recovered: entries.Recovered) -> None:
        receipt, payee = verify_receipt(recovered.receipt, str(self._key)), recovered.contributor
        require(receipt.valuation == recovered.valuation, "Its receipt is of another valuation.")
        require(self._rotated, "No loss was accepted: the first key still signs.")
        require(receipt.valuation not in self.open, "Its valuation may yet pay by itself.")
        require(payee in self._contributors, f"No node of {payee} has joined.")
        require(
            payee == receipt.contributor or receipt.contributor not in self._contributors,
            f"Its receipt is for {receipt.contributor}.",
        )
        owed = self.owed(receipt, payee)
        require(recovered.amount == owed, f"Its receipt leaves {self.currency.format(owed)} owed.")
        self._movements.credit(receipt.valuation, receipt.contributor, owed)

    def _order(self, terms: entries.Terms, leaf: bytes) -> None:
        require(not self._movements.knows(terms.valuation), "This valuation already has terms.")
        require(
            (terms.currency, terms.decimals) == (self.currency.code, self.currency.decimals),
            "It is not in the marketplace's currency.",
        )
        logged_rule(terms.payout_rule)
        pool_rules.check_terms(terms, self._pools.get(terms.pool))
        if terms.ask_rule:
            # The first release, whose terms have none, could not log a change to a pool.
            self._pools.setdefault(terms.pool, terms)
        self._movements.order(terms.valuation)
        self.open[terms.valuation] = OpenValuation(terms, leaf, self.currency, self._read_evidence)

    def _step(self, index: int, event: entries.Step) -> None:
        valuation = self.open.get(event.valuation)
        if valuation is None:
            raise VerificationError(f"{event.valuation} has no terms, or has already ended.")
        if isinstance(event, entries.Payout):
            self._movements.credit(event.valuation, event.contributor, event.amount)
        valuation.apply(index, event, self._owners[valuation.terms.pool])
        match event:
            case entries.Measured():
                self.unchallenged += bool(valuation.terms.challenges and not event.challenged)
            case entries.Settled():
                del self.open[event.valuation]
                self.settled += 1
            case entries.Refunded():
                del self.open[event.valuation]
                self.refunded += 1

    def _move(self, transfer: entries.Transfer, *, from_escrow: bool) -> None:
        left = self.balances[transfer.source] - transfer.amount
        if transfer.source == entries.OUTSIDE:
            require(left >= -MAX_AMOUNT, "It takes the marketplace past the largest amount.")
        elif not from_escrow:
            require(left >= 0, f"It overdraws {transfer.source} by {self.currency.format(-left)}.")
        self._post(transfer)

    def _post(self, transfer: entries.Transfer) -> None:
        self.balances[transfer.source] -= transfer.amount
        self.balances[transfer.target] += transfer.amount
        for account in (transfer.source, transfer.target):
            if not self.balances[account]:
                del self.balances[account]
