"""`fedworth buy`: the buyer's commands."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from fedworth.errors import FedworthError, InputError
from fedworth_cli import listings, statements
from fedworth_cli.arguments import settings
from fedworth_cli.arguments.options import IdempotencyKey, Json, TextEncoding
from fedworth_cli.arguments.remote import Commands, Remote
from fedworth_cli.buy.purchases import describe_quote, result_document, say_result
from fedworth_cli.printing import output, results
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth_client import Client, Result

app = Commands(help="Buy a model that is trained on a pool's data.", no_args_is_help=True)
app.command("balance")(statements.balance)
app.command("statement")(statements.own)
app.command()(listings.pools)
app.command()(listings.pool)

Pool = Annotated[str, Argument(help="Its name or id.")]


@app.command()
def quote(
    remote: Remote,
    context: Context,
    pool: Pool,
    budget: Annotated[str | None, Option(metavar="AMOUNT", help="To see its fee.")] = None,
    validation: Annotated[
        Path | None, Option(metavar="FILE", help="To check it, on this machine.")
    ] = None,
    encoding: TextEncoding = None,
    method: settings.Method = "delta",
    method_option: settings.MethodOptions = None,
    model: settings.Model = None,
    model_option: settings.ModelOptions = None,
    backbone: settings.Backbone = None,
    backbone_option: settings.BackboneOptions = None,
    metric: settings.Metric = None,
    positive: settings.Positive = None,
    class_weight: settings.ClassWeight = None,
    players: settings.Players = None,
    max_trainings: settings.MaxTrainings = None,
    precision: settings.Precision = None,
    stop: settings.Stop = None,
    as_json: Json = False,
) -> None:
    """Say what an order would take. Nothing is charged.

    \b
    fedworth buy quote heart --budget 1000.00 --method shapley --validation mine.csv
    """
    chosen = settings.valuation(context.params)
    client, currency = remote.connect()
    amount = None if budget is None else currency.parse(budget)
    found = client.quote(pool, budget=amount, settings=chosen)
    with _in_utf8(validation, encoding) as rows:
        cautions = client.check_validation(pool, rows) if rows else []
    found = replace(found, warnings=[*found.warnings, *cautions])
    output.answer(describe_quote(found, currency), found, as_json)
    for remark in found.notes:
        output.note(remark)
    for warning in found.warnings:
        output.note(f"Warning: {warning}")


@app.command()
def order(
    remote: Remote,
    context: Context,
    pool: Pool,
    validation: Annotated[
        Path, Option(help="Your labelled rows or images, on which models are scored.")
    ],
    budget: Annotated[str, Option(metavar="AMOUNT", help="What you pay, like 1000.00.")],
    base: settings.Base = None,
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
    positive: settings.Positive = None,
    class_weight: settings.ClassWeight = None,
    max_trainings: settings.MaxTrainings = None,
    precision: settings.Precision = None,
    stop: settings.Stop = None,
    seed: Annotated[int | None, Option(help="Only where the pool lets buyers choose it.")] = None,
    wait: Annotated[bool, Option(help="Without waiting, print the id for `buy result`.")] = True,
    out: results.ModelFile = None,
    report: results.ReportFile = None,
    csv: results.CsvFile = None,
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
) -> None:
    """Order a valuation, follow it, and print who was paid what and how good the model is.

    \b
    fedworth buy order heart --validation mine.csv --budget 1000.00 --out model.safetensors
    fedworth buy order heart --validation mine.csv --budget 1000.00 --method shapley --no-wait
    fedworth buy order heart --validation held.csv --base mine.csv --budget 1000.00
    """
    chosen = settings.valuation(context.params)
    files = {"--out": out, "--report": report, "--csv": csv}
    if not wait and (early := [option for option, path in files.items() if path]):
        raise InputError(
            f"{early[0]} needs the finished valuation. Give it to `buy result` instead."
        )
    results.check_writable(files)
    with _in_utf8(validation, encoding) as upload, _in_utf8(base, encoding) as own:
        client, currency = remote.connect()
        amount = currency.parse(budget)
        for warning in client.check_validation(pool, upload):
            output.note(f"Warning: {warning}")
        placed = client.submit(
            pool,
            upload,
            budget=amount,
            settings=chosen,
            start=start,
            base=own,
            seed=seed,
            idempotency_key=idempotency_key,
        )
        output.note(
            f"Ordered for {currency.format(placed.budget)}. It goes on if you leave; "
            f"come back with: fedworth buy result {placed.id}"
        )
        if wait:
            _collect(client, currency, placed.id, files, as_json)
        else:
            output.answer(placed.id, placed, as_json)


@app.command()
def result(
    remote: Remote,
    valuation: Annotated[str, Argument(help="Its id.")],
    out: results.ModelFile = None,
    report: results.ReportFile = None,
    csv: results.CsvFile = None,
    as_json: Json = False,
) -> None:
    """Wait for a valuation, and print who was paid what and how good the model is.

    \b
    fedworth buy result VALUATION --out model.safetensors --report report.html --csv values.csv
    """
    files = {"--out": out, "--report": report, "--csv": csv}
    results.check_writable(files)
    client, currency = remote.connect()
    _collect(client, currency, valuation, files, as_json)


@app.command()
def cancel(
    remote: Remote, valuation: Annotated[str, Argument(help="Its id.")], as_json: Json = False
) -> None:
    """Cancel a valuation that is queued or running. Its whole budget is refunded.

    \b
    fedworth buy cancel VALUATION
    fedworth admin cancel VALUATION
    """
    client, currency = remote.connect()
    ended = client.cancel(valuation)
    said = f"{ended.reason} All {currency.format(ended.refund)} was refunded."
    output.answer(said, ended, as_json)


@app.command()
def valuations(remote: Remote, as_json: Json = False) -> None:
    """List valuations, newest first.

    \b
    fedworth buy valuations
    fedworth admin valuations --json
    """
    client, currency = remote.connect()
    found = client.valuations()
    rows = [
        {
            "id": each.id,
            "ordered (UTC)": f"{each.created_at:%Y-%m-%d %H:%M}",
            "state": each.state,
            "trainings": f"{each.trainings:,}",
            f"budget ({currency.code})": currency.number(each.budget),
        }
        for each in found
    ]
    none = "There are no valuations yet. `fedworth buy order` starts one."
    output.answer_rows(rows, found, as_json, left=3, none=none)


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
def _in_utf8(path: Path | None, encoding: str | None) -> Iterator[Path | None]:
    """The file to upload. The API takes no encoding, so a text file goes as a copy in UTF-8."""
    content = None
    if path and encoding:
        from fedworth.tables.reading import transcode

        content = transcode(path, encoding)
    if path is None or content is None:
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
        output.say_json(result_document(settled))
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
