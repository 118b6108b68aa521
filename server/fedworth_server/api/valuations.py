"""Valuations: order one, follow it, and collect its values and its model."""

import json
import re
from functools import partial
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, File, Form, Response, UploadFile
from pydantic import Field
from sqlalchemy.orm import Session

from fedworth.api import Page
from fedworth.api.valuations import Quote, Refusal, Result, Share, Valuation
from fedworth.errors import InputError
from fedworth.valuation.payouts.split import UNITS_PER_VALUE
from fedworth_marketplace.db import records
from fedworth_marketplace.valuations import jobs, orders, retention
from fedworth_server.api.dependencies import (
    NOT_AN_AMOUNT,
    Amount,
    Body,
    Buyer,
    BuyerOrOperator,
    BuyerOrOverseer,
    IdempotencyKey,
    Served,
    examples,
)
from fedworth_server.api.downloads import CSV_RESPONSE, HTML_RESPONSE, csv_file, html_file
from fedworth_server.api.paging import PAGE_SIZE, After, Limit, page_of
from fedworth_server.orders import quotes
from fedworth_server.orders.placing import Upload, read_order
from fedworth_server.orders.reports import report_of

router = APIRouter(tags=["valuations"])

_BINARY = "application/octet-stream"


class QuoteRequest(Body):
    """The parts of an order that decide its cost. Without a `budget`, no fee is worked out."""

    pool: str
    settings: dict[str, Any] = Field(default={})
    budget: Amount | None = None

    model_config = examples({"pool": "heart", "settings": {"method": "shapley"}, "budget": 100_000})


@router.post("/quotes")
async def get_quote(served: Served, _: BuyerOrOverseer, request: QuoteRequest) -> Quote:
    """What an order would take. Nothing is stored, reserved or charged."""

    def quote() -> Quote:
        return quotes.quote(served.market, served.limits, served.online(), **dict(request))

    return await to_thread.run_sync(quote, limiter=served.readers)


@router.post("/valuations", status_code=201)
async def create_valuation(
    served: Served,
    buyer: Buyer,
    key: IdempotencyKey,
    pool: Annotated[str, Form(description="Its name or id.", examples=["heart"])],
    budget: Annotated[str, Form(description="Whole minor units.", examples=["100000"])],
    validation: Annotated[UploadFile, File(description="Labelled rows or images to score on.")],
    settings: Annotated[
        str, Form(description="A JSON object.", examples=['{"method": "shapley"}'])
    ] = "{}",
    seed: Annotated[
        int | None, Form(description="Only where the pool lets buyers choose it.")
    ] = None,
    start: Annotated[UploadFile | None, File(description="Weights, in safetensors.")] = None,
) -> Valuation:
    """A buyer puts a budget in escrow, and queues a valuation on its validation set."""
    if not re.fullmatch(r"[0-9]{1,40}", budget):
        raise InputError(f"budget: {NOT_AN_AMOUNT}.")
    read = partial(
        read_order,
        served.market,
        served.limits,
        pool=pool,
        budget=int(budget),
        settings=_parse_settings(settings),
        validation=Upload(validation.filename, validation.file),
        start=None if start is None else Upload(start.filename, start.file),
        seed=seed,
    )

    def place() -> Valuation:
        order, most = read(), served.limits.max_open_valuations
        with served.market.write() as books:
            placed = orders.place(books, buyer.id, order, idempotency_key=key, most_open=most)
            answer = _valuation(books.session, placed)
        served.wake()
        return answer

    # Orders that wait their turn here hold no thread, so other requests always find one.
    return await to_thread.run_sync(place, limiter=served.readers)


