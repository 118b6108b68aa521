"""`python -m benchmarks.papers.delta`: Table 1 and Figures 1 and 2 of Watson et al. (2023)."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.papers import delta_runs
from benchmarks.papers.delta_runs import METHODS, Scale
from benchmarks.papers.records import (
    Record,
    command_line,
    kept,
    piece,
    print_table,
    skipping,
    stacked,
)
from fedworth import Evaluation
from fedworth.reports.evaluation import plots
from fedworth.reports.evaluation.measures import agreement, rank_correlations, weighted_drop
from fedworth.reports.figures import COLOURS, GREY, panels

CONVEX, NETWORKS = ("adult", "digits", "cancer"), ("scratch", "pretrained")
TASKS, PROTOCOLS = (*CONVEX, *NETWORKS, "sgd"), ("authors", "defaults")

FULL = Scale(
    seeds=3,
    players=100,
    updates=dict.fromkeys(CONVEX, 20_000),
    trainings=None,
    cnn_players=30,
    cnn_epochs=20,
    cnn_trainings=800,
    cnn_held_out=200,
    pretraining_rows=1000,
    sgd_runs=200,
)
QUICK = Scale(
    seeds=2,
    players=15,
    updates=dict.fromkeys(CONVEX, 10),
    trainings=60,
    cnn_players=6,
    cnn_epochs=1,
    cnn_trainings=40,
    cnn_held_out=40,
    pretraining_rows=20,
    sgd_runs=4,
)

PUBLISHED = {
    ("adult", "mid"): (0.87, 1021, 153),
    ("adult", "low"): (0.85, 1021, 215),
    ("digits", "mid"): (0.98, 817, 139),
    ("digits", "low"): (0.90, 817, 82),
    ("cancer", "mid"): (0.85, 586, 263),
    ("cancer", "low"): (0.84, 586, 108),
    ("scratch", "mid"): (0.91, 100632, 60474),
    ("pretrained", "low"): (0.84, 71916, 18152),
}
"""Table 1: Spearman's ρ, and the seconds of Monte Carlo and of δ-Shapley. Only ever printed."""

Results = Mapping[str, Mapping[str, Record]]


def measure(task: str, protocol: str, scale: Scale, folder: Path) -> dict[str, Record]:
    """By method, and for a convex task also under `curves`: arrays with a row for each seed."""
    run, seeds = delta_runs.convex if task in CONVEX else delta_runs.network, range(scale.seeds)

    def over_seeds(name: str, work) -> Record:
        paths = (piece(folder, scale, f"{task}-{protocol}-{name}-{seed}") for seed in seeds)
        return stacked(kept(path, partial(work, seed=seed)) for seed, path in enumerate(paths))

    def curves(seed: int) -> dict:
        values = np.stack([found[method]["values"][seed] for method in METHODS])
        return delta_runs.convex_curves(task, protocol, values, seed, scale)

    found = {
        method: over_seeds(method, partial(run, task, protocol, method, scale=scale))
        for method in METHODS
    }
    return found | ({"curves": over_seeds("curves", curves)} if task in CONVEX else {})


def measure_sgd(scale: Scale, folder: Path) -> dict[str, Record]:
    run = partial(delta_runs.sgd_losses, scale=scale)
    return {
        name: kept(piece(folder, scale, f"sgd-{name}"), partial(run, name))
        for name in ("fashion_mnist_0_6", "mnist")
    }


def print_table_1(protocol: str, results: Results) -> None:
    rows = []
    for task, found in results.items():
        shapley = found["shapley"]
        for band in ("mid", "low"):
            delta = found[band]
            pairs = np.stack([shapley["values"], delta["values"]], axis=1)
            by_seed = np.array([rank_correlations(pair)[0, 1] for pair in pairs])
            rho, slow, fast = PUBLISHED.get((task, band), (None, 0, 0))
            rows.append(
                [
                    f"{task}, {band}",
                    f"{rho:.2f}" if rho else "–",
                    f"{by_seed.mean():.2f} ± {by_seed.std(ddof=1):.2f}",
                    f"{rank_correlations(pairs.mean(0))[0, 1]:.2f}",
                    _both(shapley, delta, lambda runs: f"{agreement(runs['values']):.2f}"),
                    _both(shapley, delta, lambda runs: f"{runs['time'].mean():.1f}"),
                    f"{shapley['time'].mean() / delta['time'].mean():.1f}",
                    f"{slow / fast:.1f}" if rho else "–",
                    _both(shapley, delta, lambda runs: f"{runs['trainings'].mean():,.0f}"),
                    _both(shapley, delta, lambda runs: str(runs["converged"].sum())),
                ]
            )
    headings = ["task", "paper's ρ", "ρ", "ρ of the means", "ρ between seeds", "CPU seconds"]
    headings += ["speed-up", "paper's", "trainings", "seeds that converged"]
    print_table(f"Table 1: {protocol}. Pairs are Shapley / δ-Shapley", headings, rows)


