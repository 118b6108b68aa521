"""Pools. Wherever one is named, its name and its id both do."""

from collections.abc import Collection
from dataclasses import asdict, fields, replace
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import ConfigDict, Field
from sqlalchemy.orm import Session

from fedworth.api import Page
from fedworth.api.pools import NO_ASK_WARNING, Pool
from fedworth.tables import Schema
from fedworth.valuation import MAX_AMOUNT
from fedworth_marketplace.db import records
from fedworth_marketplace.parties import listing, pools
from fedworth_server.api.dependencies import (
    Amount,
    Anyone,
    Body,
    Operator,
    Server,
    examples,
)
from fedworth_server.api.downloads import download
from fedworth_server.api.paging import PAGE_SIZE, After, Limit, page_of
from fedworth_server.orders.pool_files import schema_file, template_file

router = APIRouter(tags=["pools"])


class ColumnNote(Body):
    """Null or empty text removes one."""

    note: str | None = None
    unit: str | None = None


class _Editable(Body):
    description: str | None = Field(default=None, description="Plain text, for buyers to read.")
    column_notes: dict[str, ColumnNote] = Field(
        default={}, description="By the name of a column, or of the label."
    )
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
    challenges: int = Field(
        default=pools.Rules.challenges,
        description="How many coalitions are trained again, for an auditor to replay. 0 for none.",
    )
    most_work: int = Field(
        default=pools.Rules.most_work,
        description="The most seconds that a job may be estimated to cost a node's core, for each "
        "1,000 rows. 0 for no limit.",
    )


class PoolRequest(_Editable):
    name: str
    # Pydantic has a method of this name.
    schema_: dict[str, Any] = Field(alias="schema")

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


def _without_defaults(schema: dict[str, Any]) -> None:
    schema["examples"] = [{"default_ask": 15_000, "column_notes": {"age": {"unit": "years"}}}]
    for each in schema["properties"].values():
        each.pop("default", None)


class PoolChange(_Editable):
    """What is left out stays as it is."""

    name: str = ""
    closed: bool = False

    model_config = ConfigDict(json_schema_extra=_without_defaults)


@router.post("/pools", status_code=201)
def create_pool(server: Server, _: Operator, request: PoolRequest) -> Pool:
    """The operator opens a pool. Its schema never changes.

    Without a `default_ask`, any budget buys the whole model, unless contributors state asks.
    The answer warns of that, unless the request says 0.
    """
    schema = Schema.from_json(request.schema_).to_json()
    with server.market.write() as books:
        pool = pools.create(books, request.name, schema, _applied(request, pools.Rules()))
        _describe(pool, request)
        warnings = [NO_ASK_WARNING] if request.default_ask is None else []
        return replace(_pool(books.session, pool, online=()), warnings=warnings)


@router.patch("/pools/{pool}")
def edit_pool(server: Server, _: Operator, pool: str, request: PoolChange) -> Pool:
    """The operator edits the listing or the rules, or closes or reopens the pool.

    Orders that are already placed keep their rules. Closing, and a change to the rules, is logged.
    """
    online = server.online()
    with server.market.write() as books:
        found = pools.get(books.session, pool)
        closed = request.closed if "closed" in request.model_fields_set else bool(found.closed_at)
        pools.change(books, found, _applied(request, pools.rules_of(found)), closed=closed)
        if "name" in request.model_fields_set:
            pools.rename(books, found, request.name)
        _describe(found, request)
        return _pool(books.session, found, online)


@router.get("/pools")
def list_pools(
    server: Server, caller: Anyone, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[Pool]:
    """By name. A contributor sees those that it has joined or is invited to."""
    online = server.online()
    with server.market.read() as session:
        listed = pools.page(session, caller, after, limit + 1)
        found = [_pool(session, pool, online) for pool in listed]
    return page_of(found, limit, lambda pool: pool.name)


@router.get("/pools/{pool}")
def get_pool(server: Server, caller: Anyone, pool: str) -> Pool:
    """A pool's schema, rules and listing."""
    online = server.online()
    with server.market.read() as session:
        return _pool(session, pools.get(session, pool, caller), online)


@router.get(
    "/pools/{pool}/template.csv",
    response_class=Response,
    responses={200: {"description": "One line of CSV in UTF-8.", "content": {"text/csv": {}}}},
)
def download_template(server: Server, caller: Anyone, pool: str) -> Response:
    """The headings of a table that fits the pool. A pool of images has none."""
    with server.market.read() as session:
        found = pools.get(session, pool, caller)
    return download(template_file(found), f"{found.id}-template.csv")


@router.get("/pools/{pool}/schema.json")
def download_schema(server: Server, caller: Anyone, pool: str) -> Response:
    """The schema, as `fedworth node join --schema` reads it."""
    with server.market.read() as session:
        found = pools.get(session, pool, caller)
    return download(schema_file(found), f"{found.id}-schema.json")


def _applied(request: _Editable, rules: pools.Rules) -> pools.Rules:
    return replace(rules, **request.model_dump(include=set(asdict(rules)), exclude_unset=True))


def _describe(pool: records.Pool, request: _Editable) -> None:
    given = request.model_dump(exclude_unset=True)
    listing.describe(pool, given.get("description", pool.description))
    listing.annotate(pool, given.get("column_notes", {}))


def _pool(session: Session, pool: records.Pool, online: Collection[str]) -> Pool:
    return Pool(
        id=pool.id,
        name=pool.name,
        schema=pool.schema,
        **{rule.name: getattr(pool, rule.name) for rule in fields(pools.Rules)},
        **asdict(listing.listing_of(session, pool, online)),
        description=pool.description,
        column_notes=pool.column_notes or {},
        changed_at=pool.changed_at,
        closed=pool.closed_at is not None,
    )
