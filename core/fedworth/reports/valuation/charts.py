"""The report's charts. They hold no name: the page sets those as text, in any script."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from fedworth.reports.figures import COLOURS, GREY, panels
from fedworth.valuation import Estimate
from fedworth.valuation.arrays import Floats, Ints

_MARKED = 25
"""More points than this are drawn as a bare line."""
_MAX_RANKS = 5000


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    colour: str
    middle: Floats
    margin: Floats | None = None


def ranked(values: Floats, intervals: Floats) -> str:
    figure, (axes,) = panels(1, 1, 9, 3)
    ranks = np.linspace(1, len(values), min(len(values), _MAX_RANKS)).round().astype(np.int64)
    order = np.argsort(-values)[ranks - 1]
    low, high = intervals[order].T
    axes.fill_between(ranks, low, high, color=COLOURS[0], alpha=0.2, linewidth=0)
    axes.plot(ranks, values[order], color=COLOURS[0])
    axes.axhline(0, color=GREY, linewidth=1)
    axes.set(xlabel="rank", ylabel="value")
    return _as_url(figure)


def by_size(sizes: Ints, curves: Sequence[Curve]) -> str:
    figure, (axes,) = panels(1, 1, 9, 3.4)
    _draw(axes, sizes, curves)
    axes.axhline(0, color=GREY, linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="players in the coalition, once it has joined", ylabel="utility added")
    return _as_url(figure)


def convergence(stops: Sequence[Estimate], curves: Sequence[Curve]) -> str:
    figure, (values, precision) = panels(2, 2, 4.5, 3.2)
    trainings = np.array([stop.trainings for stop in stops])
    _draw(values, trainings, curves)
    percent = np.array([100 * stop.precision for stop in stops])
    _draw(precision, trainings, [Curve("", GREY, np.where(np.isfinite(percent), percent, np.nan))])
    values.set_ylabel("value")
    precision.set_ylabel("‖stderr‖ / ‖values‖, in %")
    precision.set_ylim(bottom=0)
    for axes in (values, precision):
        axes.set(xscale="log", xlabel="trainings")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        # The default labels go through mathtext, which two threads cannot use at once.
        axes.xaxis.set_major_formatter(FuncFormatter(lambda count, _: f"{count:,.0f}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    return _as_url(figure)


def _draw(axes: Axes, x: Ints, curves: Sequence[Curve]) -> None:
    for curve in curves:
        marker = "o" if len(x) <= _MARKED else ""
        axes.plot(x, curve.middle, color=curve.colour, marker=marker, markersize=4, linewidth=1.6)
        if curve.margin is not None:
            ends = curve.middle - curve.margin, curve.middle + curve.margin
            axes.fill_between(x, *ends, color=curve.colour, alpha=0.15, linewidth=0)


def _as_url(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
