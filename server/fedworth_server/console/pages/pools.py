"""Pools: their listings and files, and the operator's forms to edit and close one."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Query, Response
from sqlalchemy.orm import Session

from fedworth.api.pools import NO_ASK_WARNING
from fedworth.tables import Schema
from fedworth.valuation import pool_methods
from fedworth_marketplace.db.records import Pool
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties import contributors, listing, pools
from fedworth_server.api import pools as api
from fedworth_server.api.paging import page_of
from fedworth_server.console import fields
from fedworth_server.console.dependencies import PAGE_SIZE, Anyone, Operator, Text, corrected_on

router = APIRouter()

_COLUMNS_AT_ONCE = 200
"""A form may have 1,000 fields, and each column takes two."""


@dataclass(frozen=True)
class Supply(listing.Listing):
    pool: Pool
    schema: Schema

    @property
    def default_model(self) -> str:
        return pools.rules_of(self.pool).default_model


def supply_of(session: Session, pool: Pool, online: Collection[str]) -> Supply:
    listed = listing.listing_of(session, pool, online)
    return Supply(**asdict(listed), pool=pool, schema=Schema.from_json(pool.schema))


@dataclass(frozen=True)
class RulesForm:
    methods: Annotated[list[str], Form(default_factory=list)]
    default_ask: Text = ""
    least_budget: Text = ""
    fewest_contributors: Text = ""
    fee: Text = ""
    licence: Text = ""
    validation_days: Text = ""
    absence_seconds: Text = ""
    approval_seconds: Text = ""
    weight_cap: Text = ""
    merge_copies: Text = ""
    buyers_choose_seed: Text = ""
    row_values: Text = ""
    challenges: Text = str(pools.Rules.challenges)
    most_work: Text = str(pools.Rules.most_work)
    default_model: Text = pools.Rules.default_model
    payout_rule: Text = pools.Rules.payout_rule

    def rules(self, currency: Currency) -> pools.Rules:
        cap = self.weight_cap.strip()
        return pools.Rules(
            default_ask=currency.parse(self.default_ask.strip() or "0"),
            least_budget=currency.parse(self.least_budget),
            fewest_contributors=fields.whole(self.fewest_contributors, "The fewest contributors"),
            methods=self.methods,
            buyers_choose_seed=bool(self.buyers_choose_seed),
            fee_basis_points=int(100 * fields.percentage(self.fee, "The fee")),
            licence=self.licence.strip() or None,
            absence_seconds=fields.whole(self.absence_seconds, "The wait for an absent node"),
            approval_seconds=fields.whole(self.approval_seconds, "The wait for approval"),
            validation_days=fields.whole(self.validation_days, "The days that uploads are kept"),
            merge_copies=bool(self.merge_copies),
            weight_cap=fields.whole(cap, "The most rows") if cap else None,
            default_model=self.default_model,
            payout_rule=self.payout_rule,
            row_values=bool(self.row_values),
            challenges=fields.whole(self.challenges, "The coalitions that are trained again"),
            most_work=fields.whole(self.most_work, "The most work"),
        )


@router.get("/pools")
def list_pools(context: Anyone, after: str = "") -> Response:
    online = context.server.online()
    with context.read() as session:
        listed = pools.page(session, context.caller, after, PAGE_SIZE + 1)
        found = [supply_of(session, pool, online) for pool in listed]
    return context.page("pools", page=page_of(found, PAGE_SIZE, lambda each: each.pool.name))


@router.get("/pools/{pool}")
def show_pool(context: Anyone, pool: str) -> Response:
    online = context.server.online()
    with context.read() as session:
        found = pools.get(session, pool, context.caller)
        nodes = contributors.nodes_of(session, found.id)
        return context.page(
            "pool",
            supply=supply_of(session, found, online),
            own_nodes=[node for node in nodes if node.contributor_id == context.caller.id],
            no_ask=NO_ASK_WARNING,
        )


@router.get("/pools/{pool}/template")
def download_template(context: Anyone, pool: str) -> Response:
    return api.download_template(context.server, context.caller, pool)


@router.get("/pools/{pool}/schema")
def download_schema(context: Anyone, pool: str) -> Response:
    return api.download_schema(context.server, context.caller, pool)


@router.get("/pools/{pool}/rules")
def show_rules(context: Operator, pool: str) -> Response:
    found = _find(context, pool)
    return context.page(
        "pool_rules", pool=found, rules=pools.rules_of(found), methods=pool_methods()
    )


@router.post("/pools/{pool}/rules")
@corrected_on(show_rules)
def change_rules(context: Operator, pool: str, form: Annotated[RulesForm, Depends()]) -> Response:
    with context.write() as books:
        found = pools.get(books.session, pool)
        pools.change(books, found, form.rules(books.currency), closed=bool(found.closed_at))
    return context.done(f"/pools/{found.id}", "Saved. Orders that are placed keep their rules.")


@router.get("/pools/{pool}/description")
def show_description(
    context: Operator, pool: str, start: Annotated[int, Query(ge=0)] = 0
) -> Response:
    found = _find(context, pool)
    if context.refusal:
        start = fields.whole(str(context.typed.get("start", "0")), "The first column")
    names, end = listing.column_names(found), start + _COLUMNS_AT_ONCE
    return context.page(
        "pool_description",
        pool=found,
        start=start,
        columns=list(enumerate(names))[start:end],
        following=end if names[end:] else None,
    )


@router.post("/pools/{pool}/description")
@corrected_on(show_description)
def change_description(
    context: Operator, pool: str, name: Text = "", description: Text = ""
) -> Response:
    with context.write() as books:
        found, typed = pools.get(books.session, pool), context.typed
        notes = {
            column: {part: str(typed.get(f"{part}-{place}", "")) for part in ("note", "unit")}
            for place, column in enumerate(listing.column_names(found))
            if f"note-{place}" in typed
        }
        pools.rename(books, found, name)
        listing.describe(found, description)
        listing.annotate(found, notes)
    return context.done(f"/pools/{found.id}", "Saved.")


@router.post("/pools/{pool}/closing")
def close_pool(context: Operator, pool: str, reopen: Text = "") -> Response:
    with context.write() as books:
        found = pools.get(books.session, pool)
        pools.change(books, found, pools.rules_of(found), closed=not reopen)
    said = "The pool is open again." if reopen else "The pool is closed. Placed orders still run."
    return context.done(f"/pools/{found.id}", said)


def _find(context: Anyone, pool: str) -> Pool:
    with context.read() as session:
        return pools.get(session, pool, context.caller)
