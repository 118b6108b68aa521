"""`fedworth value`: value the owners of local files, with no server."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from fedworth.errors import FedworthError, InputError, VerificationError
from fedworth.files import write_file
from fedworth_cli.arguments import settings
from fedworth_cli.arguments.options import Json
from fedworth_cli.printing import output, results
from fedworth_cli.printing.scores import say_scores
from fedworth_cli.printing.values import Line, say_legend, say_values
from fedworth_cli.process import Device
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth import Evidence, Forecast, Valuation

LONGEST_TABLE, ENDS = 5000, 20
"""With more players than the first, the table has so many of the highest and of the lowest."""


def value(
    files: settings.Files,
    *,
    reading: settings.Reading,
    validation: Annotated[
        Path | None,
        Option(metavar="FILE", help="Rows to score on. By default a fifth, or all in turn."),
    ] = None,
    cross_fit: Annotated[
        bool | None,
        Option(
            "--cross-fit/--hold-out",
            help="With rows as players and no --validation: value every row, or hold a fifth out. "
            "The first is the default for auto, trees, knn and oob.",
            show_default=False,
        ),
    ] = None,
    base: settings.Base = None,
    sampling: settings.Sampling,
    game: settings.Game,
    l2: settings.L2 = None,
    seed: int = 0,
    device: Device = "auto",
    budget: Annotated[str | None, Option(metavar="AMOUNT", help="To split, like 1000.00.")] = None,
    payout_rule: Annotated[
        str | None,
        Option(
            metavar="RULE",
            help="steady: by rows, moved as far as the values prove; the default for auto and "
            "trees. proportional: by the values alone.",
        ),
    ] = None,
    merge_copies: Annotated[
        bool, Option("--merge-copies", help="Owners with the same rows share one value.")
    ] = False,
    weight_cap: settings.WeightCap = None,
    out: results.ModelFile = None,
    report: results.ReportFile = None,
    csv: results.CsvFile = None,
    evidence: Annotated[
        Path | None,
        Option(metavar="FILE", help="Keep the utilities here, and go on from those already there."),
    ] = None,
    plan: Annotated[bool, Option("--plan", help="Only say what the run would take.")] = False,
    as_json: Json = False,
) -> None:
    """Value the owners of local files, with no server.

    The players are the values of --owner; else the files, if there are several; else the rows.

    \b
    fedworth value patients.csv --label disease --owner hospital --budget 1000.00
    fedworth value north.csv south.csv --label sold --validation mine.csv --method shapley
    fedworth value north.csv south.csv --label sold --validation held.csv --base mine.csv
    fedworth value patients.csv --label disease --model trees --model-option depth=4
    fedworth value patients.csv --label disease --report report.html --out model.safetensors
    fedworth value patients.csv --label disease --method oob --csv values.csv
    fedworth value north/ south/ --image-size 64 --backbone resnet18
    """
    if plan and (out or report or csv):
        raise InputError("--plan values nobody, so there is nothing for --out, --report or --csv.")
    new_evidence = evidence if evidence and not evidence.exists() else None
    results.check_writable(
        {"--out": out, "--report": report, "--csv": csv, "--evidence": new_evidence}
    )

    import fedworth
    from fedworth.progress import progress_bar

    chosen = sampling.settings() | game.settings(l2)
    amount = None if budget is None else Currency().parse(budget)
    warned: list[str] = []

    def warn(warnings: tuple[str, ...]) -> None:
        for warning in warnings:
            if warning not in warned:
                warned.append(warning)
                output.note(f"Warning: {warning}")

    def announce(forecast: "Forecast") -> None:
        if plan:
            _say_plan(forecast, as_json)
            raise Exit
        output.note(_describe(forecast))
        warn(forecast.warnings)

    with progress_bar("steps" if _reads_rows(sampling.method) else "trainings") as show:
        result = fedworth.value(
            files,
            validation=validation,
            cross_fit=cross_fit,
            base=base,
            start=game.start,
            seed=seed,
            device=device,
            budget=amount,
            payout_rule=payout_rule,
            merge_copies=merge_copies,
            weight_cap=weight_cap,
            resume=_load(evidence) if evidence and evidence.exists() else None,
            on_tuning=lambda: output.note("Choosing and tuning a model on all the rows."),
            on_plan=announce,
            on_progress=lambda now: show(now.trainings, now.planned, now.precision),
            on_estimate=None if evidence is None else lambda now: _save(now.evidence, evidence),
            on_evidence=None if evidence is None else lambda so_far: _save(so_far, evidence),
            **reading.keywords(),
            **chosen,
        )
    if as_json:
        output.say_long_json(_document(result), "values", _values(result))
    else:
        _say_table(result)
        say_scores(result.scores, result.chosen_model)
    warn(result.warnings)
    if csv:
        results.write(csv, fedworth.report(result).to_csv())
        output.note(f"The values are in {csv}.")
    if report:
        results.write(report, fedworth.report(result).to_html())
        output.note(f"The report is in {report}.")
    if out:
        if result.model is None:
            raise FedworthError(f"No owner's data helps, so there is no model to write to {out}.")
        results.write(out, result.model.to_bytes())
        output.note(f"The model is in {out}.")


def _reads_rows(method: str) -> bool:
    from fedworth.valuation import METHODS

    return method in METHODS and METHODS[method].local_only


def _describe(forecast: "Forecast") -> str:
    if not forecast.trainings:
        effort = "Exact, with no training" if forecast.exact else "Nothing is trained"
        return f"{forecast.players:,} players. {effort}."
    if not forecast.rounds:
        return f"{forecast.players:,} players. {forecast.trainings:,} trainings."
    effort = "Exact over coalitions, with" if forecast.exact else "Sampled, with up to"
    return (
        f"{forecast.players:,} players. {effort} {forecast.trainings:,} trainings "
        f"in about {forecast.rounds:,} rounds."
    )


def _say_plan(forecast: "Forecast", as_json: bool) -> None:
    if as_json:
        output.say_json(vars(forecast))
    else:
        output.say("\n".join([_describe(forecast), *forecast.warnings]))


def _document(result: "Valuation") -> dict[str, Any]:
    from fedworth.valuation.methods.rows import own_trainings

    estimate = result.estimate
    return {
        "method": estimate.method,
        "exact": estimate.exact,
        "converged": estimate.converged,
        **({"guaranteed": estimate.guaranteed} if estimate.evidence.method.guarantee else {}),
        "trainings": estimate.trainings + own_trainings(estimate.evidence.method),
        **({} if estimate.step_miss is None else {"step_miss": estimate.step_miss}),
        **({"folds": result.folds} if result.folds else {}),
        "payout_rule": result.payout_rule,
        **({"copies": result.copies} if result.copies else {}),
        "model": result.chosen_model,
        "scores": result.scores and asdict(result.scores) | {"note": result.scores.note},
    }


def _values(result: "Valuation") -> Iterator[dict[str, Any]]:
    estimate = result.estimate
    uncertain = not estimate.exact or estimate.validation_stderr.any()
    columns: dict[str, Any] = {
        "player": result.players,
        "value": estimate.values,
        "stderr": estimate.stderr,
        "validation_stderr": estimate.validation_stderr,
        "interval": map(list, estimate.interval()) if uncertain else None,
        "weight": result.weights,
        "payout": result.payouts,
        "payout_interval": result.payout_intervals if uncertain else None,
    }
    present = {name: column for name, column in columns.items() if column is not None}
    return (dict(zip(present, row, strict=True)) for row in zip(*present.values(), strict=True))


def _say_table(result: "Valuation") -> None:
    from fedworth.valuation.methods.rows import RowMethod

    estimate, count = result.estimate, len(result.players)
    shown: Iterable[int] = range(count)
    if count > LONGEST_TABLE:
        order = (-estimate.values).argsort(kind="stable")
        shown = [*order[:ENDS], *order[-ENDS:]]
    weights = None if result.payout_rule == "proportional" else result.weights
    intervals, payouts, ranges = estimate.interval(), result.payouts, result.payout_intervals
    lines = [
        Line(
            result.players[at],
            result.rows[at],
            float(estimate.values[at]),
            intervals[at].tolist(),
            None if weights is None else float(weights[at]),
            payouts[at] if payouts else None,
            ranges[at] if ranges else None,
        )
        for at in shown
    ]
    say_values("player", lines, Currency().number, {})
    method, told = estimate.evidence.method, []
    if len(lines) < count:
        told.append(
            f"Of {count:,} players, the table has the {ENDS} highest and the {ENDS} lowest. "
            "--csv and --json give all."
        )
    if result.folds:
        told.append(f"The rows are cross-fitted in {result.folds} folds.")
    chance = None
    if isinstance(method, RowMethod):
        told, chance = [method.summary, *told], method.chance
    say_legend(
        estimate.method,
        result.payout_rule,
        exact=estimate.exact,
        resampled=estimate.evidence.resampled is not None,
        chance=chance,
        more=told,
    )
    if estimate.guaranteed:
        output.note("The guarantee holds.")
    if not estimate.exact and estimate.trainings:
        output.note(
            f"{estimate.trainings:,} trainings gave a precision of {estimate.precision:.3g}."
        )
    if estimate.step_miss is not None:
        output.note(
            "The values come from Newton steps, which miss real retraining by about "
            f"{100 * estimate.step_miss:.2g}%. The intervals count that."
        )


def _load(path: Path) -> "Evidence":
    from fedworth import Evidence

    try:
        return Evidence.from_bytes(path.read_bytes())
    except (OSError, VerificationError) as error:
        raise InputError(f"Cannot go on from {path}. {error}") from error


def _save(so_far: "Evidence", path: Path) -> None:
    # Going on retraces the earlier run. Until it has caught up, the file knows more.
    if path.exists() and len(_load(path).coalitions) > len(so_far.coalitions):
        return
    try:
        write_file(path, so_far.to_bytes())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
