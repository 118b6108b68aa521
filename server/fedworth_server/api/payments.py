"""Contributors' payment details, and the batches in which the operator pays them."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field
from sqlalchemy.orm import Session

from fedworth.api import Page
from fedworth.api.money import Batch, CarriedOver, Payment, PaymentDetails
from fedworth.valuation import MAX_AMOUNT
from fedworth_marketplace.db import records
from fedworth_marketplace.money import details, payments, sepa, spreadsheets
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties import principals
from fedworth_server.api.dependencies import (
    Body,
    ContributorItself,
    IdempotencyKey,
    Operator,
    Overseer,
    Server,
    examples,
)
from fedworth_server.api.downloads import CSV_RESPONSE, XML_RESPONSE, download
from fedworth_server.api.filters import Day
from fedworth_server.api.paging import PAGE_SIZE, After, Limit, page_of

router = APIRouter(tags=["payments"])


class PaymentDetailsRequest(Body):
    """`payee` holds the account. `destination` is an IBAN, which is checked, or other text."""

    payee: str
    destination: str

    model_config = examples({"payee": "Cleveland", "destination": "DE89 3704 0044 0532 0130 00"})


class ConfirmationRequest(Body):
    """`entry` is that of the payment details."""

    entry: Annotated[int, Field(ge=0, le=MAX_AMOUNT)]

    model_config = examples({"entry": 31})


class SepaRequest(Body):
    """The operator's own bank account, which the server does not keep. `day` is when the bank
    should pay: by default, today."""

    payer: str
    iban: str
    bic: str
    day: Day = None

    model_config = examples(
        {"payer": "Heart Market", "iban": "DE89 3704 0044 0532 0130 00", "bic": "COBADEFFXXX"}
    )


class MarkRequest(Body):
    state: Literal["paid", "returned"]

    model_config = examples({"state": "paid"})


@router.put("/payment-details")
def set_payment_details(
    server: Server, caller: ContributorItself, request: PaymentDetailsRequest
) -> PaymentDetails:
    """A contributor says where to pay it. A node's key cannot."""
    with server.market.write() as books:
        return details.register(books, caller.id, request.payee, request.destination)


@router.get("/payment-details")
def get_payment_details(server: Server, caller: ContributorItself) -> PaymentDetails:
    """Where the calling contributor is paid. A node's key cannot read it."""
    with server.market.read() as session:
        return details.get(session, caller.id)


@router.get("/payees")
def list_payees(
    server: Server, _: Operator, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[PaymentDetails]:
    """Every contributor's payment details, by its name. For the operator."""
    with server.market.read() as session:
        found = details.page(session, after and principals.clean_name(after), limit + 1)
    return page_of(found, limit, lambda each: each.name or "")


@router.post("/payees/confirmations")
def confirm_payment_details(
    server: Server, _: Operator, request: ConfirmationRequest
) -> PaymentDetails:
    """The operator confirms changed details, and so releases the payments to them."""
    with server.market.write() as books:
        return details.confirm(books, request.entry)


@router.post("/batches", status_code=201)
def close_period(server: Server, operator: Operator, key: IdempotencyKey) -> Batch:
    """The operator turns the balances of contributors with payment details into a batch."""
    with server.market.write() as books:
        closed = payments.close_period(books, operator.id, idempotency_key=key)
        return describe_batch(server, books.session, operator, closed)


@router.get("/batches")
def list_batches(
    server: Server, caller: Overseer, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[Batch]:
    """Batches of payments, newest first. For the operator and auditors."""
    with server.market.read() as session:
        stored = payments.page(session, after, limit + 1)
        found = [describe_batch(server, session, caller, each) for each in stored]
    return page_of(found, limit, lambda batch: batch.id)


@router.get("/batches/{batch}")
def get_batch(server: Server, caller: Overseer, batch: str) -> Batch:
    """One batch, with each payment's state. For the operator and auditors."""
    with server.market.read() as session:
        return describe_batch(server, session, caller, payments.get_batch(session, batch))


@router.get("/batches/{batch}/pending.csv", response_class=Response, responses=CSV_RESPONSE)
def export_batch(
    server: Server,
    _: Operator,
    batch: str,
    without_sepa: Annotated[bool, Query(description="Leave out those in the SEPA file.")] = False,
) -> Response:
    """The payments that the operator still has to make, as a spreadsheet. None is held."""
    pending, currency = payments.to_pay(server.market, batch), server.market.currency
    wanted = [each for each in pending if not (without_sepa and sepa.takes(each, currency))]
    name = f"{batch}_rest.csv" if without_sepa else f"{batch}.csv"
    return download(spreadsheets.pending_payments(wanted, currency), name)


@router.post("/batches/{batch}/sepa", response_class=Response, responses=XML_RESPONSE)
def export_sepa(server: Server, _: Operator, batch: str, request: SepaRequest) -> Response:
    """The pending payments whose `sepa` is true, as a pain.001.001.09 file. Changes nothing."""
    pending = payments.to_pay(server.market, batch)
    payer = sepa.Payer(request.payer, request.iban, request.bic)
    return download(sepa.write(pending, server.market.currency, payer, request.day), f"{batch}.xml")


@router.post("/payments/{payment}/marks", status_code=201)
def mark_payment(
    server: Server, operator: Operator, payment: str, request: MarkRequest, key: IdempotencyKey
) -> Payment:
    """The operator marks a payment as paid, or as returned to its contributor's balance."""
    state = payments.State(request.state)
    with server.market.write() as books:
        marked = payments.mark(books, operator.id, payment, state, idempotency_key=key)
        return _payment(operator, marked, books.currency)


def describe_batch(
    server: Server, session: Session, caller: records.Principal, batch: records.Batch
) -> Batch:
    currency = server.market.currency
    found = [_payment(caller, each, currency) for each in payments.payments_of(session, batch)]
    return Batch(
        id=batch.id,
        closed_at=batch.created_at,
        # A program that knows of no holds pays all of `payments`.
        payments=[each for each in found if each.state != payments.State.HELD],
        held=[each for each in found if each.state == payments.State.HELD],
        carried_over=[
            CarriedOver(contributor.id, contributor.name, amount)
            for contributor, amount in payments.carried_over(session, batch)
        ],
    )


def _payment(caller: records.Principal, standing: payments.Standing, currency: Currency) -> Payment:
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
        iban=details.iban_of(destination),
        sepa=sepa.takes(payment, currency),
        details_entry=standing.details.entry if standing.details else None,
        details_updated_at=standing.details.time if standing.details else None,
        details_replaced=standing.replaced,
    )
