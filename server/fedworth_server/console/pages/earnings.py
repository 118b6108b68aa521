"""A contributor's own pages: what it earned and why, its receipts, and where to pay it."""

from fastapi import APIRouter, Response
from sqlalchemy.orm import Session

from fedworth_marketplace.audit import excerpt
from fedworth_marketplace.db.records import (
    Participant,
    PaymentDetails,
    Pool,
    Principal,
    ValuationRecord,
)
from fedworth_marketplace.errors import NotFoundError
from fedworth_marketplace.ledger import log, receipts, search
from fedworth_marketplace.ledger.entries import Payout
from fedworth_marketplace.money import accounts, details
from fedworth_marketplace.parties import principals
from fedworth_marketplace.valuations import challenges, orders
from fedworth_server.api import log as api
from fedworth_server.api.downloads import download
from fedworth_server.api.paging import page_of
from fedworth_server.console import queries
from fedworth_server.console.dependencies import (
    NEWEST,
    PAGE_SIZE,
    Before,
    Contributor,
    ContributorItself,
    Text,
    corrected_on,
)
from fedworth_server.console.explanation import REFUNDS, explain

router = APIRouter()


@router.get("/earnings")
def show_earnings(context: Contributor, before: Before = NEWEST) -> Response:
    caller, online = context.caller, context.server.online()
    with context.read() as session:
        participants = queries.participants(session, caller.id, before, PAGE_SIZE + 1)
        payouts = {
            participant.valuation_id: log.event_at(session, participant.payout_entry, Payout)
            for participant, _ in participants
            if participant.payout_entry is not None
        }
        return context.page(
            "earnings",
            page=page_of(participants, PAGE_SIZE, lambda row: str(row[1].terms_entry)),
            payouts=payouts,
            pools=queries.pool_names(session),
            buyers=principals.names(session, {valuation.buyer_id for _, valuation in participants}),
            earned=search.earned(session, caller.id),
            balance=accounts.balance(session, caller.id),
            held=accounts.held(session, caller),
            nodes=[key in online for key in queries.node_keys(session, caller.id)],
            lacks_details=not context.key.node_id and not session.get(PaymentDetails, caller.id),
        )


@router.get("/earnings/{valuation}")
def show_payout(context: Contributor, valuation: str) -> Response:
    with context.read() as session:
        participant = _participant(session, context.caller, valuation)
        found = session.get_one(ValuationRecord, participant.valuation_id)
        terms, cause = orders.terms_of(session, found), orders.refund_cause(session, found)
        facts = {
            "participant": participant,
            "valuation": found,
            "terms": terms,
            "pool": session.get_one(Pool, found.pool_id).name,
            "buyer": session.get_one(Principal, found.buyer_id),
            "refund": REFUNDS[cause] if cause else None,
        }
        if participant.payout_entry is None:
            return context.page("no_payout", **facts)
        return context.page(
            "payout",
            **facts,
            why=explain(session, found, context.caller.id, context.server.market.currency),
            replayable=challenges.replayable(session, found),
            withheld=excerpt.is_withheld(found, terms),
            verifier_key=log.first_key(session),
        )


@router.get("/earnings/{valuation}/receipt")
def download_receipt(context: Contributor, valuation: str) -> Response:
    with context.read() as session:
        entry = _participant(session, context.caller, valuation).payout_entry
        if entry is None:
            raise NotFoundError("You were not valued in that valuation, so it has no receipt.")
        receipt = receipts.page(session, context.caller.id, entry, 1)[entry]
    return download(receipt, f"receipt-{entry}.json")


@router.get("/earnings/{valuation}/excerpt")
def download_excerpt(context: ContributorItself, valuation: str) -> Response:
    return api.download_excerpt(context.server, context.caller, valuation)


@router.get("/payment-details")
def show_payment_details(context: ContributorItself) -> Response:
    with context.read() as session:
        return context.page("payment_details", details=details.find(session, context.caller.id))


@router.post("/payment-details")
@corrected_on(show_payment_details)
def set_payment_details(
    context: ContributorItself, payee: Text = "", destination: Text = ""
) -> Response:
    with context.write() as books:
        saved = details.register(books, context.caller.id, payee, destination)
    when = "Once the operator has confirmed them, batches pay" if saved.held else "Batches pay"
    return context.done("/payment-details", f"Saved. {when} you there.")


def _participant(session: Session, caller: Principal, valuation_id: str) -> Participant:
    participant = session.get(Participant, (valuation_id, caller.id))
    if participant is None:
        raise NotFoundError("That valuation has not begun, or you were not asked to join it.")
    return participant
