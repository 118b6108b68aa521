"""What all plots share. Each is a figure of its own, so pyplot's global state is never used."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
GREY = "#777777"


def panels(count: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """In so many `columns` at most. `width` and `height` are one panel's, in inches."""
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure = Figure(figsize=(columns * width, rows * height), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes
