"""Valuations: order one, follow it, and collect its values and its model."""

import json
import re
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, File, Form, Response, UploadFile
from pydantic import Field

from fedworth.api import Page
from fedworth.api.valuations import Quote, Result, Valuation
from fedworth.errors import InputError
from fedworth_marketplace.valuations import orders
from fedworth_server.api.dependencies import (
    NOT_AN_AMOUNT,
    Amount,
    Body,
    Buyer,
    BuyerOrOperator,
    BuyerOrOverseer,
    IdempotencyKey,
    Server,
    examples,
)
from fedworth_server.api.downloads import CSV_RESPONSE, HTML_RESPONSE, download
from fedworth_server.api.paging import PAGE_SIZE, After, Limit, page_of
from fedworth_server.orders.reading import OrderRequest
from fedworth_server.orders.reports import report_of
from fedworth_server.orders.results import result_of, valuation_of
from fedworth_server.orders.uploads import received

router = APIRouter(tags=["valuations"])

_BINARY = "application/octet-stream"
_MIN_SCORE = (
    "The worst score that will do, in the order's metric. Of an error such as log loss, that is "
    "the most. If the model misses it, the budget is refunded and nothing is delivered."
)
_MIN_GAIN = "Likewise, by how much the model must beat the baseline."
_REQUIRE = "Names or ids of contributors who must be in the model. A quote lists the names."
_BUDGET = Form(description="Whole minor units.", examples=["100000"])


class QuoteRequest(Body):
    """The parts of an order that need no file. Without a `budget`, no fee is worked out."""

    pool: str
    settings: dict[str, Any] = Field(default={})
    budget: Amount | None = None
    min_score: float | None = Field(default=None, description=_MIN_SCORE)
    min_gain: float | None = Field(default=None, description=_MIN_GAIN)
    require: list[str] = Field(default=[], description=_REQUIRE)

    model_config = examples({"pool": "heart", "settings": {"method": "shapley"}, "budget": 100_000})


async def _order_form(
    pool: Annotated[str, Form(description="Its name or id.", examples=["heart"])],
    validation: Annotated[UploadFile, File(description="Labelled rows or images to score on.")],
    require: Annotated[list[str], Form(default_factory=list, description=_REQUIRE)],
    settings: Annotated[
        str, Form(description="A JSON object.", examples=['{"method": "shapley"}'])
    ] = "{}",
    start: Annotated[UploadFile | None, File(description="Weights, in safetensors.")] = None,
    base: Annotated[
        UploadFile | None, File(description="Your own training rows, for every coalition.")
    ] = None,
    min_score: Annotated[float | None, Form(description=_MIN_SCORE)] = None,
    min_gain: Annotated[float | None, Form(description=_MIN_GAIN)] = None,
) -> OrderRequest:
    """The fields that an order and its quote share."""
    files = received({"validation": validation, "start": start, "base": base})
    chosen = _parse_settings(settings)
    return OrderRequest(pool, None, chosen, files, None, min_score, min_gain, require)


OrderForm = Annotated[OrderRequest, Depends(_order_form)]


@router.post("/quotes")
async def get_quote(server: Server, _: BuyerOrOverseer, request: QuoteRequest) -> Quote:
    """What an order would take. Nothing is stored, reserved or charged."""
    return await server.run_slow(partial(server.orders.quote, OrderRequest(**dict(request))))


@router.post("/quotes/files")
async def get_quote_for_files(
    server: Server, buyer: Buyer, form: OrderForm, budget: Annotated[str | None, _BUDGET] = None
) -> Quote:
    """The same for an order's own form, with what its files hold. They are read, and not kept."""
    request = replace(form, budget=None if budget is None else _parse_amount(budget))
    return await server.turns.run(buyer.id, partial(server.orders.quote, request))


@router.post("/valuations", status_code=201)
async def create_valuation(
    server: Server,
    buyer: Buyer,
    key: IdempotencyKey,
    form: OrderForm,
    budget: Annotated[str, _BUDGET],
    seed: Annotated[
        int | None, Form(description="Only where the pool lets buyers choose it.")
    ] = None,
    accept_doubts: Annotated[
        bool | None,
        Form(
            description="If false, an order whose quote has `doubts` is refused with 428. If left "
            "out, only one with `min_score`, `min_gain` or `require` is."
        ),
    ] = None,
) -> Valuation:
    """A buyer puts a budget in escrow, and queues a valuation on its validation set."""
    request = replace(form, budget=_parse_amount(budget), seed=seed)
    place = partial(server.orders.place, buyer, request, key, accept_doubts)
    return await server.turns.run(buyer.id, place)


@router.get("/valuations")
def list_valuations(
    server: Server, caller: BuyerOrOverseer, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[Valuation]:
    """Newest first. A buyer sees its own, and the operator and auditors see all."""
    with server.market.read() as session:
        found = orders.page(session, caller, after, limit + 1)
        return page_of([valuation_of(session, each) for each in found], limit, lambda each: each.id)


@router.get("/valuations/{valuation}")
def get_valuation(server: Server, caller: BuyerOrOverseer, valuation: str) -> Valuation:
    """Its state, progress and precision. Poll this until `ended_at` is set."""
    with server.market.read() as session:
        return valuation_of(session, orders.get(session, caller, valuation))


@router.post("/valuations/{valuation}/cancel")
def cancel_valuation(server: Server, caller: BuyerOrOperator, valuation: str) -> Valuation:
    """Refund the whole budget, unless it is settled. A repeat changes nothing."""
    return server.orders.cancel(caller, valuation)


@router.get("/valuations/{valuation}/result")
def get_result(server: Server, caller: BuyerOrOverseer, valuation: str) -> Result:
    """Each contributor's value and payout, once the valuation is settled."""
    with server.market.read() as session:
        return result_of(session, orders.get(session, caller, valuation))


@router.get(
    "/valuations/{valuation}/model",
    response_class=Response,
    responses={200: {"description": "A safetensors file.", "content": {_BINARY: {}}}},
)
def get_model(server: Server, buyer: Buyer, valuation: str) -> Response:
    """For its buyer, once it is settled: the model trained on the paid contributors."""
    with server.market.read() as session:
        model = orders.model_of(session, orders.get(session, buyer, valuation))
    return Response(model, media_type=_BINARY)


@router.get("/valuations/{valuation}/report.html", response_class=Response, responses=HTML_RESPONSE)
async def get_report(server: Server, caller: BuyerOrOverseer, valuation: str) -> Response:
    """Once it is settled: its values, payouts and convergence, for people to read."""
    content = await server.run_slow(lambda: report_of(server.market, caller, valuation).to_html())
    return download(content, f"{valuation}.html")


@router.get("/valuations/{valuation}/values.csv", response_class=Response, responses=CSV_RESPONSE)
async def export_values(server: Server, caller: BuyerOrOverseer, valuation: str) -> Response:
    """Once it is settled: each contributor's value and payout, with their 95% intervals."""
    content = await server.run_slow(lambda: report_of(server.market, caller, valuation).to_csv())
    return download(content, f"{valuation}.csv")


def _parse_amount(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,40}", text):
        raise InputError(f"budget: {NOT_AN_AMOUNT}.")
    return int(text)


def _parse_settings(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError('The settings must be a JSON object, like {"method": "delta"}.') from None
