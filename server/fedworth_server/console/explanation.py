"""Why a contributor was paid what it was. It names no other contributor.

It shows sums over all of them, as the receipt does. So of two, each can work out the other's value.
"""

import math
from dataclasses import dataclass
from decimal import Decimal

from sqlalchemy.orm import Session

from fedworth.reports.valuation.contributions import by_class, by_size
from fedworth.steady import Basis, margin
from fedworth.valuation import Evidence, logged_rule, recompute
from fedworth.valuation.payouts.rule import PayoutRule
from fedworth.valuation.payouts.split import UNITS_PER_VALUE
from fedworth.valuation.sharing import player_numbers, shared
from fedworth_marketplace.db.records import Pool, ValuationFile, ValuationRecord
from fedworth_marketplace.ledger import log
from fedworth_marketplace.ledger.entries import Payout, RefundCause
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.valuations import orders, rosters
from fedworth_marketplace.valuations.orders import FileKind
from fedworth_server.console.bars import Bar, Interval, bars
from fedworth_server.console.pages.valuations import interval_of

_FURTHER_PLACES = 4

REFUNDS: dict[RefundCause, str] = {
    "no-positive-value": "No contributor's data helped on the buyer's validation set.",
    "too-few-contributors": "Too few contributors took part.",
    "failed": "The job failed.",
    "cancelled": "The order was cancelled.",
    "asks": "At this budget, no contributor's share reached its ask.",
    "conditions": "The order's conditions were not met: a guarantee, or a required contributor.",
}
"""In a contributor's words. The reason that the buyer reads may name other contributors."""


@dataclass(frozen=True)
class Arithmetic:
    """`unrounded` is in major units, cut off a few places after the smallest unit.

    For one who was left out, these are of the last split that it was in.
    """

    pot: int
    amount: int
    weight: Decimal
    weight_sum: Decimal
    share: float
    unrounded: Decimal
    rounded_down: int
    remainder: int


@dataclass(frozen=True)
class Steps:
    """Of `steady`, on the scale of the values. `proven` is None where the error is unbounded."""

    basis: Basis
    value_sum: float
    by_rows: float
    proven: Interval | None
    weight: float


@dataclass(frozen=True)
class Explanation:
    """`sizes` holds each size's mean and its standard error, where the trainings tell them.

    For one of a group of copies, they, `classes` and `steps` are the whole group's.
    """

    payout: Payout
    value: Bar
    rule: PayoutRule
    steps: Steps | None
    arithmetic: Arithmetic | None
    """None where nobody has a weight to split the pot by."""
    players: int
    band: tuple[int, int] | None
    equal_layers: bool
    sizes: list[tuple[int, Bar]]
    classes: list[tuple[str, Bar]]


def explain(
    session: Session, valuation: ValuationRecord, contributor_id: str, currency: Currency
) -> Explanation:
    entries = (each.payout_entry for each in orders.players_of(session, valuation))
    payouts = [log.event_at(session, entry, Payout) for entry in entries if entry is not None]
    members = [payout.contributor for payout in payouts]
    place = members.index(contributor_id)
    numbers = player_numbers(members, rosters.copies_of(session, valuation))
    owner = int(numbers[place])
    payout, stored = payouts[place], (valuation.id, FileKind.EVIDENCE)
    evidence = Evidence.from_bytes(session.get_one(ValuationFile, stored).content)
    interval = interval_of(valuation, place)
    if valuation.refund:
        # A refunded valuation keeps no summary.
        low, high = shared(recompute(evidence), numbers).interval()[place].tolist()
        interval = (low, high) if math.isfinite(high - low) else None
    (value,) = bars([payout.measured / UNITS_PER_VALUE], [interval])
    labels = session.get_one(Pool, valuation.pool_id).schema["classes"]
    return Explanation(
        payout,
        value,
        logged_rule(orders.terms_of(session, valuation).payout_rule),
        _steps(payout.basis) if payout.basis else None,
        _arithmetic(payout, currency),
        len(payouts),
        evidence.method.band_for(evidence.players.n),
        evidence.method.equal_layers,
        _sizes(evidence, owner),
        _classes(evidence, owner, labels),
    )


def _steps(basis: Basis) -> Steps:
    ends = basis.value - margin(basis.stderr), basis.value + margin(basis.stderr)
    units = basis.value_sum, basis.by_rows, *ends, basis.weight
    value_sum, by_rows, least, most, weight = (each / UNITS_PER_VALUE for each in units)
    return Steps(basis, value_sum, by_rows, None if basis.stderr is None else (least, most), weight)


def _arithmetic(payout: Payout, currency: Currency) -> Arithmetic | None:
    counted, total, split = payout.weight, payout.weight_sum, payout.left_out or payout
    if not total:
        return None
    rounded_down = split.pot * counted // total
    finer = split.pot * counted * 10**_FURTHER_PLACES // total
    return Arithmetic(
        pot=split.pot,
        amount=split.amount,
        weight=Decimal(payout.value) / UNITS_PER_VALUE,
        weight_sum=Decimal(total) / UNITS_PER_VALUE,
        share=counted / total,
        unrounded=Decimal(f"{finer}e-{currency.decimals + _FURTHER_PLACES}"),
        rounded_down=rounded_down,
        remainder=split.amount - rounded_down,
    )


def _sizes(evidence: Evidence, owner: int) -> list[tuple[int, Bar]]:
    if (found := by_size(evidence)) is None:
        return []
    own = zip(found.sizes.tolist(), found.means[owner], found.stderr[owner], strict=True)
    known = [(size, mean, error) for size, mean, error in own if not math.isnan(mean)]
    drawn = bars([mean for _, mean, _ in known], [(m - e, m + e) for _, m, e in known])
    return [(size, bar) for (size, _, _), bar in zip(known, drawn, strict=True)]


def _classes(evidence: Evidence, owner: int, labels: list[str]) -> list[tuple[str, Bar]]:
    if (found := by_class(evidence)) is None:
        return []
    own = zip(found.classes.tolist(), found.values[owner].tolist(), strict=True)
    held = {labels[number]: value for number, value in own if not math.isnan(value)}
    return list(zip(held, bars(list(held.values()), [None] * len(held)), strict=True))
