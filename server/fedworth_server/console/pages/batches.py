"""The batches in which the operator pays contributors."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from fedworth_marketplace.money import payments
from fedworth_server.api.paging import page_of
from fedworth_server.api.payments import export_batch
from fedworth_server.console import queries
from fedworth_server.console.dependencies import PAGE_SIZE, Operator, Overseer, Text, corrected_on

router = APIRouter()


@router.get("/batches")
def list_batches(context: Overseer, after: str = "") -> Response:
    with context.read() as session:
        page = page_of(payments.page(session, after, PAGE_SIZE + 1), PAGE_SIZE, lambda b: b.id)
        standings = {batch.id: payments.payments_of(session, batch) for batch in page.items}
        return context.page(
            "batches", page=page, standings=standings, held=queries.holdings(session)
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
        standings = payments.payments_of(session, found)
        return context.page(
            "batch",
            batch=found,
            standings=standings,
            details={
                s.payment.id: payments.details_for(context.caller, s.payment) for s in standings
            },
            carried_over=payments.carried_over(session, found),
        )


@router.get("/batches/{batch}/pending.csv")
def download_pending(context: Operator, batch: str) -> Response:
    return export_batch(context.server, context.caller, batch)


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
