"""A buyer's order in two steps: files and settings give a quote, and confirming it pays."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Form, Response
from pydantic import BaseModel, ConfigDict
from starlette.datastructures import UploadFile

from fedworth.errors import InputError
from fedworth.learning.model import CLASS_METRICS, NUMBER_METRICS
from fedworth.model_scores import ERRORS
from fedworth.models import MODELS
from fedworth.valuation import METHODS
from fedworth_marketplace.money import accounts
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties import contributors, listing, pools
from fedworth_server.console import fields
from fedworth_server.console.dependencies import Buyer, PageContext, Text
from fedworth_server.console.drafts import KEPT_MINUTES, Draft, Drafts
from fedworth_server.console.pages.pools import supply_of
from fedworth_server.console.rendering import metric_title
from fedworth_server.orders.reading import NO_VALIDATION, OrderRequest, UnconfirmedError
from fedworth_server.orders.uploads import FIELDS, Upload, received

router = APIRouter()

_LABELS = {
    "min_score": "Worst score",
    "min_gain": "Least gain",
    "max_trainings": "Most trainings",
}
"""Of the fields that the service's refusals name as the API does."""
_EXPIRED = f"Your entries and files are kept for {KEPT_MINUTES} minutes, and are gone. Start anew."


class OrderForm(BaseModel):
    """The form's text. `kept` is the draft whose files stand in for those not chosen again."""

    model_config = ConfigDict(str_max_length=2**14)

    pool: str
    kept: str = ""
    remove: list[str] = []
    budget: str = ""
    min_score: str = ""
    min_gain: str = ""
    require: list[str] = []
    method: str = ""
    model: str = ""
    metric: str = ""
    positive: str = ""
    class_weight: str = ""
    max_trainings: str = ""
    precision: str = ""
    seed: str = ""
    more: str = ""

    def request(self, currency: Currency) -> OrderRequest:
        score, gain = self.min_score.strip(), self.min_gain.strip()
        return OrderRequest(
            self.pool,
            currency.parse(self.budget),
            self._settings(),
            seed=fields.whole(self.seed, "The seed") if self.seed.strip() else None,
            min_score=fields.number(score, "The worst score") if score else None,
            min_gain=fields.number(gain, "The least gain") if gain else None,
            require=self.require,
        )

    def _settings(self) -> dict[str, object]:
        names = ("method", "model", "metric", "positive", "class_weight")
        chosen: dict[str, object] = {name: getattr(self, name) or None for name in names}
        if self.max_trainings.strip():
            chosen["max_trainings"] = fields.whole(self.max_trainings, "The most trainings")
        if self.precision.strip():
            chosen["precision"] = float(fields.percentage(self.precision, "The precision") / 100)
        return chosen | fields.json_object(self.more.strip() or "{}", "Further settings")


@router.get("/pools/{pool}/order")
def show_order_form(context: Buyer, pool: str, kept: str = "") -> Response:
    online, draft = context.server.online(), _drafts(context).find(context.caller.id, kept)
    if kept and draft is None:
        context = replace(context, refusal=InputError(_EXPIRED))
    with context.read() as session:
        supply = supply_of(session, found := pools.get(session, pool), online)
        names = {node.contributor.name for node in contributors.nodes_of(session, found.id)}
        price = listing.list_price(session, found)
        balance = accounts.balance(session, context.caller.id)
    classes = supply.schema.classes
    default = "log_loss" if classes else "squared_error"
    options = {
        "model": [
            ("", f"The pool's default: {supply.default_model}"),
            *((name, name) for name in MODELS),
        ],
        "metric": [
            ("" if name == default else name, _metric_option(name))
            for name in (CLASS_METRICS if classes else NUMBER_METRICS)
        ],
        "positive": [("", "None named"), *((name, name) for name in classes)],
        "class_weight": [("", "Every row counts alike"), ("balanced", "Every class counts alike")],
    }
    entries = draft.entries if draft else {}
    return replace(context, typed=entries).page(
        "order",
        typed=entries,
        draft=draft,
        supply=supply,
        price=price,
        balance=balance,
        options=options,
        labels=_LABELS,
        methods=[METHODS[name] for name in found.methods if name in METHODS],
        names=sorted(names),
    )


