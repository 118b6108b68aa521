"""Opening a pool: a sample gives a schema, which the operator reviews beside the rules."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Response
from starlette.datastructures import UploadFile

from fedworth import tables
from fedworth.errors import InputError
from fedworth.tables import Schema
from fedworth.tables.images import Images, check_scaled, label_of
from fedworth.tables.limits import MAX_SIDE
from fedworth.valuation import pool_methods
from fedworth_marketplace.parties import listing, pools
from fedworth_server.config.limits import MIB, OPERATOR_BODY_BYTES
from fedworth_server.console import fields
from fedworth_server.console.dependencies import Operator, PageContext, Text, corrected_on
from fedworth_server.console.pages.pools import RulesForm

router = APIRouter()

_FIELDS = {
    "--ignore": "Columns to leave out",
    "--regression": "The label is a number",
    "--image-size": "Side of the pictures",
}
"""The form's names for the options that the reader's messages speak of."""


@router.get("/pools/new")
def show_new_pool(context: Operator) -> Response:
    schema = None
    with suppress(InputError):
        schema = _schema(str(context.typed.get("definition", "")))
    return _page(context, schema)


@router.post("/pools/new")
async def read_sample(context: Operator) -> Response:
    """The sample is not kept."""

    def read() -> Response:
        try:
            return _page(context, _inferred(context))
        except InputError as error:
            return _page(replace(context, refusal=InputError(_reworded(str(error)))), None)

    return await context.server.run_slow(read)


@router.post("/pools")
@corrected_on(show_new_pool)
def create_pool(
    context: Operator,
    form: Annotated[RulesForm, Depends()],
    leave_out: Annotated[list[str], Form(default_factory=list)],
    name: Text = "",
    description: Text = "",
    definition: Text = "",
) -> Response:
    schema = _schema(definition)
    kept = tuple(column for column in schema.columns if column.name not in leave_out)
    document = replace(schema, columns=kept).to_json()
    with context.write() as books:
        pool = pools.create(books, name, document, form.rules(books.currency))
        listing.describe(pool, description)
    return context.done(f"/pools/{pool.id}", "The pool is open. Invite its contributors next.")


def _page(context: PageContext, schema: Schema | None) -> Response:
    return context.page(
        "new_pool",
        rules=pools.Rules(),
        methods=pool_methods(),
        schema=schema,
        definition=tables.format_schema(schema) if schema else "",
        most_mib=OPERATOR_BODY_BYTES // MIB,
    )


def _schema(definition: str) -> Schema:
    if not definition.strip():
        raise InputError("A pool needs a schema. Read one from a sample, or paste its JSON.")
    return Schema.from_json(fields.json_object(definition, "The schema"))


def _inferred(context: PageContext) -> Schema:
    sample = context.typed.get("sample")
    label, ignore, side, regression = (
        str(context.typed.get(name, "")).strip()
        for name in ("label", "ignore", "side", "regression")
    )
    if not isinstance(sample, UploadFile) or not sample.filename:
        raise InputError("Choose a sample file.")
    size = _square(side) if side else None
    table = tables.read_table(sample.file.read(), name=sample.filename, image_size=size)
    check_scaled(table, size)
    schema = tables.infer_schema(
        table,
        label=label or (label_of(table, None) if isinstance(table, Images) else table.columns[-1]),
        ignore=[name for name in ignore.splitlines() if name.strip()],
        regression=bool(regression),
    )
    return replace(schema, notes=tuple(map(_reworded, (*table.notes, *schema.notes))))


def _square(side: str) -> tuple[int, int]:
    if not 0 < (pixels := fields.whole(side, "The side of the pictures")) <= MAX_SIDE:
        raise InputError(f"The side of the pictures is from 1 to {MAX_SIDE:,} pixels.")
    return pixels, pixels


def _reworded(message: str) -> str:
    return re.sub("|".join(_FIELDS), lambda flag: f"“{_FIELDS[flag[0]]}”", message)
