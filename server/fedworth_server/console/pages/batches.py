"""The batches in which the operator pays contributors."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from fedworth.valuation import MAX_AMOUNT
from fedworth_marketplace.db.records import now
from fedworth_marketplace.money import details, payments
from fedworth_marketplace.parties import principals
from fedworth_server.api.filters import Day
from fedworth_server.api.paging import page_of
from fedworth_server.api.payments import SepaRequest, describe_batch, export_batch, export_sepa
from fedworth_server.console import queries
from fedworth_server.console.dependencies import PAGE_SIZE, Operator, Overseer, Text, corrected_on

router = APIRouter()

Entry = Annotated[int, Form(ge=0, le=MAX_AMOUNT)]


@router.get("/batches")
def list_batches(context: Overseer, after: str = "") -> Response:
    with context.read() as session:
        page = page_of(payments.page(session, after, PAGE_SIZE + 1), PAGE_SIZE, lambda b: b.id)
        standings = {batch.id: payments.payments_of(session, batch) for batch in page.items}
        return context.page(
            "batches",
            page=page,
            standings=standings,
            held=queries.holdings(session),
            unconfirmed=sum(each.held for each in details.page(session, "", None)),
        )


@router.post("/batches")
@corrected_on(list_batches)
def close_period(context: Operator, once: Text = "") -> Response:
    with context.write() as books:
        batch = payments.close_period(books, context.caller.id, idempotency_key=once)
    text = "The period is closed. Make the payments at your bank, then mark each one."
    return context.done(f"/batches/{batch.id}", text)


@router.get("/batches/{batch}")
def show_batch(context: Overseer, batch: str) -> Response:
    with context.read() as session:
        found = payments.get_batch(session, batch)
        shown = describe_batch(context.server, session, context.caller, found)
    return context.page("batch", batch=shown, today=now().date())


@router.get("/batches/{batch}/pending.csv")
def download_pending(context: Operator, batch: str, without_sepa: bool = False) -> Response:
    return export_batch(context.server, context.caller, batch, without_sepa)


@router.post("/batches/{batch}/sepa")
@corrected_on(show_batch)
def download_sepa(
    context: Operator,
    batch: str,
    payer: Text = "",
    iban: Text = "",
    bic: Text = "",
    day: Annotated[Day, Form()] = None,
) -> Response:
    request = SepaRequest(payer=payer, iban=iban, bic=bic, day=day)
    return export_sepa(context.server, context.caller, batch, request)


@router.post("/batches/{batch}/confirmations")
@corrected_on(show_batch)
def confirm_in_batch(context: Operator, batch: str, entry: Entry) -> Response:
    with context.read() as session:
        found = payments.get_batch(session, batch)
    return _confirm(context, entry, f"/batches/{found.id}")


@router.post("/batches/{batch}/marks")
@corrected_on(show_batch)
def mark_payment(
    context: Operator,
    batch: str,
    state: Annotated[payments.State, Form()],
    payment: Text = "",
    once: Text = "",
) -> Response:
    with context.write() as books:
        standing = payments.mark(books, context.caller.id, payment, state, idempotency_key=once)
        text = f"The payment to {standing.payment.contributor.name} is {standing.state}."
    return context.done(f"/batches/{standing.payment.batch_id}", text)


@router.get("/payees")
def list_payees(context: Operator, after: str = "") -> Response:
    with context.read() as session:
        found = details.page(session, after and principals.clean_name(after), PAGE_SIZE + 1)
    return context.page("payees", page=page_of(found, PAGE_SIZE, lambda each: each.name or ""))


@router.post("/payees/confirmations")
@corrected_on(list_payees)
def confirm_details(context: Operator, entry: Entry) -> Response:
    return _confirm(context, entry, "/payees")


def _confirm(context: Operator, entry: int, back: str) -> Response:
    with context.write() as books:
        confirmed = details.confirm(books, entry)
    return context.done(back, f"The payment details of {confirmed.name} are confirmed.")
