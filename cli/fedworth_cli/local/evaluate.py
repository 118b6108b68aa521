"""`fedworth evaluate`: test whether values tell good data from bad, on local files."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fedworth.errors import InputError
from fedworth_cli.arguments import settings
from fedworth_cli.arguments.options import parse_options
from fedworth_cli.printing import output
from fedworth_cli.process import Device


def evaluate(
    files: settings.Files,
    *,
    reading: settings.Reading,
    validation: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to value on. By default, a held-out fifth.")
    ] = None,
    test: Annotated[
        Path | None,
        Option(metavar="FILE", help="Rows to score curves on. By default, half of --validation."),
    ] = None,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[:KEY=VALUE,...]",
            help="Such as beta or delta:band=low. Repeatable; by default delta, shapley and loo.",
        ),
    ] = None,
    game: settings.Game,
    l2: settings.L2 = None,
    max_trainings: Annotated[
        int | None, Option(help="The most coalitions to train, for one method in one run.")
    ] = None,
    test_metric: Annotated[
        str | None, Option(help="The curves' score: accuracy; squared_error for a numeric label.")
    ] = None,
    flip: Annotated[
        float,
        Option(metavar="SHARE", help="Of the players, to mislabel and then find. 0 skips it."),
    ] = 0.2,
    transfer: Annotated[
        str, Option(metavar="MODEL", help="Another model to retrain by the same values, or none.")
    ] = "mlp",
    transfer_option: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Such as hidden=100. Repeatable.")
    ] = None,
    runs: Annotated[int, Option(help="Each has its own seed.")] = 5,
    seed: int = 0,
    device: Device = "auto",
    plots: Annotated[Path, Option(metavar="FOLDER", help="For the PNG files.")] = Path(
        "evaluation"
    ),
    as_json: Annotated[bool, Option("--json", help="Print every figure and curve.")] = False,
) -> None:
    """Test whether values tell good data from bad, on local files.

    It values the players as `fedworth value` does, retrains as they leave in order of value, and
    looks for players whose labels it has spoilt. It prints a table and draws plots.

    \b
    fedworth evaluate patients.csv --label disease --owner hospital
    fedworth evaluate rows.csv --label y --method delta --method delta:band=low --method classwise
    """
    import fedworth
    from fedworth.progress import progress_bar

    if transfer == "none" and transfer_option:
        raise InputError("--transfer-option needs a model, such as --transfer mlp.")
    other = parse_options(transfer_option or []) | {"name": transfer}
    chosen = game.settings(l2, max_trainings=max_trainings)
    if method:
        chosen["methods"] = list(map(_method, method))
    _check_writable(plots)

    with progress_bar() as show:
        result = fedworth.evaluate(
            files,
            validation=validation,
            test=test,
            start=game.start,
            test_metric=test_metric,
            flip=flip,
            transfer=None if transfer == "none" else other,
            runs=runs,
            seed=seed,
            device=device,
            on_progress=lambda now: show(now.trainings, now.planned, now.precision),
            **reading.keywords(),
            **chosen,
        )
    if as_json:
        output.say_json(result.to_json())
    else:
        _say_tables(result.to_json())
    for warning in result.warnings:
        output.note(f"Warning: {warning}")
    output.note(f"Plots in {plots}: {', '.join(path.name for path in result.save_plots(plots))}")


def _method(text: str) -> dict[str, object]:
    name, colon, options = text.partition(":")
    # A comma in a list or an object does not end an option.
    pairs = re.split(r",(?=\s*\w+\s*=)", options) if colon else []
    return parse_options(pairs) | {"name": name}


def _check_writable(folder: Path) -> None:
    """Before the work, and without leaving an empty folder if that then fails."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InputError(f"Cannot write plots to {folder}. Name a folder of yours (--plots).")


def _say_tables(found: dict[str, Any]) -> None:
    methods, removal = found["methods"], found["removal"]
    trainings = [round(sum(each["trainings"]) / found["runs"]) for each in methods.values()]
    columns = [
        ("method", [*methods, "at random"]),
        ("trainings", [*map("{:,}".format, trainings), ""]),
    ]
    columns += _drops("WAD", removal)
    if transfer := found["transfer"]:
        columns += _drops(f"WAD of {transfer['model']}", transfer)
    if mislabels := found["mislabels"]:
        areas = [each["auc"] for each in mislabels["methods"].values()]
        columns += _means("mislabel AUC", areas, by_chance=0.5)
    columns.append(("ρ between runs", [*(_shown(m["agreement"]) for m in methods.values()), ""]))
    headings, cells = zip(*columns, strict=True)
    output.say_table(headings, zip(*cells, strict=True))
    if len(methods) > 1:
        output.say()
        rows = ([m, *map(_shown, each["correlation"].values())] for m, each in methods.items())
        output.say_table(["Spearman's ρ", *methods], rows)
    if removal["model"] == "auto":
        names = ", ".join(each["name"] for each in removal["chosen_models"])
        output.note(f"\nThe model of each run: {names}.")
    output.note(
        f"\nMeans over runs. WAD weighs the drop in {removal['metric']} as the best players leave; "
        "more is better.\nCV is the deviation between runs over the mean; less is better."
    )


def _drops(heading: str, removal: dict[str, Any]) -> list[tuple[str, list[str]]]:
    drops = [each["wad"] for each in removal["methods"].values()]
    return _means(heading, drops, by_chance=removal["at_random"]["wad"]["mean"])


def _means(
    heading: str, figures: list[dict[str, Any]], by_chance: float
) -> list[tuple[str, list[str]]]:
    means = [f"{mean:.3f}" for mean in (*(each["mean"] for each in figures), by_chance)]
    return [(heading, means), ("CV", [*(_shown(each["cv"]) for each in figures), ""])]


def _shown(figure: float | None) -> str:
    return "–" if figure is None else f"{figure:.2f}"
