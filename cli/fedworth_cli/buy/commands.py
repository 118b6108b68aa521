"""`fedworth buy`: the buyer's commands."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from fedworth.errors import FedworthError, InputError
from fedworth_cli import statements
from fedworth_cli.arguments import settings
from fedworth_cli.arguments.options import (
    DEFAULT_SERVER,
    Ca,
    IdempotencyKey,
    Json,
    Key,
    Server,
    TextEncoding,
    connect,
)
from fedworth_cli.buy.purchases import describe_quote, say_result
from fedworth_cli.printing import output, results
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth_client import Client, Result

__all__ = ["app", "cancel", "follow", "pools", "say_result", "valuations"]

app = Typer(help="Buy a model that is trained on a pool's data.", no_args_is_help=True)
app.command("balance")(statements.balance)
app.command("statement")(statements.own)

Pool = Annotated[str, Argument(help="Its name or id.")]
Out = Annotated[Path | None, Option(help="A new file for the model, in safetensors.")]


@app.command()
def pools(
    as_json: Json = False, server: Server = DEFAULT_SERVER, key: Key = "", ca: Ca = None
) -> None:
    """List the pools. With --json, also their schemas.

    \b
    fedworth buy pools
    fedworth admin pools --json
    """
    with connect(server, key, ca) as (client, currency):
        found = client.pools()
    if as_json:
        output.say_json([asdict(pool) for pool in found])
    elif not found:
        output.note("There are no pools yet. The operator creates them.")
    else:
        output.say_table(
            [
                "pool",
                "label",
                "methods",
                "licence",
                "online",
                f"least budget ({currency.code})",
                "fee",
            ],
            [
                [
                    pool.name,
                    pool.schema["label"],
                    ", ".join(pool.methods),
                    pool.licence or "not stated",
                    f"{pool.online} of {pool.contributors}",
                    currency.number(pool.least_budget),
                    f"{pool.fee_basis_points / 100:g}%",
                ]
                for pool in found
            ],
            left=4,
        )


@app.command()
def quote(
    pool: Pool,
    budget: Annotated[str | None, Option(metavar="AMOUNT", help="To see its fee.")] = None,
    method: settings.Method = "delta",
    method_option: settings.MethodOptions = None,
    model: settings.Model = None,
    model_option: settings.ModelOptions = None,
    backbone: settings.Backbone = None,
    backbone_option: settings.BackboneOptions = None,
    metric: settings.Metric = None,
    players: settings.Players = None,
    max_trainings: settings.MaxTrainings = None,
    precision: settings.Precision = None,
    stop: settings.Stop = None,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Say what an order would take. Nothing is charged.

    \b
    fedworth buy quote heart --budget 1000.00 --method shapley
    """
    chosen = settings.settings(
        method,
        method_option,
        model,
        model_option,
        backbone=settings.backbone(backbone, backbone_option),
        metric=metric,
        players=players,
        max_trainings=max_trainings,
        precision=precision,
        stop=stop,
    )
    with connect(server, key, ca) as (client, currency):
        amount = None if budget is None else currency.parse(budget)
        found = client.quote(pool, budget=amount, settings=chosen)
    output.answer(describe_quote(found, currency), asdict(found), as_json)
    for warning in found.warnings:
        output.note(f"Warning: {warning}")


