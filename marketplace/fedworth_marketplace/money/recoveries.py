"""Payouts whose entries were lost in a restore, as the nodes' receipts show them.

A recovery logs its receipt, and pays only what this log has not paid for that valuation and
contributor. So neither a repeat nor a job that ran again pays anyone twice.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from sqlalchemy.orm import Session

from fedworth import proofs
from fedworth.errors import InputError
from fedworth.proofs.receipts import parts_of
from fedworth_marketplace.db.records import Principal, ValuationRecord
from fedworth_marketplace.errors import ConflictError
from fedworth_marketplace.ledger import entries, log
from fedworth_marketplace.ledger.follower import Follower
from fedworth_marketplace.ledger.replay import Replay
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.money import accounts
from fedworth_marketplace.parties import principals
from fedworth_marketplace.parties.principals import Role
from fedworth_marketplace.valuations import endings
from fedworth_marketplace.valuations.orders import State
from fedworth_marketplace.valuations.reasons import Reason


@dataclass(frozen=True)
class Instructions:
    """What the operator knows and the log does not. Accounts are names or ids.

    `source` pays in the buyer's place. `payees` has the new account of each contributor whose
    joining was lost, by its former id.
    """

    source: str | None = None
    payees: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Loss:
    """`owed` is what the receipt's amount still lacks. `obstacle` says why it cannot be paid."""

    receipt: proofs.Receipt
    payee: Principal | None
    source: str | None
    source_name: str | None
    owed: int
    obstacle: str | None


def review(session: Session, receipts: Iterable[proofs.Receipt], told: Instructions) -> list[Loss]:
    """Those of the verified receipts whose entry the log lacks. Needs no private key."""
    size = log.latest_checkpoint(session).size
    with Follower().signed(session, size, _keys(session).present) as signed:
        return _losses(session, signed, receipts, told)


def pay(market: Marketplace, receipts: Iterable[proofs.Receipt], told: Instructions) -> list[Loss]:
    """Pay all that is owed and has no obstacle, or nothing. Returns what `review` would have."""
    with market.write() as books:
        with market.signed(books) as signed:
            losses = _losses(books.session, signed, receipts, told)
        for loss in losses:
            if not (loss.owed and loss.payee and loss.source) or loss.obstacle:
                continue
            job = books.session.get(ValuationRecord, loss.receipt.valuation)
            if job and job.ended_at is None:
                endings.refund(books, job, "cancelled", Reason.RESULT_LOST)
            recovered = entries.Recovered(
                valuation=loss.receipt.valuation,
                source=loss.source,
                contributor=loss.payee.id,
                amount=loss.owed,
                receipt=loss.receipt.text,
            )
            remedy = "Nothing was paid. Record its lost deposits first, or give another --from."
            accounts.require_funds(books.session, recovered.transfer(), books.currency, remedy)
            books.record(recovered)
    return losses


def _losses(
    session: Session, signed: Replay, receipts: Iterable[proofs.Receipt], told: Instructions
) -> list[Loss]:
    size, keys = log.latest_checkpoint(session).size, _keys(session)
    source = told.source and accounts.find(session, told.source)
    if source and source.startswith(Role.CONTRIBUTOR):
        raise InputError(f"{told.source!r} is a contributor. A buyer pays, or `fees`.")
    # Each of a contributor's nodes has the same receipt.
    lost = {
        (each.valuation, each.contributor): each
        for each in sorted(receipts, key=lambda each: each.amount)
        if each.entry >= size or log.entry_at(session, each.entry) != parts_of(each.text)[0][0]
    }
    return [
        _loss(session, signed, keys, receipt, source, told.payees.get(receipt.contributor))
        for receipt in sorted(lost.values(), key=lambda each: (each.time, each.entry))
    ]


def _loss(
    session: Session,
    signed: Replay,
    keys: proofs.KeyChain,
    receipt: proofs.Receipt,
    source: str | None,
    named: str | None,
) -> Loss:
    joined = signed.has_joined(receipt.contributor)
    if named and joined:
        raise ConflictError(f"{receipt.contributor} is in the log, so only it can be paid.")
    payee = session.get(Principal, receipt.contributor)
    if named:
        payee = principals.get(session, Role.CONTRIBUTOR, named)
    job = session.get(ValuationRecord, receipt.valuation)
    if job and job.state != State.SETTLED:
        source = source or job.buyer_id
    owed, obstacle = signed.owed(receipt, payee.id if payee else receipt.contributor), None

    own = [each.note for each in keys.handovers]
    if parts_of(receipt.text)[2][: len(own)] == own:
        obstacle = "The loss is not accepted. First run: fedworth audit rotate --accept-loss"
    elif payee is None or not signed.has_joined(payee.id):
        obstacle = (
            "Its joining was lost. Let a node of it join again. If that gives it a new id, add "
            f"--to {receipt.contributor}=NAME."
        )
    elif source is None:
        obstacle = (
            "It was settled again, and its buyer has paid. To make up the rest, add --from fees."
            if job
            else "The order was lost too. Name its buyer, or `fees`, with --from."
        )
    buyer = session.get(Principal, source) if source else None
    return Loss(
        receipt, payee, source, buyer.name if buyer else source, owed, obstacle if owed else None
    )


def _keys(session: Session) -> proofs.KeyChain:
    first = proofs.VerifierKey.parse(log.first_key(session))
    return proofs.KeyChain(first).extended(
        log.handovers(session, log.latest_checkpoint(session).size)
    )
