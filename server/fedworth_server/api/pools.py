"""Pools. Wherever one is named, its name and its id both do."""

from collections.abc import Collection
from dataclasses import fields
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import Field
from sqlalchemy.orm import Session

from fedworth.api import Page
from fedworth.api.pools import Pool
from fedworth.tables import Schema
from fedworth.valuation import MAX_AMOUNT
from fedworth_marketplace.db import records
from fedworth_marketplace.parties import contributors, pools
from fedworth_server.api.dependencies import (
    Amount,
    Body,
    BuyerOrOverseer,
    Operator,
    Server,
    examples,
)
from fedworth_server.api.paging import PAGE_SIZE, After, Limit, page_of

router = APIRouter(tags=["pools"])


class PoolRequest(Body):
    name: str
    # Pydantic has a method of this name.
    schema_: dict[str, Any] = Field(alias="schema")
    least_budget: Amount = pools.Rules.least_budget
    fewest_contributors: int = pools.Rules.fewest_contributors
    methods: list[str] = Field(default=pools.default_methods())
    buyers_choose_seed: bool = pools.Rules.buyers_choose_seed
    fee_basis_points: int = pools.Rules.fee_basis_points
    licence: str | None = pools.Rules.licence
    absence_seconds: int = pools.Rules.absence_seconds
    approval_seconds: int = pools.Rules.approval_seconds
    validation_days: int = pools.Rules.validation_days
    merge_copies: bool = pools.Rules.merge_copies
    weight_cap: int | None = pools.Rules.weight_cap
    default_model: str = Field(
        default=pools.Rules.default_model,
        description="For orders that name no model: `auto`, or `logistic`, which stands for "
        "`ridge` where the label is a number.",
    )
    payout_rule: str = Field(
        default=pools.Rules.payout_rule,
        description="`steady` pays by rows, moved as far as the measured values prove. "
        "`proportional` pays by the positive values alone.",
    )
    default_ask: Annotated[int, Field(ge=0, le=MAX_AMOUNT)] | None = Field(
        default=None,
        description="The least pay for being in a delivered model, of a contributor who states "
        "no ask. Null or 0 means none.",
    )
    row_values: bool = Field(
        default=pools.Rules.row_values,
        description="After settlement, nodes may fetch vectors by which they rank their own rows.",
    )

    model_config = examples(
        {
            "name": "heart",
            "schema": {
                "columns": [{"name": "age", "kind": "number"}],
                "label": "disease",
                "classes": ["no", "yes"],
            },
            "default_ask": 10_000,
            "fee_basis_points": 250,
        }
    )


@router.post("/pools", status_code=201)
def create_pool(server: Server, _: Operator, request: PoolRequest) -> Pool:
    """The operator opens a pool. Its schema and rules never change."""
    schema = Schema.from_json(request.schema_).to_json()
    rules = pools.Rules(**request.model_dump(exclude={"name", "schema_"}, exclude_unset=True))
    with server.market.write() as books:
        return _pool(books.session, pools.create(books, request.name, schema, rules), online=())


@router.get("/pools")
def list_pools(
    server: Server, _: BuyerOrOverseer, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[Pool]:
    """By name. For buyers, the operator and auditors."""
    online = server.online()
    with server.market.read() as session:
        found = [_pool(session, pool, online) for pool in pools.page(session, after, limit + 1)]
    return page_of(found, limit, lambda pool: pool.name)


@router.get("/pools/{pool}")
def get_pool(server: Server, _: BuyerOrOverseer, pool: str) -> Pool:
    """A pool's schema and rules, and how many of its contributors are online."""
    online = server.online()
    with server.market.read() as session:
        return _pool(session, pools.get(session, pool), online)


def _pool(session: Session, pool: records.Pool, online: Collection[str]) -> Pool:
    nodes = contributors.nodes_of(session, pool.id)
    joined, away = contributors.joined_and_away(nodes, online)
    return Pool(
        id=pool.id,
        name=pool.name,
        schema=pool.schema,
        **{rule.name: getattr(pool, rule.name) for rule in fields(pools.Rules)},
        contributors=len(joined),
        online=len(joined - away),
    )
