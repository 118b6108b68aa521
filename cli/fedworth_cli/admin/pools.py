"""The operator's commands that open, edit and close a pool."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from fedworth.errors import InputError
from fedworth_cli.arguments.options import FileFlags, ImageSize, Json, parse_image_size
from fedworth_cli.arguments.remote import Remote
from fedworth_cli.listings import PoolName
from fedworth_cli.printing import output
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth.tables import Schema


@dataclass(frozen=True, kw_only=True)
class SampleOptions:
    label: Annotated[
        str | None, Option(help="The sample's column to predict; for images, y by default.")
    ] = None
    ignore: Annotated[list[str] | None, Option(help="A column to leave out. Repeatable.")] = None
    image_size: ImageSize = None
    regression: Annotated[
        bool, Option("--regression", help="The sample's label is a number, not a class.")
    ] = False
    flags: FileFlags

    def infer(self, sample: Path) -> "Schema":
        from fedworth import tables
        from fedworth.tables.images import check_scaled, label_of

        size = parse_image_size(self.image_size)
        table = tables.read_table(sample, image_size=size, **self.flags.options)
        check_scaled(table, size)
        label, ignore = label_of(table, self.label), self.ignore or []
        schema = tables.infer_schema(table, label=label, ignore=ignore, regression=self.regression)
        return replace(schema, notes=(*table.notes, *schema.notes))


@dataclass(frozen=True)
class PoolOptions:
    """A pool's listing and rules."""

    description: Annotated[
        str | None, Option(help="For buyers: what a row is, and how the rows were gathered.")
    ] = None
    note: Annotated[
        list[str] | None, Option(metavar="COLUMN=TEXT", help="What a column means. Repeatable.")
    ] = None
    unit: Annotated[
        list[str] | None, Option(metavar="COLUMN=TEXT", help="Like age=years. Repeatable.")
    ] = None
    default_ask: Annotated[
        str | None,
        Option(
            metavar="AMOUNT",
            help="The least pay for being in a delivered model, of a contributor who states no "
            "ask. Like 100.00, or 0 for none.",
        ),
    ] = None
    least_budget: Annotated[str | None, Option(metavar="AMOUNT", help="Like 100.00.")] = None
    fewest_contributors: Annotated[
        int | None, Option(help="With fewer, no valuation runs. At first 2.")
    ] = None
    method: Annotated[
        list[str] | None, Option(help="A method to allow. Repeatable. At first, all but random.")
    ] = None
    buyers_choose_seed: Annotated[
        bool | None, Option(help="Let a buyer fix the sampling. At first off.")
    ] = None
    fee_basis_points: Annotated[
        int | None, Option(help="Your part of each budget: 250 is 2.5%. At first 0.")
    ] = None
    licence: Annotated[
        str | None, Option(help="Of the delivered models, such as CC-BY-NC-4.0. It is logged.")
    ] = None
    absence_seconds: Annotated[
        int | None,
        Option(
            help="How long a job waits for a node that is away, before dropping it. At first 300."
        ),
    ] = None
    approval_seconds: Annotated[
        int | None,
        Option(help="How long a job waits for owners who approve each one. At first 900."),
    ] = None
    validation_days: Annotated[
        int | None,
        Option(
            help="How long a buyer's validation set is kept after its valuation ends. At first 30."
        ),
    ] = None
    merge_copies: Annotated[
        bool | None, Option(help="Contributors with the same rows share one payout. At first on.")
    ] = None
    weight_cap: Annotated[
        int | None,
        Option(
            metavar="ROWS", help="The most rows that a contributor counts for, or 0 for no cap."
        ),
    ] = None
    default_model: Annotated[
        str | None,
        Option(
            help="For orders that name no model: at first auto, or logistic, which stands for "
            "ridge where the label is a number."
        ),
    ] = None
    payout_rule: Annotated[
        str | None,
        Option(
            help="At first steady, which pays by rows, moved as far as the measured values prove. "
            "proportional pays by the positive values alone."
        ),
    ] = None
    row_values: Annotated[
        bool | None,
        Option(
            help="After settlement, nodes may fetch vectors to rank their own rows. At first off."
        ),
    ] = None
    challenges: Annotated[
        int | None,
        Option(help="Coalitions that are trained again, for auditors to replay. At first 12."),
    ] = None
    most_work: Annotated[
        int | None,
        Option(
            metavar="SECONDS",
            help="The most that a job may cost a node's core for each 1,000 rows, as estimated. At "
            "first 7200; 0 for no limit.",
        ),
    ] = None

    def stated(self, schema: Mapping[str, Any], currency: Currency) -> dict[str, Any]:
        """Those that were given, as the SDK's keywords."""
        stated = {name: given for name, given in vars(self).items() if given is not None}
        for name in ("default_ask", "least_budget"):
            if name in stated:
                stated[name] = currency.parse(stated[name])
        if self.weight_cap == 0:
            stated["weight_cap"] = None
        if methods := stated.pop("method", None):
            stated["methods"] = methods
        names = [schema["label"], *(column["name"] for column in schema.get("columns", []))]
        for part in ("note", "unit"):
            for given in stated.pop(part, ()):
                # A column's name may itself hold `=`.
                fitting = (each for each in names if given.startswith(f"{each}="))
                if not (name := max(fitting, key=len, default="")):
                    raise InputError(
                        f"--{part} takes COLUMN=TEXT, and {given!r} starts with no column of the "
                        "pool."
                    )
                notes = stated.setdefault("column_notes", {})
                notes.setdefault(name, {})[part] = given.removeprefix(f"{name}=")
        return stated


