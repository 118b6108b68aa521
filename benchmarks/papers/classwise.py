"""`python -m benchmarks.papers.classwise`: the experiments of pyDVL's page on class-wise Shapley
(Schoch, Xu and Ji, 2022)."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.papers import classwise_runs
from benchmarks.papers.classwise_runs import IMAGES, METHODS, PROTOCOLS, TABLES, Scale
from benchmarks.papers.records import command_line, kept, piece, print_table, skipping, stacked
from fedworth import Evaluation
from fedworth.reports.evaluation import plots
from fedworth.reports.evaluation.measures import variation, weighted_drop
from fedworth.reports.evaluation.removal import sparse_counts
from fedworth.reports.figures import panels

TASKS = (*TABLES, *IMAGES)
FULL = Scale(
    seeds=5, players=50, validation=200, test=1000, trainings=1500, images=700, image_size=112
)
FULL_TABLES = replace(FULL, players=500, validation=500, test=3000, trainings=15_000)
"""The published rows, with 30 marginals for each player as for images."""
QUICK = Scale(seeds=2, players=14, validation=40, test=60, trainings=80, images=100, image_size=32)

Results = Mapping[str, Evaluation]


def measure(task: str, protocol: str, scale: Scale, folder: Path) -> Evaluation:
    # A task's images are turned into features here, so that the first run's time leaves that out.
    classwise_runs.rows_of_task(task, scale)
    run = partial(classwise_runs.run, task, protocol, scale=scale)
    found = stacked(
        kept(piece(folder, scale, f"{task}-{protocol}-{seed}"), partial(run, seed))
        for seed in range(scale.seeds)
    )
    players = found["values"].shape[2]

    def by_method(key: str) -> dict:
        return dict(zip(METHODS, found[key].swapaxes(0, 1), strict=True)) if key in found else {}

    def evaluation(model: str, prefix: str, removed: np.ndarray, **more) -> Evaluation:
        names = tuple(str(number + 1) for number in range(players))
        valued = by_method("values"), by_method("trainings")
        curves = by_method(f"{prefix}best_first"), by_method(f"{prefix}worst_first")
        at_random = found[f"{prefix}at_random"]
        return Evaluation(names, model, "accuracy", *valued, removed, *curves, at_random, **more)

    return evaluation(
        "logistic",
        "",
        np.arange(players + 1),
        flipped=found.get("flipped"),
        flipped_values=by_method("flipped_values"),
        transfer=evaluation("mlp", "mlp_", sparse_counts(players)),
    )


def print_tables(protocol: str, results: Results) -> None:
    def cells(figures: Mapping[str, np.ndarray]) -> list[str]:
        return [f"{runs.mean():.2f} ({variation(runs):.2f})" for runs in figures.values()]

    def drops(task: str, result: Evaluation) -> list[str]:
        by_chance = weighted_drop(result.at_random, result.removed).mean()
        return [task, *cells(result.wad), f"{by_chance:.2f}"]

    with_chance = ["task", *METHODS, "at random"]
    rows = [drops(task, result) for task, result in results.items()]
    print_table(f"WAD and its CV: {protocol}", with_chance, rows)
    rows = [drops(task, result.transfer) for task, result in results.items()]
    print_table(f"WAD of an MLP and its CV: {protocol}", with_chance, rows)
    rows = [[task, *cells(result.auc)] for task, result in results.items() if result.auc]
    print_table(f"Mislabel AUC and its CV: {protocol}", ["task", *METHODS], rows)
    rows = [
        [task, *(f"{runs.mean():,.0f}" for runs in result.trainings.values())]
        for task, result in results.items()
    ]
    print_table(f"Trainings: {protocol}", ["task", *METHODS], rows)


def save_plots(protocol: str, results: Results, folder: Path) -> None:
    def grid(name: str, shown: Results, draw: Callable) -> None:
        if not shown:
            return
        figure, axes = panels(len(shown), 3, 3.3, 2.7)
        for each, (task, result) in zip(axes, shown.items(), strict=True):
            draw(each, result)
            each.set_title(task)
        plots.legend_below(figure, axes[0])
        figure.savefig(folder / f"{name}-{protocol}.png", dpi=90)

    best_first = partial(plots.draw_removal, best_first=True)
    grid("removal", results, best_first)
    grid("transfer", {task: result.transfer for task, result in results.items()}, best_first)
    grid("mislabels", {task: each for task, each in results.items() if each.auc}, plots.draw_roc)

    pairs = [(task, method) for task in results for method in METHODS[:2]]
    figure, axes = panels(len(pairs), 6, 2.4, 2.3)
    for each, (task, method) in zip(axes, pairs, strict=True):
        plots.draw_histogram(each, results[task].values[method], METHODS.index(method))
        each.set_title(f"{task}: {method}", fontsize="medium")
    figure.savefig(folder / f"values-{protocol}.png", dpi=90)


def main(given: list[str] | None = None) -> None:
    arguments = command_line(
        "classwise", TASKS, given, trainings="for each sampled method", seeds="2 or more"
    )
    usual = ["diabetes"] if arguments.quick else TASKS
    asked = {key: count for key in ("trainings", "seeds") if (count := getattr(arguments, key))}
    for protocol in PROTOCOLS:
        results = {}
        for task in arguments.tasks or usual:
            scale = QUICK if arguments.quick else FULL_TABLES if task in TABLES else FULL
            with skipping(task):
                results[task] = measure(task, protocol, replace(scale, **asked), arguments.out)
        if results:
            print_tables(protocol, results)
            save_plots(protocol, results, arguments.out)
    print(f"\nPlots and runs are in {arguments.out}.")


if __name__ == "__main__":
    main()
