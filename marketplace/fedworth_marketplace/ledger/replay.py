"""Replay a log's events by the marketplace's rules. It draws no random numbers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from typing import Self, assert_never

from fedworth.errors import VerificationError
from fedworth.proofs import Participation, Receipt, VerifierKey, verify_receipt
from fedworth.proofs.conditions import Scored
from fedworth.valuation import MAX_AMOUNT, Split, logged_rule, sharing
from fedworth_marketplace.ledger import checks, entries, pool_rules
from fedworth_marketplace.ledger.movements import Movements
from fedworth_marketplace.money.currency import Currency


class WrongEntryError(VerificationError):
    """The first entry that is wrong. `index` counts from 0, so it is on line `index + 1`."""

    def __init__(self, index: int, why: str) -> None:
        super().__init__(f"Entry {index} (line {index + 1}) is wrong. {why}")
        self.index = index


@dataclass
class _OpenValuation:
    """What the log has said of a valuation whose escrow is not yet resolved."""

    terms: entries.Terms
    terms_hash: bytes
    listed: set[str] = field(default_factory=set)
    players: list[str] = field(default_factory=list)
    """Those who agreed and were not dropped."""
    rows: dict[str, int] = field(default_factory=dict)
    distinct_rows: dict[str, int] = field(default_factory=dict)
    asks: dict[str, int] = field(default_factory=dict)
    groups: list[list[str]] = field(default_factory=list)
    """Of copies, without the dropped."""
    nonces: list[bytes] = field(default_factory=list)
    seed: int | None = None
    chosen: bool = False
    signed: dict[str, list[Participation]] = field(default_factory=dict)
    committed: entries.Committed | None = None
    challenged: int = 0
    recomputed: list[checks.Recomputed] | None = None
    scored: Scored | None = None
    payouts: dict[int, entries.Payout] = field(default_factory=dict)
    split: Split | None = None

    @property
    def too_few(self) -> bool:
        """A group of copies counts once."""
        distinct = sharing.representatives(self.players, self.groups)
        return len(distinct) < self.terms.fewest_contributors

    @property
    def is_challenged(self) -> bool:
        playing = sharing.representatives(self.players, self.groups)
        return checks.is_challenged(self.terms, (s for each in playing for s in self.signed[each]))

    @property
    def lacking(self) -> str:
        """Those whom the order requires, and who do not play."""
        return ", ".join(checks.lacking(self.terms, self.players))

    def copied(self) -> Self:
        """What its containers hold is replaced, but never changed."""
        return type(self)(**{name: copy(held) for name, held in vars(self).items()})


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
        self.open: dict[str, _OpenValuation] = {}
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
        _require(founding == (index == 0), "A log is founded by its first entry, and only once.")
        match event:
            case entries.Founded():
                _require(event.key == str(self._key), "It names another key than the one given.")
                self.currency = Currency(event.currency, event.decimals)
            case entries.PoolChanged():
                self._pools[event.pool] = event
            case entries.NodeJoined():
                pool_rules.check_open(self._pools.get(event.pool))
                owners = self._owners[event.pool]
                _require(event.public_key not in owners, "This node has already joined the pool.")
                owners[event.public_key] = event.contributor
                self._contributors.add(event.contributor)
            case entries.NodeLeft():
                owner = self._owners[event.pool].pop(event.public_key, None)
                _require(owner == event.contributor, "This contributor has no such node there.")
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
            _require(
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
        _require(receipt.valuation == recovered.valuation, "Its receipt is of another valuation.")
        _require(self._rotated, "No loss was accepted: the first key still signs.")
        _require(receipt.valuation not in self.open, "Its valuation may yet pay by itself.")
        _require(payee in self._contributors, f"No node of {payee} has joined.")
        _require(
            payee == receipt.contributor or receipt.contributor not in self._contributors,
            f"Its receipt is for {receipt.contributor}.",
        )
        owed = self.owed(receipt, payee)
        _require(recovered.amount == owed, f"Its receipt leaves {self.currency.format(owed)} owed.")
        self._movements.credit(receipt.valuation, receipt.contributor, owed)

    def _order(self, terms: entries.Terms, leaf: bytes) -> None:
        _require(not self._movements.knows(terms.valuation), "This valuation already has terms.")
        _require(
            (terms.currency, terms.decimals) == (self.currency.code, self.currency.decimals),
            "It is not in the marketplace's currency.",
        )
        logged_rule(terms.payout_rule)
        pool_rules.check_terms(terms, self._pools.get(terms.pool))
        if terms.ask_rule:
            # The first release, whose terms have none, could not log a change to a pool.
            self._pools.setdefault(terms.pool, terms)
        self._movements.order(terms.valuation)
        self.open[terms.valuation] = _OpenValuation(terms, terms_hash=leaf)

    def _step(self, index: int, event: entries.Step) -> None:
        valuation = self.open.get(event.valuation)
        if valuation is None:
            raise VerificationError(f"{event.valuation} has no terms, or has already ended.")
        match event:
            case entries.Agreed() | entries.Refused():
                self._list(valuation, event)
            case entries.Copies():
                _require(valuation.seed is None, "The roster was already closed.")
                checks.check_copies(event, valuation.terms, valuation.rows, valuation.groups)
                valuation.groups.append(event.contributors)
            case entries.RosterClosed():
                self._close_roster(valuation, event)
            case entries.Chosen():
                due = valuation.seed is not None and not valuation.chosen
                checks.check_choice(event, valuation.terms, due=due)
                valuation.chosen = True
            case entries.Dropped():
                self._drop(valuation, event)
            case entries.Committed():
                self._commit(valuation, event)
            case entries.Measured():
                self._measure(valuation, event)
            case entries.Payout():
                self._pay(valuation, index, event)
            case entries.Settled():
                self._settle(valuation, event)
            case entries.Refunded():
                self._refund(valuation, event)
            case _:
                assert_never(event)

    def _list(self, valuation: _OpenValuation, event: entries.Agreed | entries.Refused) -> None:
        _require(valuation.seed is None, "The roster was already closed.")
        _require(event.contributor not in valuation.listed, "This contributor is listed twice.")
        valuation.listed.add(event.contributor)
        if isinstance(event, entries.Agreed):
            owners = self._owners[valuation.terms.pool]
            valuation.nonces += checks.check_agreement(event, valuation.terms_hash, owners)
            valuation.players.append(event.contributor)
            valuation.rows[event.contributor] = event.rows
            valuation.distinct_rows[event.contributor] = event.distinct_rows or event.rows
            signed = [Participation.from_json(node) for node in event.nodes]
            valuation.asks[event.contributor] = checks.ask_of(valuation.terms, signed)
            valuation.signed[event.contributor] = signed

    def _close_roster(self, valuation: _OpenValuation, roster: entries.RosterClosed) -> None:
        agreed, terms = len(valuation.players), valuation.terms
        _require(valuation.seed is None, "The roster was already closed.")
        _require(roster.contributors == agreed, f"{agreed} contributors agreed, not as it says.")
        _require(not valuation.too_few, "Fewer agreed than the terms require.")
        _require(not valuation.lacking, f"The order requires {valuation.lacking}.")
        valuation.seed = checks.seed_of(terms, valuation.terms_hash, valuation.nonces)
        _require(roster.seed == valuation.seed, "The seed does not follow from terms and nonces.")

    def _drop(self, valuation: _OpenValuation, dropped: entries.Dropped) -> None:
        _require(
            valuation.seed is not None and valuation.recomputed is None,
            "Drops come after the roster, and before the evidence.",
        )
        _require(dropped.contributor in valuation.players, "This contributor is not a player.")
        _require(
            dropped.cause != "left" or self._has_left(valuation, dropped.contributor),
            "No node of this contributor has left the pool.",
        )
        valuation.players.remove(dropped.contributor)
        valuation.committed = None
        valuation.groups = sharing.among(valuation.groups, valuation.players)

    def _has_left(self, valuation: _OpenValuation, contributor: str) -> bool:
        owners = self._owners[valuation.terms.pool]
        return any(each.public_key not in owners for each in valuation.signed[contributor])

    def _commit(self, valuation: _OpenValuation, committed: entries.Committed) -> None:
        _require(
            valuation.seed is not None and valuation.recomputed is None and valuation.is_challenged,
            "A commitment comes between roster and evidence, where the terms have a challenge.",
        )
        _require(
            valuation.committed is None
            and committed.number == 1 + len(valuation.signed) - len(valuation.players),
            "Only a drop allows another commitment, and each has the number that the drops give.",
        )
        valuation.committed = committed

    def _measure(self, valuation: _OpenValuation, measured: entries.Measured) -> None:
        if valuation.seed is None or valuation.recomputed is not None:
            raise VerificationError("Evidence comes once, after the roster.")
        checks.check_model_known(valuation.terms, chosen=valuation.chosen)
        _require(not valuation.too_few, "The drops left fewer contributors than the terms require.")
        _require(not valuation.lacking, f"The order requires {valuation.lacking}, now dropped.")
        valuation.scored = measured.scored
        _require(
            valuation.committed is not None or not valuation.is_challenged,
            "The terms have a challenge, and no commitment precedes the evidence.",
        )
        checks.check_challenge(measured, valuation.terms, valuation.committed)
        valuation.challenged = measured.challenged
        self.unchallenged += bool(valuation.terms.challenges and not measured.challenged)
        for player in valuation.players:
            _require(not self._has_left(valuation, player), f"A node of {player} has left.")
        valuation.recomputed = []
        if self._read_evidence:
            valuation.recomputed = checks.check_evidence(
                self._read_evidence(measured.sha256),
                valuation.terms,
                valuation.seed,
                valuation.players,
                valuation.groups,
            )

    def _pay(self, valuation: _OpenValuation, index: int, payout: entries.Payout) -> None:
        if valuation.recomputed is None or valuation.split is not None:
            raise VerificationError("Payouts follow the evidence, one for each player.")
        player = len(valuation.payouts)
        due = valuation.players[player]
        _require(payout.contributor == due, f"The roster's next contributor is {due}.")
        if self._read_evidence:
            checks.check_value(payout, valuation.recomputed[player])
        self._movements.credit(payout.valuation, payout.contributor, payout.amount)
        valuation.payouts[index] = payout
        if len(valuation.payouts) == len(valuation.players):
            valuation.split = self._check_split(valuation)

    def _check_split(self, valuation: _OpenValuation) -> Split:
        """A payout depends on every value, so the amounts are checked at the last of them."""
        owners = {
            payout.contributor: checks.owner_of(payout, valuation.distinct_rows[payout.contributor])
            for payout in valuation.payouts.values()
        }
        terms, groups, asks = valuation.terms, valuation.groups, valuation.asks
        split = checks.split_of(terms, owners, groups, asks)
        split = checks.under_conditions(terms, split, valuation.scored)
        payouts = checks.payouts_of(terms, owners, groups, asks, split, valuation.challenged)
        # A broken promise is named before the amounts that it shifts.
        for (index, payout), due in zip(valuation.payouts.items(), payouts, strict=True):
            if wrong := self._broken_promise(payout, due):
                raise WrongEntryError(index, wrong)
        for (index, payout), due in zip(valuation.payouts.items(), payouts, strict=True):
            if wrong := self._misstated(payout, due):
                raise WrongEntryError(index, wrong)
        return split

    def _broken_promise(self, payout: entries.Payout, due: entries.Payout) -> str | None:
        money, who = self.currency.format, payout.contributor
        if payout.ask != due.ask:
            return f"It misstates the ask of {who}. Its nodes and the terms give {money(due.ask)}."
        if 0 < payout.amount < due.ask:
            return f"It pays {money(payout.amount)} to {who}, who asks {money(due.ask)}."
        if due.left_out and not payout.left_out:
            if due.left_out.cause == "conditions":
                return f"It keeps {who} in a model that misses the order's conditions."
            return f"It keeps {who} in the model, who must be left out ({due.left_out.cause})."
        if payout.left_out and not due.left_out:
            return f"It leaves out {who}, who is due {money(due.amount)}."
        return None

    def _misstated(self, payout: entries.Payout, due: entries.Payout) -> str | None:
        if payout.weighing != due.weighing:
            logged = due.weighing and due.weighing.model_dump_json(exclude={"value", "by_loss"})
            return f"It misstates what its weight follows from. The log gives {logged or 'none'}."
        if payout.value != due.value:
            return f"It pays on a weight of {payout.value:,}, but the values give {due.value:,}."
        if payout.amount != due.amount:
            return (
                f"It pays {self.currency.format(payout.amount)} to {payout.contributor}, "
                f"but the values give {self.currency.format(due.amount)}."
            )
        if payout.challenged != due.challenged:
            return f"It misstates the challenge, which is of {due.challenged} coalitions."
        if payout.left_out != due.left_out:
            return "It misstates why the contributor is left out, or what it would have got."
        return None if payout == due else "It misstates the pot or the sum of positive values."

    def _settle(self, valuation: _OpenValuation, settled: entries.Settled) -> None:
        split = valuation.split
        if split is None or (split.refund and not split.forgone):
            raise VerificationError("A settlement follows all payouts, and needs a positive value.")
        _require(not split.refund, f"A refund is due, for the {checks.refund_cause(split)}.")
        _require(settled.fee == split.fee, f"The terms' fee is {self.currency.format(split.fee)}.")
        del self.open[settled.valuation]
        self.settled += 1

    def _refund(self, valuation: _OpenValuation, refunded: entries.Refunded) -> None:
        terms, split = valuation.terms, valuation.split
        _require(
            (refunded.buyer, refunded.amount) == (terms.buyer, terms.budget),
            "A refund returns the whole budget to the buyer who paid it.",
        )
        _require(
            refunded.cause != "too-few-contributors" or valuation.too_few,
            "There are as many contributors as the terms require.",
        )
        if refunded.cause in ("no-positive-value", "asks") or valuation.recomputed is not None:
            if split is None or not split.refund:
                raise VerificationError(
                    "Only values of which none is positive allow this refund, or asks or "
                    "conditions that are not met."
                )
            due = checks.refund_cause(split)
            _require(refunded.cause == due, f"The cause of this refund is `{due}`.")
        elif refunded.cause == "conditions":
            _require(bool(valuation.lacking), "Nobody is missing whom the order requires.")
        del self.open[refunded.valuation]
        self.refunded += 1

    def _move(self, transfer: entries.Transfer, *, from_escrow: bool) -> None:
        left = self.balances[transfer.source] - transfer.amount
        if transfer.source == entries.OUTSIDE:
            _require(left >= -MAX_AMOUNT, "It takes the marketplace past the largest amount.")
        elif not from_escrow:
            _require(left >= 0, f"It overdraws {transfer.source} by {self.currency.format(-left)}.")
        self._post(transfer)

    def _post(self, transfer: entries.Transfer) -> None:
        self.balances[transfer.source] -= transfer.amount
        self.balances[transfer.target] += transfer.amount
        for account in (transfer.source, transfer.target):
            if not self.balances[account]:
                del self.balances[account]


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise VerificationError(otherwise)
