"""A buyer's order in two steps: files and settings give a quote, and confirming it pays."""

import asyncio
from dataclasses import replace
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Form, Response
from pydantic import BaseModel
from starlette.datastructures import UploadFile

from fedworth.errors import InputError
from fedworth.learning.model import CLASS_METRICS, NUMBER_METRICS
from fedworth.models import MODELS
from fedworth_marketplace.money import accounts
from fedworth_marketplace.parties import pools
from fedworth_marketplace.valuations.orders import Order
from fedworth_server.console import fields
from fedworth_server.console.dependencies import Buyer, PageContext
from fedworth_server.console.drafts import KEPT_MINUTES, Draft, Drafts
from fedworth_server.console.pages.pools import supply_of
from fedworth_server.console.rendering import method_title, metric_title

router = APIRouter()


class OrderForm(BaseModel):
    """The form's text. Its files go to the service under their fields' names."""

    pool: str
    budget: str = ""
    method: str = ""
    model: str = ""
    metric: str = ""
    positive: str = ""
    class_weight: str = ""
    max_trainings: str = ""
    precision: str = ""
    seed: str = ""
    more: str = ""

    def settings(self) -> dict[str, object]:
        names = ("method", "model", "metric", "positive", "class_weight")
        chosen: dict[str, object] = {name: getattr(self, name) or None for name in names}
        if self.max_trainings.strip():
            chosen["max_trainings"] = fields.whole(self.max_trainings, "The most trainings")
        if self.precision.strip():
            chosen["precision"] = float(fields.percentage(self.precision, "The precision") / 100)
        return chosen | fields.json_object(self.more.strip() or "{}", "Further settings")


@router.get("/pools/{pool}/order")
def show_order_form(context: Buyer, pool: str) -> Response:
    online = context.server.online()
    with context.read() as session:
        supply = supply_of(session, pools.get(session, pool), online)
        balance = accounts.balance(session, context.caller.id)
    classes = supply.schema.classes
    metrics = CLASS_METRICS if classes else NUMBER_METRICS
    options = {
        "method": [(name, method_title(name)) for name in supply.pool.methods],
        "model": [
            ("", f"The pool's default: {supply.default_model}"),
            *((name, name) for name in MODELS),
        ],
        "metric": [("", "The default"), *((name, metric_title(name)) for name in metrics)],
        "positive": [("", "None named"), *((name, name) for name in classes)],
        "class_weight": [("", "Every row counts alike"), ("balanced", "Every class counts alike")],
    }
    return context.page("order", supply=supply, balance=balance, options=options)


@router.post("/quotes")
async def get_quote(context: Buyer, form: Annotated[OrderForm, Form()]) -> Response:
    try:
        draft = await context.server.run_slow(lambda: _draft(context, form))
    except InputError as error:
        return await to_thread.run_sync(show_order_form, replace(context, refusal=error), form.pool)
    drafts = _drafts(context)
    drafts.add(draft)
    asyncio.get_running_loop().call_later(60 * KEPT_MINUTES, drafts.discard, draft.id)
    return context.auth.redirect(f"/quotes/{draft.id}")


@router.get("/quotes/{draft}")
def show_quote(context: Buyer, draft: str) -> Response:
    found = _drafts(context).get(context.caller.id, draft)
    if found.valuation_id:
        return context.auth.redirect(f"/valuations/{found.valuation_id}")
    with context.read() as session:
        pool = pools.get(session, found.quote.pool)
        balance = accounts.balance(session, context.caller.id)
    return context.page("quote", draft=found, pool=pool, balance=balance, minutes=KEPT_MINUTES)


@router.post("/quotes/{draft}")
async def confirm_quote(context: Buyer, draft: str) -> Response:
    found, server = _drafts(context).get(context.caller.id, draft), context.server

    def place(order: Order) -> str:
        return server.orders.place(context.caller, order, idempotency_key=found.id).id

    try:
        valuation = await server.run_slow(lambda: found.confirm(place))
    except InputError as error:
        return await to_thread.run_sync(show_quote, replace(context, refusal=error), draft)
    return context.auth.redirect(f"/valuations/{valuation}")


def _drafts(context: PageContext) -> Drafts:
    drafts: Drafts = context.request.app.state.drafts
    return drafts


def _draft(context: PageContext, form: OrderForm) -> Draft:
    orders = context.server.orders
    budget, settings = context.server.market.currency.parse(form.budget), form.settings()
    # The quote comes first, since it refuses most mistakes without reading a file.
    quote = orders.quote(form.pool, budget, settings)
    seed = fields.whole(form.seed, "The seed") if form.seed.strip() else None
    # Where no file was chosen, a browser sends a part without a name.
    files = {
        field: part
        for field, part in context.typed.items()
        if isinstance(part, UploadFile) and part.filename
    }
    return Draft(context.caller.id, orders.read(quote.pool, budget, settings, seed, files), quote)
