"""`fedworth buy`: the buyer's commands."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, confirm

from fedworth.errors import FedworthError, InputError
from fedworth_cli import listings, statements
from fedworth_cli.arguments import settings
from fedworth_cli.arguments.groups import Commands
from fedworth_cli.arguments.options import FileFlags, IdempotencyKey, Json
from fedworth_cli.arguments.remote import Remote
from fedworth_cli.buy.purchases import describe_quote, result_document, say_result
from fedworth_cli.printing import output, results
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth_client import Client, Result, Valuation

app = Commands(help="Buy a model that is trained on a pool's data.", no_args_is_help=True)
app.command("balance")(statements.balance)
app.command("statement")(statements.own)
app.command()(listings.pools)
app.command()(listings.pool)


@dataclass(frozen=True, kw_only=True)
class OrderOptions:
    """What a quote and an order share."""

    min_score: Annotated[
        float | None,
        Option(
            help="The worst score that will do, in --metric; of an error such as log loss, the "
            "most. If the model misses it, you pay nothing and get nothing."
        ),
    ] = None
    min_gain: Annotated[
        float | None, Option(help="Likewise, by how much the model must beat the baseline.")
    ] = None
    require: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="Likewise, a contributor who must be in the model. Repeatable."
        ),
    ] = None
    base: settings.Base = None
    flags: FileFlags
    sampling: settings.Sampling
    players: settings.Players = None
    game: settings.Game

    def keywords(self) -> dict[str, Any]:
        """For the SDK."""
        return {
            "settings": self.sampling.settings() | self.game.settings(players=self.players),
            "start": self.game.start,
            "base": self.base,
            "min_score": self.min_score,
            "min_gain": self.min_gain,
            "require": self.require or (),
            **self.flags.options,
        }


@app.command()
def quote(
    remote: Remote,
    pool: listings.PoolName,
    budget: Annotated[str | None, Option(metavar="AMOUNT", help="To see its fee.")] = None,
    validation: Annotated[
        Path | None, Option(metavar="FILE", help="The server reads it, and does not keep it.")
    ] = None,
    *,
    wanted: OrderOptions,
    as_json: Json = False,
) -> None:
    """Say what an order would take. Nothing is charged.

    \b
    fedworth buy quote heart --budget 1000.00 --method shapley --validation mine.csv
    """
    chosen = wanted.keywords()
    client, currency = remote.connect()
    amount = None if budget is None else currency.parse(budget)
    found = client.quote(pool, validation, budget=amount, **chosen)
    output.answer(describe_quote(found, currency), found, as_json)
    for remark in found.notes:
        output.note(remark)
    for warning in found.warnings:
        output.note(f"Warning: {warning}")
    for doubt in found.doubts:
        output.note(f"Check before you pay: {doubt}")


@app.command()
def order(
    remote: Remote,
    pool: listings.PoolName,
    validation: Annotated[
        Path, Option(help="Your labelled rows or images, on which models are scored.")
    ],
    budget: Annotated[str, Option(metavar="AMOUNT", help="What you pay, like 1000.00.")],
    *,
    wanted: OrderOptions,
    accept_doubts: Annotated[
        bool | None,
        Option(
            "--accept-doubts/--refuse-doubts",
            help="Whether to order if a quote of the files has doubts. By default a terminal "
            "asks. Elsewhere an order with conditions is refused, and another goes on.",
            show_default=False,
        ),
    ] = None,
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
    fedworth buy order heart --validation mine.csv --budget 1000.00 --metric auc --min-score 0.85
    fedworth buy order heart --validation held.csv --base mine.csv --budget 1000.00
    """
    chosen = wanted.keywords()
    files = {"--out": out, "--report": report, "--csv": csv}
    if not wait and (early := [option for option, path in files.items() if path]):
        raise InputError(
            f"{early[0]} needs the finished valuation. Give it to `buy result` instead."
        )
    results.check_writable(files)
    client, currency = remote.connect()
    submit = partial(
        client.submit,
        pool,
        validation,
        budget=currency.parse(budget),
        seed=seed,
        idempotency_key=idempotency_key,
        **chosen,
    )
    # A script that reads the answer must not wait at a question.
    asks = accept_doubts is None and sys.stdin.isatty() and sys.stdout.isatty()
    placed = _asking(submit) if asks else submit(accept_doubts=accept_doubts)
    for warning in placed.warnings:
        output.note(f"Warning: {warning}")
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
            "validation set": each.validation_name or "deleted",
            "state": each.state,
            "trainings": f"{each.trainings:,}",
            f"budget ({currency.code})": currency.number(each.budget),
        }
        for each in found
    ]
    none = "There are no valuations yet. `fedworth buy order` starts one."
    output.answer_rows(rows, found, as_json, left=4, none=none)


def follow(client: "Client", currency: Currency, valuation: str) -> "Result":
    """Show a valuation's progress until it ends. Raises FedworthError if it was refunded."""
    ended = client.wait(valuation, progress=True)
    for refusal in ended.refusals:
        # A drop's reason says that it was one.
        what = "took part at first." if refusal.dropped else "did not take part:"
        output.note(f"{refusal.name} {what} {refusal.reason}")
    if ended.state != "settled":
        if ended.cause == "conditions":
            asked = [ended.guarantee, *(f"{name} in the model" for name in ended.require)]
            output.note(f"You asked for {', and '.join(filter(None, asked))}.")
        raise FedworthError(f"{ended.reason} All {currency.format(ended.refund)} was refunded.")
    return client.result(valuation)


def _asking(submit: Callable[..., "Valuation"]) -> "Valuation":
    """Order, but let the person at the terminal decide on any doubts."""
    from fedworth.api.valuations import UNCONFIRMED
    from fedworth_client import ApiError

    try:
        return submit(accept_doubts=False)
    except ApiError as refusal:
        if refusal.status != HTTPStatus.PRECONDITION_REQUIRED:
            raise
        output.note(str(refusal).removesuffix(UNCONFIRMED).strip())
    if not confirm("Order all the same?", err=True):
        raise InputError("Nothing was ordered.")
    return submit(accept_doubts=True)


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