def _both(shapley: Record, delta: Record, show: Callable[[Record], str]) -> str:
    return f"{show(shapley)} / {show(delta)}"


def as_evaluation(found: Mapping[str, Record]) -> Evaluation:
    curves, players = found["curves"], found["shapley"]["values"].shape[1]
    return Evaluation(
        tuple(str(number + 1) for number in range(players)),
        "logistic",
        "accuracy",
        *({method: found[method][key] for method in METHODS} for key in ("values", "trainings")),
        np.arange(players + 1),
        *(
            dict(zip(METHODS, curves[key].swapaxes(0, 1), strict=True))
            for key in ("best_first", "worst_first")
        ),
        curves["at_random"],
    )


def show_figure_1(protocol: str, results: Results, folder: Path) -> None:
    if convex := {task: as_evaluation(results[task]) for task in results if task in CONVEX}:
        figure, axes = panels(2 * len(convex), len(convex), 3.3, 2.7)
        for each, (best_first, task) in zip(axes, product((True, False), convex), strict=True):
            plots.draw_removal(each, convex[task], best_first)
            each.set_title(f"{task}, {'best' if best_first else 'worst'} first")
        plots.legend_below(figure, axes[0])
        figure.savefig(folder / f"removal-{protocol}.png", dpi=90)
        rows = [[task, *_drops(result)] for task, result in convex.items()]
        headings = ["task", *METHODS, "at random"]
        print_table(f"Figure 1: {protocol}. WAD of best first / worst first", headings, rows)

    figure, axes = panels(len(results), 3, 3.3, 2.9)
    for each, (task, found) in zip(axes, results.items(), strict=True):
        means = {method: found[method]["values"].mean(0) for method in METHODS}
        for band, colour in zip(("mid", "low"), COLOURS[1:], strict=False):
            each.scatter(means["shapley"], means[band], 8, colour, label=band)
        each.axline((0, 0), slope=1, color=GREY, linestyle="--", label="equal")
        each.set(title=task, xlabel="Shapley", ylabel="δ-Shapley")
        each.locator_params(nbins=4)
    plots.legend_below(figure, axes[0])
    figure.savefig(folder / f"scatter-{protocol}.png", dpi=90)


def _drops(result: Evaluation) -> list[str]:
    def drop(curves: np.ndarray) -> str:
        return f"{weighted_drop(curves, result.removed).mean():.2f}"

    both = [f"{drop(result.best_first[m])} / {drop(result.worst_first[m])}" for m in METHODS]
    return [*both, drop(result.at_random)]


def show_figure_2(results: Mapping[str, Record], folder: Path) -> None:
    figure, axes = panels(3 * len(results), 3, 3.3, 2.4)
    rows = []
    for number, (name, found) in enumerate(results.items()):
        (without, within), guess = found["losses"].T, np.log(found["classes"])
        marginals = without - within
        shown = {"loss of S": without, "loss of S and i": within, "marginal": marginals}
        for each, (what, figures) in zip(axes[3 * number :], shown.items(), strict=False):
            each.hist(figures, 20, color=COLOURS[0])
            each.axvline(0 if what == "marginal" else guess, color=COLOURS[1])
            each.set(title=name, xlabel=what, ylabel="runs")
        rows.append(
            [
                name,
                f"{(found['losses'] > guess).mean():.0%}",
                f"{marginals.mean():.3f}",
                f"{marginals.std(ddof=1):.3f}",
                f"{np.sqrt(without.var(ddof=1) + within.var(ddof=1)):.3f}",
            ]
        )
    figure.savefig(folder / "sgd.png", dpi=90)
    headings = ["images", "worse than a guess", "mean marginal", "its deviation", "if seeds differ"]
    print_table("Figure 2", headings, rows)


def main(given: list[str] | None = None) -> None:
    arguments = command_line("delta", TASKS, given, seeds="for each method, 2 or more")
    scale, usual = (QUICK, ("cancer", "pretrained", "sgd")) if arguments.quick else (FULL, TASKS)
    scale = replace(scale, seeds=arguments.seeds or scale.seeds)
    tasks, folder = arguments.tasks or usual, arguments.out
    for protocol in PROTOCOLS:
        results = {}
        for task in (task for task in tasks if task != "sgd"):
            with skipping(task):
                results[task] = measure(task, protocol, scale, folder)
        if results:
            print_table_1(protocol, results)
            show_figure_1(protocol, results, folder)
    if "sgd" in tasks:
        with skipping("sgd"):
            show_figure_2(measure_sgd(scale, folder), folder)
    print(f"\nPlots and runs are in {folder}.")


if __name__ == "__main__":
    main()
