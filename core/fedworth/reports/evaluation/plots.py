"""An evaluation's plots."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fedworth.errors import InputError
from fedworth.reports.evaluation import measures
from fedworth.reports.evaluation.findings import Findings
from fedworth.reports.figures import COLOURS, GREY, panels
from fedworth.valuation.arrays import Floats, Ints

NAMED_PLAYERS = 12
"""So few make no histogram, and get a bar each."""
_CHANCE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1.2}
_SCORES = {"log_loss": "−log loss", "squared_error": "−squared error", "auc": "AUC", "f1": "F1"}


def save_plots(evaluation: Findings, folder: Path) -> list[Path]:
    figures = {"removal": _removal(evaluation), "values": _histograms(evaluation)}
    if evaluation.transfer:
        figures["transfer"] = _removal(evaluation.transfer, valued_with=evaluation.model)
    if evaluation.flipped is not None:
        figures["mislabels"] = _mislabels(evaluation)
    if len(evaluation.methods) > 1:
        figures["correlation"] = _correlation(evaluation)
    paths = {folder / f"{name}.png": figure for name, figure in figures.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings():
            # The font draws a box for a letter that it lacks, which says as much.
            warnings.filterwarnings("ignore", "Glyph .* missing|.* does not support")
            for path, figure in paths.items():
                figure.savefig(path, dpi=120)
    except OSError as error:
        raise InputError(f"Cannot write plots to {folder}: {error.strerror}.") from error
    return list(paths)


def legend_below(figure: Figure, axes: Axes) -> None:
    """Where it can hide no curve."""
    handles, labels = axes.get_legend_handles_labels()
    columns = max(1, int(figure.get_figwidth() / (0.7 + 0.08 * max(map(len, labels)))))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def draw_removal(axes: Axes, evaluation: Findings, best_first: bool) -> None:
    curves = evaluation.best_first if best_first else evaluation.worst_first
    for number, (method, by_run) in enumerate(curves.items()):
        _draw_mean(axes, evaluation.removed, by_run, method, _style(number))
    _draw_mean(axes, evaluation.removed, evaluation.at_random, "at random", _CHANCE)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.set_xlabel("players removed")
    axes.set_ylabel(f"test {_SCORES.get(evaluation.metric, evaluation.metric.replace('_', ' '))}")


def draw_roc(axes: Axes, evaluation: Findings) -> None:
    assert evaluation.flipped is not None
    rates = np.pad(measures.FALSE_RATES, (1, 0))
    for number, (method, values) in enumerate(evaluation.flipped_values.items()):
        from_origin = np.pad(measures.detection_roc(values, evaluation.flipped), ((0, 0), (1, 0)))
        _draw_mean(axes, rates, from_origin, method, _style(number))
    axes.plot([0, 1], [0, 1], label="chance", **_CHANCE)
    axes.set(xlabel="share of sound players flagged", ylabel="share of mislabelled found")


def draw_histogram(axes: Axes, values: Floats, number: int) -> None:
    """Of `[runs, players]`, in the colour of the method with this number."""
    bins = int(np.clip(2 * math.sqrt(values.size), 10, 40))
    # NumPy cannot divide a range that is only rounding.
    flat = np.ptp(values) <= 1e-9 * np.abs(values).max()
    span = (values.min() - 0.5, values.max() + 0.5) if flat else None
    weights = np.full(values.size, 1 / len(values))
    axes.hist(values.ravel(), bins, range=span, weights=weights, color=_colour(number))
    axes.axvline(0, color=GREY, linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.set(xlabel="value", ylabel="players in a run")


def _removal(evaluation: Findings, valued_with: str = "") -> Figure:
    figure, (best, worst) = panels(2, 2, 4.6, 4.2)
    worst.sharey(best)
    draw_removal(best, evaluation, best_first=True)
    draw_removal(worst, evaluation, best_first=False)
    best.set_title("Best first: lower is better")
    worst.set_title("Worst first: higher is better")
    source = f", by values from {valued_with}" if valued_with else ""
    figure.suptitle(f"Retraining {evaluation.model}{source}. {_runs(evaluation)}")
    legend_below(figure, best)
    return figure


def _mislabels(evaluation: Findings) -> Figure:
    figure, (axes,) = panels(1, 1, 6, 5.4)
    draw_roc(axes, evaluation)
    for line, (method, auc) in zip(axes.lines, evaluation.auc.items(), strict=False):
        line.set_label(f"{method} (AUC {auc.mean():.2f})")
    axes.set_title(f"Flagging the lowest values. {_runs(evaluation)}")
    legend_below(figure, axes)
    return figure


def _histograms(evaluation: Findings) -> Figure:
    figure, axes = panels(len(evaluation.methods), 3, 3.6, 3)
    for number, (method, values) in enumerate(evaluation.values.items()):
        if len(evaluation.players) > NAMED_PLAYERS:
            draw_histogram(axes[number], values, number)
        else:
            _draw_bars(axes[number], evaluation.players, values, number)
        axes[number].set_title(_broken(method))
    return figure


def _draw_bars(axes: Axes, players: Sequence[str], values: Floats, number: int) -> None:
    places = np.arange(len(players))
    axes.barh(places, values.mean(0), color=_colour(number), alpha=0.6)
    axes.plot(values.ravel(), np.tile(places, len(values)), "|", color="k")
    axes.axvline(0, color=GREY, linewidth=1)
    names = [" ".join(name.split()) for name in players]
    # A player's name is text, even with two dollar signs in it.
    axes.set_yticks(
        places, [n if len(n) < 18 else f"{n[:8]}…{n[-8:]}" for n in names], parse_math=False
    )
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.set_xlabel("mean value, and each run's")


def _correlation(evaluation: Findings) -> Figure:
    names, correlation = list(map(_broken, evaluation.methods)), evaluation.correlation
    figure, (axes,) = panels(1, 1, 3.4 + 0.7 * len(names), 2 + 0.7 * len(names))
    figure.colorbar(axes.imshow(correlation, cmap="RdBu", vmin=-1, vmax=1), shrink=0.8)
    for (row, column), rho in np.ndenumerate(correlation):
        text, colour = "–" if np.isnan(rho) else f"{rho:.2f}", "w" if abs(rho) > 0.6 else "k"
        axes.text(column, row, text, color=colour, ha="center", va="center")
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.spines[:].set_visible(False)
    axes.set_title("Spearman's ρ between methods")
    return figure


def _draw_mean(
    axes: Axes, x: Floats | Ints, by_run: Floats, label: str, style: dict[str, Any]
) -> None:
    marker = "o" if len(x) < 15 else ""
    axes.plot(x, by_run.mean(0), label=label, marker=marker, markersize=4, **style)
    low, high = measures.band(by_run)
    axes.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)


def _style(number: int) -> dict[str, Any]:
    """Methods often agree, so each line is thinner than the one that it would hide."""
    return {"color": _colour(number), "linewidth": max(2.8 * 0.7**number, 1)}


def _colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _broken(method: str) -> str:
    """A line for each parameter."""
    return method.replace(":", "\n", 1).replace(",", "\n")


def _runs(evaluation: Findings) -> str:
    runs = len(evaluation.at_random)
    return f"Mean of {runs} runs, 95% bands" if runs > 1 else "One run"