def create_pool(
    remote: Remote,
    name: str,
    schema: Annotated[Path | None, Option(help="A schema in JSON, as from `infer-schema`.")] = None,
    sample: Annotated[
        Path | None,
        Option(
            help="A table or images to infer the schema from. Its rounded bounds, and its levels "
            "of text, are published to buyers and nodes. See them first with `infer-schema`."
        ),
    ] = None,
    *,
    reading: SampleOptions,
    options: PoolOptions,
    as_json: Json = False,
) -> None:
    """Create a pool, from --schema or from --sample and --label. The sample is not uploaded.

    \b
    fedworth admin create-pool heart --sample sample.csv --label disease --default-ask 100.00
    fedworth admin create-pool heart --schema schema.json --fee-basis-points 250 --unit age=years
    """
    from fedworth.api.pools import NO_ASK_WARNING
    from fedworth.tables import read_schema

    infers = reading.label or reading.ignore or reading.image_size or reading.regression
    if schema and not (sample or infers):
        chosen = read_schema(schema, encoding=reading.flags.encoding)
    elif sample and not schema:
        chosen = reading.infer(sample)
    else:
        raise InputError("Give either --schema FILE, or --sample FILE with --label COLUMN.")
    for remark in chosen.notes:
        output.note(remark)
    client, currency = remote.connect()
    document = chosen.to_json()
    # The SDK would log the warning below without its remedy.
    logging.disable(logging.WARNING)
    try:
        pool = client.create_pool(name, document, **options.stated(document, currency))
    finally:
        logging.disable(logging.NOTSET)
    if NO_ASK_WARNING in pool.warnings:
        output.note(f"Warning: {NO_ASK_WARNING} Set one with `edit-pool --default-ask`.")
    output.note(f"Created the pool {pool.name}. Next, invite its contributors.")
    output.answer(pool.id, pool, as_json)


def edit_pool(
    remote: Remote,
    pool: PoolName,
    name: Annotated[str | None, Option(help="A new name.")] = None,
    *,
    options: PoolOptions,
    as_json: Json = False,
) -> None:
    """Edit a pool's listing, or its rules for future orders. What you leave out stays.

    A change to the rules is logged. Empty text removes a description, note, unit or licence.

    \b
    fedworth admin edit-pool heart --default-ask 150.00
    fedworth admin edit-pool heart --description 'Patients at angiography' --unit age=years
    """
    client, currency = remote.connect()
    before = client.pool(pool)
    changes = options.stated(before.schema, currency)
    if name is not None:
        changes["name"] = name
    if not changes:
        raise InputError("Name what to change, such as --default-ask 100.00. See --help.")
    edited = client.edit_pool(before.id, **changes)
    logged = " Its new rules are logged, and hold for future orders."
    said = f"Saved the pool {edited.name}." + logged * (edited.changed_at != before.changed_at)
    output.answer(said, edited, as_json)


def close_pool(
    remote: Remote,
    pool: PoolName,
    reopen: Annotated[bool, Option("--reopen", help="Open it again.")] = False,
    as_json: Json = False,
) -> None:
    """Refuse quotes, orders and new nodes. Placed orders still run, and its nodes stay.

    \b
    fedworth admin close-pool heart
    fedworth admin close-pool heart --reopen
    """
    edited = remote.client.edit_pool(pool, closed=not reopen)
    state = "open" if reopen else "closed. Orders that are placed still run"
    output.answer(f"The pool {edited.name} is {state}.", edited, as_json)


def infer_schema(
    sample: Annotated[Path, Argument(help="A table or images.")],
    reading: SampleOptions,
) -> None:
    """Print a sample's schema, to edit and give to `create-pool --schema`. Nothing is sent.

    \b
    fedworth admin infer-schema sample.csv --label disease > schema.json
    """
    from fedworth.tables import format_schema

    schema = reading.infer(sample)
    for remark in schema.notes:
        output.note(remark)
    # As bytes, so that the file is UTF-8 whatever the terminal's encoding.
    echo(format_schema(schema).encode(), nl=False)
