"""A contributor's own pages: what it earned and why, its receipts, and where to pay it."""

from fastapi import APIRouter, Response
from sqlalchemy.orm import Session

from fedworth_marketplace.db.records import PaymentDetails, Pool, Principal, Seat, Valuation
from fedworth_marketplace.errors import NotFoundError
from fedworth_marketplace.ledger import log, receipts
from fedworth_marketplace.ledger.entries import Payout
from fedworth_marketplace.money import accounts, payments
from fedworth_marketplace.valuations import orders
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
from fedworth_server.console.downloads import download
from fedworth_server.console.explanation import explain

router = APIRouter()


@router.get("/earnings")
def show_earnings(visit: Contributor, before: Before = NEWEST) -> Response:
    caller, online = visit.caller, visit.served.online()
    with visit.read() as session:
        seats = queries.seats(session, caller.id, before, PAGE_SIZE + 1)
        payouts = {
            seat.valuation_id: log.event_at(session, seat.payout_entry, Payout)
            for seat, _ in seats
            if seat.payout_entry is not None
        }
        return visit.page(
            "earnings",
            page=page_of(seats, PAGE_SIZE, lambda row: str(row[1].terms_entry)),
            payouts=payouts,
            pools=queries.pool_names(session),
            earned=queries.earned(session, caller.id),
            balance=accounts.balance(session, caller.id),
            held=accounts.held(session, caller),
            nodes=[key in online for key in queries.node_keys(session, caller.id)],
            lacks_details=not visit.key.node_id and not session.get(PaymentDetails, caller.id),
        )


@router.get("/earnings/{valuation}")
def show_payout(visit: Contributor, valuation: str) -> Response:
    with visit.read() as session:
        seat, entry = _paid_seat(session, visit.caller, valuation)
        found = session.get_one(Valuation, seat.valuation_id)
        return visit.page(
            "payout",
            why=explain(session, found, visit.caller.id, visit.served.market.currency),
            valuation=found,
            terms=orders.terms_of(session, found),
            pool=session.get_one(Pool, found.pool_id).name,
            rows=seat.row_count,
            entry=entry,
            verifier_key=log.first_key(session),
        )


@router.get("/earnings/{valuation}/receipt")
def download_receipt(visit: Contributor, valuation: str) -> Response:
    with visit.read() as session:
        _, entry = _paid_seat(session, visit.caller, valuation)
        receipt = receipts.page(session, visit.caller.id, entry, 1)[entry]
    return download(receipt, f"receipt-{entry}.json", "application/json")


@router.get("/payment-details")
def show_payment_details(visit: ContributorItself) -> Response:
    with visit.read() as session:
        return visit.page("payment_details", details=session.get(PaymentDetails, visit.caller.id))


@router.post("/payment-details")
@corrected_on(show_payment_details)
def set_payment_details(
    visit: ContributorItself, payee: Text = "", destination: Text = ""
) -> Response:
    with visit.write() as books:
        payments.set_details(books, visit.caller.id, payee, destination)
    return visit.done("/payment-details", "Saved. The next batch pays you there.")


def _paid_seat(session: Session, caller: Principal, valuation_id: str) -> tuple[Seat, int]:
    seat = session.get(Seat, (valuation_id, caller.id))
    if seat is None or seat.payout_entry is None:
        raise NotFoundError("You have no payout from that valuation. Your earnings list them all.")
    return seat, seat.payout_entry
