"""Contributors' payment details, and the batches in which the operator pays them."""

from typing import Literal

from fastapi import APIRouter, Response
from sqlalchemy.orm import Session

from fedworth.api import Page
from fedworth.api.money import Batch, CarriedOver, Payment, PaymentDetails
from fedworth_marketplace.db import records
from fedworth_marketplace.money import payments, spreadsheets
from fedworth_server.api.dependencies import (
    Body,
    ContributorItself,
    IdempotencyKey,
    Operator,
    Overseer,
    Server,
    examples,
)
from fedworth_server.api.downloads import CSV_RESPONSE, csv_file
from fedworth_server.api.paging import PAGE_SIZE, After, Limit, page_of

router = APIRouter(tags=["payments"])


class PaymentDetailsRequest(Body):
    """`payee` holds the account. `destination` is what the operator needs, such as an IBAN."""

    payee: str
    destination: str

    model_config = examples({"payee": "Cleveland", "destination": "IBAN XX00 0000 0000"})


class MarkRequest(Body):
    state: Literal["paid", "returned"]

    model_config = examples({"state": "paid"})


@router.put("/payment-details")
def set_payment_details(
    server: Server, caller: ContributorItself, request: PaymentDetailsRequest
) -> PaymentDetails:
    """A contributor says where to pay it. A node's key cannot."""
    with server.market.write() as books:
        details = payments.set_details(books, caller.id, request.payee, request.destination)
    return PaymentDetails(details.payee, details.destination, details.updated_at)


@router.get("/payment-details")
def get_payment_details(server: Server, caller: ContributorItself) -> PaymentDetails:
    """Where the calling contributor is paid. A node's key cannot read it."""
    with server.market.read() as session:
        details = payments.details_of(session, caller.id)
    return PaymentDetails(details.payee, details.destination, details.updated_at)


@router.post("/batches", status_code=201)
def close_period(server: Server, operator: Operator, key: IdempotencyKey) -> Batch:
    """The operator turns the balances of contributors with payment details into a batch."""
    with server.market.write() as books:
        return _batch(
            books.session, operator, payments.close_period(books, operator.id, idempotency_key=key)
        )


@router.get("/batches")
def list_batches(
    server: Server, caller: Overseer, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[Batch]:
    """Batches of payments, newest first. For the operator and auditors."""
    with server.market.read() as session:
        found = [_batch(session, caller, each) for each in payments.page(session, after, limit + 1)]
    return page_of(found, limit, lambda batch: batch.id)


@router.get("/batches/{batch}")
def get_batch(server: Server, caller: Overseer, batch: str) -> Batch:
    """One batch, with each payment's state. For the operator and auditors."""
    with server.market.read() as session:
        return _batch(session, caller, payments.get_batch(session, batch))


@router.get("/batches/{batch}/pending.csv", response_class=Response, responses=CSV_RESPONSE)
def export_batch(server: Server, _: Operator, batch: str) -> Response:
    """The payments that the operator still has to make, as a spreadsheet."""
    pending = payments.to_pay(server.market, batch)
    return csv_file(spreadsheets.pending_payments(pending, server.market.currency), batch)


@router.post("/payments/{payment}/marks", status_code=201)
def mark_payment(
    server: Server, operator: Operator, payment: str, request: MarkRequest, key: IdempotencyKey
) -> Payment:
    """The operator marks a payment as paid, or as returned to its contributor's balance."""
    state = payments.State(request.state)
    with server.market.write() as books:
        return _payment(
            operator, payments.mark(books, operator.id, payment, state, idempotency_key=key)
        )


def _batch(session: Session, caller: records.Principal, batch: records.Batch) -> Batch:
    return Batch(
        id=batch.id,
        closed_at=batch.created_at,
        payments=[_payment(caller, each) for each in payments.payments_of(session, batch)],
        carried_over=[
            CarriedOver(contributor.id, contributor.name, amount)
            for contributor, amount in payments.carried_over(session, batch)
        ],
    )


def _payment(caller: records.Principal, standing: payments.Standing) -> Payment:
    payment = standing.payment
    payee, destination = payments.details_for(caller, payment)
    return Payment(
        id=payment.id,
        batch=payment.batch_id,
        contributor=payment.contributor_id,
        name=payment.contributor.name,
        payee=payee,
        destination=destination,
        amount=payment.amount,
        state=standing.state,
        entry=standing.entry,
    )
