"""Pools: what they hold, who is online, and their rules."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Form, Response
from sqlalchemy.orm import Session

from fedworth.tables import Schema
from fedworth.valuation import METHODS
from fedworth_marketplace.db.records import Pool
from fedworth_marketplace.parties import contributors, pools
from fedworth_server.api.paging import page_of
from fedworth_server.console import fields, queries
from fedworth_server.console.dependencies import (
    PAGE_SIZE,
    BuyerOrOverseer,
    Operator,
    Text,
    corrected_on,
)

router = APIRouter()


@dataclass(frozen=True)
class Supply:
    """`rows` are those of the `counted` contributors, who have taken part in a valuation."""

    pool: Pool
    schema: Schema
    contributors: int
    online: int
    counted: int
    rows: int

    @property
    def default_model(self) -> str:
        return self.pool.default_model or ("logistic" if self.schema.classes else "ridge")


def supply_of(session: Session, pool: Pool, online: Collection[str]) -> Supply:
    nodes = contributors.nodes_of(session, pool.id)
    joined, away = contributors.joined_and_away(nodes, online)
    rows = [count for who, count in queries.counted_rows(session, pool.id).items() if who in joined]
    schema = Schema.from_json(pool.schema)
    return Supply(pool, schema, len(joined), len(joined - away), len(rows), sum(rows))


@router.get("/pools")
def list_pools(context: BuyerOrOverseer, after: str = "") -> Response:
    online = context.server.online()
    with context.read() as session:
        found = [
            supply_of(session, p, online)
            for p in pools.page(session, context.caller, after, PAGE_SIZE + 1)
        ]
    return context.page("pools", page=page_of(found, PAGE_SIZE, lambda each: each.pool.name))


@router.get("/pools/new")
def show_new_pool(context: Operator) -> Response:
    return context.page("new_pool", defaults=pools.Rules(), methods=METHODS)


@router.post("/pools")
@corrected_on(show_new_pool)
def create_pool(
    context: Operator,
    methods: Annotated[list[str], Form(default_factory=list)],
    name: Text = "",
    definition: Text = "",
    default_ask: Text = "",
    row_values: Text = "",
    least_budget: Text = "",
    fewest_contributors: Text = "",
    fee: Text = "",
    licence: Text = "",
    validation_days: Text = "",
    absence_seconds: Text = "",
    approval_seconds: Text = "",
    weight_cap: Text = "",
    merge_copies: Text = "",
    buyers_choose_seed: Text = "",
    default_model: Text = pools.Rules.default_model,
    payout_rule: Text = pools.Rules.payout_rule,
) -> Response:
    schema = Schema.from_json(fields.json_object(definition, "The schema")).to_json()
    rules = pools.Rules(
        least_budget=context.server.market.currency.parse(least_budget),
        fewest_contributors=fields.whole(fewest_contributors, "The fewest contributors"),
        methods=methods,
        buyers_choose_seed=bool(buyers_choose_seed),
        fee_basis_points=int(100 * fields.percentage(fee, "The fee")),
        licence=licence.strip() or None,
        absence_seconds=fields.whole(absence_seconds, "The wait for an absent node"),
        approval_seconds=fields.whole(approval_seconds, "The wait for approval"),
        validation_days=fields.whole(validation_days, "The days that uploads are kept"),
        merge_copies=bool(merge_copies),
        weight_cap=fields.whole(weight_cap, "The most rows") if weight_cap.strip() else None,
        default_model=default_model,
        payout_rule=payout_rule,
        default_ask=context.server.market.currency.parse(default_ask.strip() or "0"),
        row_values=bool(row_values),
    )
    with context.write() as books:
        pool = pools.create(books, name, schema, rules)
    return context.done(f"/pools/{pool.id}", "The pool is open. Invite its contributors next.")


@router.get("/pools/{pool}")
def show_pool(context: BuyerOrOverseer, pool: str) -> Response:
    online = context.server.online()
    with context.read() as session:
        return context.page("pool", supply=supply_of(session, pools.get(session, pool), online))
