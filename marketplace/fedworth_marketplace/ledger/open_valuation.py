"""The rules for one valuation's entries, from its terms to its settlement or refund."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Self, assert_never

from fedworth.errors import VerificationError
from fedworth.proofs import Participation
from fedworth.proofs.conditions import Scored
from fedworth.valuation import Split, sharing
from fedworth_marketplace.errors import WrongEntryError
from fedworth_marketplace.ledger import checks, entries
from fedworth_marketplace.ledger.checks import require
from fedworth_marketplace.money.currency import Currency


@dataclass
class OpenValuation:
    """What the log has said of a valuation whose escrow is not yet resolved."""

    terms: entries.Terms
    terms_hash: bytes
    currency: Currency
    read_evidence: Callable[[str], bytes] | None
    """Without it, the logged values are taken as they are."""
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

    def apply(self, index: int, event: entries.Step, owners: Mapping[str, str]) -> None:
        """Raises VerificationError if the step breaks a rule. `owners` maps the public keys of the
        pool's present nodes to their contributors."""
        match event:
            case entries.Agreed() | entries.Refused():
                self._list(event, owners)
            case entries.Copies():
                require(self.seed is None, "The roster was already closed.")
                checks.check_copies(event, self.terms, self.rows, self.groups)
                self.groups.append(event.contributors)
            case entries.RosterClosed():
                self._close_roster(event)
            case entries.Chosen():
                due = self.seed is not None and not self.chosen
                checks.check_choice(event, self.terms, due=due)
                self.chosen = True
            case entries.Dropped():
                self._drop(event, owners)
            case entries.Committed():
                self._commit(event)
            case entries.Measured():
                self._measure(event, owners)
            case entries.Payout():
                self._pay(index, event)
            case entries.Settled():
                self._settle(event)
            case entries.Refunded():
                self._refund(event)
            case _:
                assert_never(event)

    def _list(self, event: entries.Agreed | entries.Refused, owners: Mapping[str, str]) -> None:
        require(self.seed is None, "The roster was already closed.")
        require(event.contributor not in self.listed, "This contributor is listed twice.")
        self.listed.add(event.contributor)
        if isinstance(event, entries.Agreed):
            self.nonces += checks.check_agreement(event, self.terms_hash, owners)
            self.players.append(event.contributor)
            self.rows[event.contributor] = event.rows
            self.distinct_rows[event.contributor] = event.distinct_rows or event.rows
            signed = [Participation.from_json(node) for node in event.nodes]
            self.asks[event.contributor] = checks.ask_of(self.terms, signed)
            self.signed[event.contributor] = signed

    def _close_roster(self, roster: entries.RosterClosed) -> None:
        agreed, terms = len(self.players), self.terms
        require(self.seed is None, "The roster was already closed.")
        require(roster.contributors == agreed, f"{agreed} contributors agreed, not as it says.")
        require(not self.too_few, "Fewer agreed than the terms require.")
        require(not self.lacking, f"The order requires {self.lacking}.")
        self.seed = checks.seed_of(terms, self.terms_hash, self.nonces)
        require(roster.seed == self.seed, "The seed does not follow from terms and nonces.")

    def _drop(self, dropped: entries.Dropped, owners: Mapping[str, str]) -> None:
        require(
            self.seed is not None and self.recomputed is None,
            "Drops come after the roster, and before the evidence.",
        )
        require(dropped.contributor in self.players, "This contributor is not a player.")
        require(
            dropped.cause != "left" or self._has_left(dropped.contributor, owners),
            "No node of this contributor has left the pool.",
        )
        self.players.remove(dropped.contributor)
        self.committed = None
        self.groups = sharing.among(self.groups, self.players)

    def _has_left(self, contributor: str, owners: Mapping[str, str]) -> bool:
        return any(each.public_key not in owners for each in self.signed[contributor])

    def _commit(self, committed: entries.Committed) -> None:
        require(
            self.seed is not None and self.recomputed is None and self.is_challenged,
            "A commitment comes between roster and evidence, where the terms have a challenge.",
        )
        require(
            self.committed is None and committed.number == 1 + len(self.signed) - len(self.players),
            "Only a drop allows another commitment, and each has the number that the drops give.",
        )
        self.committed = committed

    def _measure(self, measured: entries.Measured, owners: Mapping[str, str]) -> None:
        if self.seed is None or self.recomputed is not None:
            raise VerificationError("Evidence comes once, after the roster.")
        checks.check_model_known(self.terms, chosen=self.chosen)
        require(not self.too_few, "The drops left fewer contributors than the terms require.")
        require(not self.lacking, f"The order requires {self.lacking}, now dropped.")
        self.scored = measured.scored
        require(
            self.committed is not None or not self.is_challenged,
            "The terms have a challenge, and no commitment precedes the evidence.",
        )
        checks.check_challenge(measured, self.terms, self.committed)
        self.challenged = measured.challenged
        for player in self.players:
            require(not self._has_left(player, owners), f"A node of {player} has left.")
        self.recomputed = []
        if self.read_evidence:
            self.recomputed = checks.check_evidence(
                self.read_evidence(measured.sha256),
                self.terms,
                self.seed,
                self.players,
                self.groups,
            )

    def _pay(self, index: int, payout: entries.Payout) -> None:
        if self.recomputed is None or self.split is not None:
            raise VerificationError("Payouts follow the evidence, one for each player.")
        player = len(self.payouts)
        due = self.players[player]
        require(payout.contributor == due, f"The roster's next contributor is {due}.")
        if self.read_evidence:
            checks.check_value(payout, self.recomputed[player])
        self.payouts[index] = payout
        if len(self.payouts) == len(self.players):
            self.split = self._check_split()

    def _check_split(self) -> Split:
        """A payout depends on every value, so the amounts are checked at the last of them."""
        owners = {
            payout.contributor: checks.owner_of(payout, self.distinct_rows[payout.contributor])
            for payout in self.payouts.values()
        }
        terms, groups, asks = self.terms, self.groups, self.asks
        split = checks.split_of(terms, owners, groups, asks)
        split = checks.under_conditions(terms, split, self.scored)
        payouts = checks.payouts_of(terms, owners, groups, asks, split, self.challenged)
        # A broken promise is named before the amounts that it shifts.
        for (index, payout), due in zip(self.payouts.items(), payouts, strict=True):
            if wrong := self._broken_promise(payout, due):
                raise WrongEntryError(index, wrong)
        for (index, payout), due in zip(self.payouts.items(), payouts, strict=True):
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

    def _settle(self, settled: entries.Settled) -> None:
        split = self.split
        if split is None or (split.refund and not split.forgone):
            raise VerificationError("A settlement follows all payouts, and needs a positive value.")
        require(not split.refund, f"A refund is due, for the {checks.refund_cause(split)}.")
        require(settled.fee == split.fee, f"The terms' fee is {self.currency.format(split.fee)}.")

    def _refund(self, refunded: entries.Refunded) -> None:
        terms, split = self.terms, self.split
        require(
            (refunded.buyer, refunded.amount) == (terms.buyer, terms.budget),
            "A refund returns the whole budget to the buyer who paid it.",
        )
        require(
            refunded.cause != "too-few-contributors" or self.too_few,
            "There are as many contributors as the terms require.",
        )
        if refunded.cause in ("no-positive-value", "asks") or self.recomputed is not None:
            if split is None or not split.refund:
                raise VerificationError(
                    "Only values of which none is positive allow this refund, or asks or "
                    "conditions that are not met."
                )
            due = checks.refund_cause(split)
            require(refunded.cause == due, f"The cause of this refund is `{due}`.")
        elif refunded.cause == "conditions":
            require(bool(self.lacking), "Nobody is missing whom the order requires.")