@app.command()
def order(
    pool: Pool,
    validation: Annotated[
        Path, Option(help="Your labelled rows or images, on which models are scored.")
    ],
    budget: Annotated[str, Option(metavar="AMOUNT", help="What you pay, like 1000.00.")],
    encoding: TextEncoding = None,
    method: settings.Method = "delta",
    method_option: settings.MethodOptions = None,
    model: settings.Model = None,
    model_option: settings.ModelOptions = None,
    start: settings.Start = None,
    players: settings.Players = None,
    backbone: settings.Backbone = None,
    backbone_option: settings.BackboneOptions = None,
    metric: settings.Metric = None,
    max_trainings: settings.MaxTrainings = None,
    precision: settings.Precision = None,
    stop: settings.Stop = None,
    seed: Annotated[int | None, Option(help="Only where the pool lets buyers choose it.")] = None,
    wait: Annotated[bool, Option(help="Without waiting, print the id for `buy result`.")] = True,
    out: Out = None,
    report: results.ReportFile = None,
    csv: results.CsvFile = None,
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Order a valuation, follow it, and print who was paid what.

    \b
    fedworth buy order heart --validation mine.csv --budget 1000.00 --out model.safetensors
    fedworth buy order heart --validation mine.csv --budget 1000.00 --method shapley --no-wait
    """
    chosen = settings.settings(
        method,
        method_option,
        model,
        model_option,
        backbone=settings.backbone(backbone, backbone_option),
        metric=metric,
        players=players,
        max_trainings=max_trainings,
        precision=precision,
        stop=stop,
    )
    files = {"--out": out, "--report": report, "--csv": csv}
    if not wait and (early := [option for option, path in files.items() if path]):
        raise InputError(
            f"{early[0]} needs the finished valuation. Give it to `buy result` instead."
        )
    results.check_writable(files)
    with _in_utf8(validation, encoding) as upload, connect(server, key, ca) as (client, currency):
        placed = client.submit(
            pool,
            upload,
            budget=currency.parse(budget),
            settings=chosen,
            start=start,
            seed=seed,
            idempotency_key=idempotency_key,
        )
        output.note(
            f"Ordered for {currency.format(placed.budget)}. It goes on if you leave; "
            f"come back with: fedworth buy result {placed.id}"
        )
        if wait:
            _collect(client, currency, placed.id, files, as_json)
        elif as_json:
            output.say_json(asdict(placed))
        else:
            output.say(placed.id)


@app.command()
def result(
    valuation: Annotated[str, Argument(help="Its id.")],
    out: Out = None,
    report: results.ReportFile = None,
    csv: results.CsvFile = None,
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Wait for a valuation, and print who was paid what.

    \b
    fedworth buy result VALUATION --out model.safetensors --report report.html --csv values.csv
    """
    files = {"--out": out, "--report": report, "--csv": csv}
    results.check_writable(files)
    with connect(server, key, ca) as (client, currency):
        _collect(client, currency, valuation, files, as_json)


@app.command()
def cancel(
    valuation: Annotated[str, Argument(help="Its id.")],
    as_json: Json = False,
    server: Server = DEFAULT_SERVER,
    key: Key = "",
    ca: Ca = None,
) -> None:
    """Cancel a valuation that is queued or running. Its whole budget is refunded.

    \b
    fedworth buy cancel VALUATION
    fedworth admin cancel VALUATION
    """
    with connect(server, key, ca) as (client, currency):
        ended = client.cancel(valuation)
    if as_json:
        output.say_json(asdict(ended))
    else:
        output.say(f"{ended.reason} All {currency.format(ended.refund)} was refunded.")


@app.command()
def valuations(
    as_json: Json = False, server: Server = DEFAULT_SERVER, key: Key = "", ca: Ca = None
) -> None:
    """List valuations, newest first.

    \b
    fedworth buy valuations
    fedworth admin valuations --json
    """
    with connect(server, key, ca) as (client, currency):
        found = client.valuations()
    if as_json:
        output.say_json([asdict(each) for each in found])
    elif not found:
        output.note("There are no valuations yet. `fedworth buy order` starts one.")
    else:
        output.say_table(
            ["id", "ordered (UTC)", "state", "trainings", f"budget ({currency.code})"],
            [
                [
                    each.id,
                    f"{each.created_at:%Y-%m-%d %H:%M}",
                    each.state,
                    f"{each.trainings:,}",
                    currency.number(each.budget),
                ]
                for each in found
            ],
            left=3,
        )


def follow(client: "Client", currency: Currency, valuation: str) -> "Result":
    """Show a valuation's progress until it ends. Raises FedworthError if it was refunded."""
    ended = client.wait(valuation, progress=True)
    for refusal in ended.refusals:
        # A drop's reason says that it was one.
        what = "took part at first." if refusal.dropped else "did not take part:"
        output.note(f"{refusal.name} {what} {refusal.reason}")
    if ended.state != "settled":
        raise FedworthError(f"{ended.reason} All {currency.format(ended.refund)} was refunded.")
    return client.result(valuation)


@contextmanager
def _in_utf8(path: Path, encoding: str | None) -> Iterator[Path]:
    """The file to upload. The API takes no encoding, so a text file goes as a copy in UTF-8."""
    content = None
    if encoding:
        from fedworth.tables.reading import transcode

        content = transcode(path, encoding)
    if content is None:
        yield path
        return
    with TemporaryDirectory() as folder:
        (copy := Path(folder) / path.name).write_bytes(content)
        yield copy


def _collect(
    client: "Client",
    currency: Currency,
    valuation: str,
    files: dict[str, Path | None],
    as_json: bool,
) -> None:
    settled = follow(client, currency, valuation)
    if as_json:
        output.say_json(asdict(settled))
    else:
        say_result(settled, currency)
    again = f"fedworth buy result {valuation}"
    for option, fetch, what in (
        ("--out", client.model, "The model is"),
        ("--csv", client.values_csv, "The values are"),
        ("--report", client.report, "The report is"),
    ):
        if path := files[option]:
            results.write(path, fetch(valuation), f"To try again: {again} {option} FILE")
            output.note(f"{what} in {path}.")
    if not files["--out"]:
        output.note(f"To download the model: {again} --out model.safetensors")