@router.post("/quotes")
async def get_quote(context: Buyer, form: Annotated[OrderForm, Form()]) -> Response:
    drafts = _drafts(context)
    before = drafts.find(context.caller.id, form.kept)
    draft = Draft(context.caller.id, form.model_dump(), {})
    refusal = None
    try:
        await context.server.turns.run(
            draft.buyer_id, partial(_quote, context, form, draft, before)
        )
    except InputError as error:
        refusal = _in_the_forms_words(error)
    if before and before.quote is None:
        drafts.discard(before.id)
    drafts.add(draft)
    asyncio.get_running_loop().call_later(60 * KEPT_MINUTES, drafts.discard, draft.id)
    if refusal:
        refused = replace(context, refusal=refusal)
        return await to_thread.run_sync(show_order_form, refused, form.pool, draft.id)
    return context.auth.redirect(f"/quotes/{draft.id}")


@router.get("/quotes/{draft}")
def show_quote(context: Buyer, draft: str) -> Response:
    found = _drafts(context).quoted(context.caller.id, draft)
    if found.valuation_id:
        return context.auth.redirect(f"/valuations/{found.valuation_id}")
    with context.read() as session:
        pool = pools.get(session, str(found.entries["pool"]))
        balance = accounts.balance(session, context.caller.id)
    return context.page("quote", draft=found, pool=pool, balance=balance, minutes=KEPT_MINUTES)


@router.post("/quotes/{draft}")
async def confirm_quote(context: Buyer, draft: str, accept_doubts: Text = "") -> Response:
    found, server = _drafts(context).quoted(context.caller.id, draft), context.server

    def place(request: OrderRequest) -> str:
        return server.orders.place(context.caller, request, found.id, bool(accept_doubts)).id

    try:
        valuation = await server.turns.run(found.buyer_id, partial(found.confirm, place))
    except InputError as error:
        refused = replace(context, refusal=_in_the_forms_words(error))
        return await to_thread.run_sync(show_quote, refused, draft)
    return context.auth.redirect(f"/valuations/{valuation}")


def _drafts(context: PageContext) -> Drafts:
    drafts: Drafts = context.request.app.state.drafts
    return drafts


def _metric_option(name: str) -> str:
    title = metric_title(name)
    return f"{title[0].upper()}{title[1:]}: {'less' if name in ERRORS else 'more'} is better"


def _quote(context: PageContext, form: OrderForm, draft: Draft, before: Draft | None) -> None:
    """Fill the draft in. Its files come first, so that a refusal keeps them."""
    earlier = before.files if before else {}
    draft.files = {name: earlier[name] for name in earlier if name not in form.remove}
    draft.files |= _chosen_files(context)
    if form.kept and (before is None or before.valuation_id):
        raise InputError("The files that you sent earlier are no longer kept. Choose them again.")
    if "validation" not in draft.files:
        raise InputError(NO_VALIDATION)
    draft.request = form.request(context.server.market.currency)
    draft.quote = context.server.orders.quote(replace(draft.request, files=draft.files))


def _chosen_files(context: PageContext) -> dict[str, Upload]:
    # Where no file was chosen, a browser sends a part without a name.
    parts = {
        name: part
        for name in FIELDS
        if isinstance(part := context.typed.get(name), UploadFile) and part.filename
    }
    return {name: upload.kept() for name, upload in received(parts).items()}


def _in_the_forms_words(error: InputError) -> InputError:
    text = str(error)
    if isinstance(error, UnconfirmedError):
        text = "Tick the box to say that you have checked the points under “Check before you pay”."
    for name, label in _LABELS.items():
        text = text.replace(f"`{name}`", f"“{label}”")
    error.args = (text,)
    return error