@router.get("/valuations")
def list_valuations(
    served: Served, caller: BuyerOrOverseer, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[Valuation]:
    """Newest first. A buyer sees its own, and the operator and auditors see all."""
    with served.market.read() as session:
        found = orders.page(session, caller, after, limit + 1)
        return page_of([_valuation(session, each) for each in found], limit, lambda each: each.id)


@router.get("/valuations/{valuation}")
def get_valuation(served: Served, caller: BuyerOrOverseer, valuation: str) -> Valuation:
    """Its state, progress and precision. Poll this until `ended_at` is set."""
    with served.market.read() as session:
        return _valuation(session, orders.get(session, caller, valuation))


@router.post("/valuations/{valuation}/cancel")
def cancel_valuation(served: Served, caller: BuyerOrOperator, valuation: str) -> Valuation:
    """Refund the whole budget, unless it is settled. A repeat changes nothing."""
    cancelled = jobs.cancel(served.market, caller, valuation)
    served.wake()
    with served.market.read() as session:
        return _valuation(session, cancelled)


@router.get("/valuations/{valuation}/result")
def get_result(served: Served, caller: BuyerOrOverseer, valuation: str) -> Result:
    """Each contributor's value and payout, once the valuation is settled."""
    with served.market.read() as session:
        found = orders.get(session, caller, valuation)
        terms, payouts = orders.terms_of(session, found), orders.payouts_of(session, found)
    shares = [
        Share(
            contributor=payout.contributor,
            name=participant.contributor.name,
            rows=participant.row_count,
            value=payout.value / UNITS_PER_VALUE,
            stderr=None if payout.stderr is None else payout.stderr / UNITS_PER_VALUE,
            payout=payout.amount,
        )
        for participant, payout in payouts
    ]
    method = terms.settings["method"]["name"]
    summary = found.summary or {}
    return Result(found.id, method, terms.budget, found.fee, terms.licence, shares, summary)


@router.get(
    "/valuations/{valuation}/model",
    response_class=Response,
    responses={200: {"description": "A safetensors file.", "content": {_BINARY: {}}}},
)
def get_model(served: Served, buyer: Buyer, valuation: str) -> Response:
    """For its buyer, once it is settled: the model trained on the paid contributors."""
    with served.market.read() as session:
        model = orders.model_of(session, orders.get(session, buyer, valuation))
    return Response(model, media_type=_BINARY)


@router.get("/valuations/{valuation}/report.html", response_class=Response, responses=HTML_RESPONSE)
async def get_report(served: Served, caller: BuyerOrOverseer, valuation: str) -> Response:
    """Once it is settled: its values, payouts and convergence, for people to read."""
    content = await to_thread.run_sync(
        lambda: report_of(served.market, caller, valuation).to_html(), limiter=served.readers
    )
    return html_file(content, valuation)


@router.get("/valuations/{valuation}/values.csv", response_class=Response, responses=CSV_RESPONSE)
async def export_values(served: Served, caller: BuyerOrOverseer, valuation: str) -> Response:
    """Once it is settled: each contributor's value and payout, with their 95% intervals."""
    content = await to_thread.run_sync(
        lambda: report_of(served.market, caller, valuation).to_csv(), limiter=served.readers
    )
    return csv_file(content, valuation)


def _parse_settings(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError('The settings must be a JSON object, like {"method": "delta"}.') from None


def _valuation(session: Session, valuation: records.ValuationRecord) -> Valuation:
    terms = orders.terms_of(session, valuation)
    return Valuation(
        id=valuation.id,
        buyer=valuation.buyer_id,
        pool=valuation.pool_id,
        state=valuation.state,
        budget=terms.budget,
        licence=terms.licence,
        settings=terms.settings,
        seed=valuation.seed,
        trainings=valuation.trainings,
        planned_trainings=valuation.planned_trainings,
        precision=valuation.precision,
        refusals=[
            Refusal(
                participant.contributor_id,
                participant.contributor.name,
                participant.refusal or "",
                dropped=participant.place is not None,
            )
            for participant in orders.refusals_of(session, valuation)
        ],
        refund=valuation.refund,
        reason=valuation.reason,
        created_at=valuation.created_at,
        ended_at=valuation.ended_at,
        validation_sha256=terms.validation_sha256,
        validation_kept_until=retention.kept_until(valuation.ended_at, terms.validation_days),
    )
