"""`fedworth admin`: the operator's commands."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from fedworth.errors import InputError
from fedworth_cli.admin import bookkeeping, maintenance, members
from fedworth_cli.arguments import settings
from fedworth_cli.arguments.options import ImageSize, Json, TextEncoding, parse_image_size
from fedworth_cli.arguments.remote import Commands, Remote
from fedworth_cli.buy import commands as buy
from fedworth_cli.keys import say_new_key
from fedworth_cli.printing import output

if TYPE_CHECKING:
    from fedworth.tables import Schema

app = Commands(
    help="Run a marketplace. The key is in the server's home folder, as operator.key.",
    no_args_is_help=True,
)
app.command("pools")(buy.pools)
app.command("valuations")(buy.valuations)
app.command()(buy.cancel)
app.command()(members.invite)
app.command()(members.invitations)
app.command()(members.cancel_invitation)
app.command()(members.nodes)
app.command("revoke-node")(members.remove_node)
app.add_typer(bookkeeping.app)
app.add_typer(maintenance.app)

Label = Annotated[
    str | None, Option(help="The sample's column to predict; for images, y by default.")
]
Ignore = Annotated[list[str] | None, Option(help="A column to leave out. Repeatable.")]
Regression = Annotated[
    bool, Option("--regression", help="The sample's label is a number, not a class.")
]


@app.command()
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
    label: Label = None,
    ignore: Ignore = None,
    encoding: TextEncoding = None,
    image_size: ImageSize = None,
    regression: Regression = False,
    default_ask: Annotated[
        str | None,
        Option(
            metavar="AMOUNT",
            help="The least pay for being in a delivered model, of a contributor who states no "
            "ask. Like 100.00.",
        ),
    ] = None,
    least_budget: Annotated[str | None, Option(metavar="AMOUNT", help="Like 100.00.")] = None,
    fewest_contributors: Annotated[int, Option(help="With fewer, no valuation runs.")] = 2,
    method: Annotated[
        list[str] | None, Option(help="A method to allow. Repeatable. Default: all but random.")
    ] = None,
    buyers_choose_seed: Annotated[
        bool, Option("--buyers-choose-seed", help="Let a buyer fix the sampling.")
    ] = False,
    fee_basis_points: Annotated[int, Option(help="Your part of each budget: 250 is 2.5%.")] = 0,
    licence: Annotated[
        str | None, Option(help="Of the delivered models, such as CC-BY-NC-4.0. It is logged.")
    ] = None,
    absence_seconds: Annotated[
        int, Option(help="How long a job waits for a node that is away, before dropping it.")
    ] = 300,
    approval_seconds: Annotated[
        int, Option(help="How long a job waits for owners who approve each one.")
    ] = 900,
    validation_days: Annotated[
        int, Option(help="How long a buyer's validation set is kept after its valuation ends.")
    ] = 30,
    merge_copies: Annotated[
        bool, Option(help="Contributors with the same rows share one payout.")
    ] = True,
    weight_cap: settings.WeightCap = None,
    default_model: Annotated[
        str | None,
        Option(
            help="For orders that name no model: auto by default, or logistic, which stands for "
            "ridge where the label is a number."
        ),
    ] = None,
    payout_rule: Annotated[
        str | None,
        Option(
            help="steady, the default, pays by rows, moved as far as the measured values prove. "
            "proportional pays by the positive values alone."
        ),
    ] = None,
    row_values: Annotated[
        bool, Option(help="After settlement, nodes may fetch vectors to rank their own rows by.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Create a pool, from --schema or from --sample and --label. The sample is not uploaded.

    \b
    fedworth admin create-pool heart --sample sample.csv --label disease --default-ask 100.00
    fedworth admin create-pool heart --schema schema.json --fee-basis-points 250
    """
    from fedworth.api.pools import NO_ASK_WARNING
    from fedworth.tables import read_schema

    if schema and not (sample or label or ignore or image_size or regression):
        chosen = read_schema(schema, encoding=encoding)
    elif sample and not schema:
        chosen = _infer(sample, label, ignore, image_size, regression, encoding)
    else:
        raise InputError("Give either --schema FILE, or --sample FILE with --label COLUMN.")
    for remark in chosen.notes:
        output.note(remark)
    client, currency = remote.connect()
    pool = client.create_pool(
        name,
        chosen.to_json(),
        least_budget=None if least_budget is None else currency.parse(least_budget),
        fewest_contributors=fewest_contributors,
        methods=method or None,
        buyers_choose_seed=buyers_choose_seed,
        fee_basis_points=fee_basis_points,
        licence=licence,
        absence_seconds=absence_seconds,
        approval_seconds=approval_seconds,
        validation_days=validation_days,
        merge_copies=merge_copies,
        weight_cap=weight_cap,
        default_model=default_model,
        payout_rule=payout_rule,
        default_ask=None if default_ask is None else currency.parse(default_ask),
        row_values=row_values,
    )
    if default_ask is None:
        output.note(f"Warning: {NO_ASK_WARNING}")
    output.note(f"Created the pool {pool.name}. Next, invite its contributors.")
    output.answer(pool.id, pool, as_json)


@app.command()
def infer_schema(
    sample: Annotated[Path, Argument(help="A table or images.")],
    label: Label = None,
    ignore: Ignore = None,
    encoding: TextEncoding = None,
    image_size: ImageSize = None,
    regression: Regression = False,
) -> None:
    """Print a sample's schema, to edit and give to `create-pool --schema`. Nothing is sent.

    \b
    fedworth admin infer-schema sample.csv --label disease > schema.json
    """
    from fedworth.tables import format_schema

    schema = _infer(sample, label, ignore, image_size, regression, encoding)
    for remark in schema.notes:
        output.note(remark)
    # As bytes, so that the file is UTF-8 whatever the terminal's encoding.
    echo(format_schema(schema).encode(), nl=False)


@app.command()
def create_buyer(remote: Remote, name: str, as_json: Json = False) -> None:
    """Create a buyer and print its API key.

    \b
    fedworth admin create-buyer Acme
    """
    say_new_key(remote.client.create_buyer(name), as_json)


@app.command()
def create_auditor(remote: Remote, name: str, as_json: Json = False) -> None:
    """Create an auditor, who reads the books and the log but changes nothing, and print its key.

    \b
    fedworth admin create-auditor Audit
    """
    say_new_key(remote.client.create_auditor(name), as_json)


def _infer(
    sample: Path,
    label: str | None,
    ignore: list[str] | None,
    image_size: str | None,
    regression: bool,
    encoding: str | None,
) -> "Schema":
    from fedworth import tables
    from fedworth.tables.images import check_scaled, label_of

    size = parse_image_size(image_size)
    table = tables.read_table(sample, image_size=size, encoding=encoding)
    check_scaled(table, size)
    schema = tables.infer_schema(
        table, label=label_of(table, label), ignore=ignore or [], regression=regression
    )
    return replace(schema, notes=(*table.notes, *schema.notes))
