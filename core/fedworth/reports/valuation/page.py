"""The report's page: its figures, worked out and worded for `report.html`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from fedworth import __version__
from fedworth.engine.left_out import growth, intervals_among
from fedworth.reports.figures import COLOURS, GREY
from fedworth.reports.markup import ticks
from fedworth.reports.valuation import charts, contributions
from fedworth.reports.valuation.alternatives import alternatives
from fedworth.reports.valuation.charts import Curve
from fedworth.reports.valuation.convergence import history
from fedworth.reports.valuation.findings import Findings, Money
from fedworth.valuation import Estimate, Method, Split
from fedworth.valuation.arrays import Floats, Ints
from fedworth.valuation.methods.rows import RowMethod, own_trainings
from fedworth.valuation.payouts.proportional import PROPORTIONAL
from fedworth.valuation.sharing import shared

LINES = (*COLOURS, GREY)
"""With more players than colours, lines are of groups."""
SHORT_TABLE = 25
LONGEST_TABLE, ENDS = 5000, 500
"""With more players than the first, a table has so many of the highest and of the lowest values,
and what takes an array of players by trainings is left out."""
SUMMARY_ENDS = 5
SIZE_COLUMNS = 6
MAX_POINTS = 40
_Z = 1.96

_TEMPLATES = Environment(
    loader=PackageLoader("fedworth.reports.valuation", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["ticks"] = ticks


@dataclass(frozen=True)
class Column:
    """Of a table with a row for each player. `notes` go in small print under the cells."""

    heading: str
    cells: "Cells"
    notes: "Cells | None" = None
    total: str = ""
    wide: bool = False
    """Left out on a phone."""


class Cells:
    """A text for each player, made only for those that are shown."""

    def __init__(self, form: Callable[[Any], str], entries: Sequence[Any] | Floats) -> None:
        self._form, self._entries = form, entries

    def __getitem__(self, player: int) -> str:
        return self._form(self._entries[player])


def render(report: Findings) -> str:
    estimate, money = report.estimate, report.money
    order = np.argsort(-estimate.values, kind="stable")
    long, whole = len(order) > SHORT_TABLE, len(order) <= LONGEST_TABLE
    shown = order if whole else np.concatenate([order[:ENDS], order[-ENDS:]])
    method, intervals = estimate.evidence.method, estimate.interval()
    split = report.split(estimate)
    return _TEMPLATES.get_template("report.html").render(
        report=report,
        estimate=estimate,
        sampled=not estimate.exact and estimate.trainings > 0,
        resampled=estimate.evidence.resampled is not None,
        method=method.heading(estimate.evidence.players.n),
        of_rows=method if isinstance(method, RowMethod) else None,
        trainings=estimate.trainings + own_trainings(method),
        order=shown.tolist(),
        hidden=len(order) - len(shown),
        long=long,
        positive=int(np.count_nonzero(_sharing(split) > 0)),
        left_out=bool(split.forgone),
        money=money and _totals(money, split),
        values=_values(report, intervals),
        bars=_bars(estimate.values[shown], intervals[shown]),
        ranked=long and charts.ranked(estimate.values, intervals),
        sizes=whole and _sizes(report, order),
        classes=_classes(report),
        convergence=whole and _convergence(report, order),
        others=whole and not method.local_only and _others(report),
        version=__version__,
    )


def render_summary(report: Findings, names: Sequence[object]) -> str:
    """The values and their plot, as a part of another page. `names` are the players' there."""
    estimate = report.estimate
    order, intervals = np.argsort(-estimate.values, kind="stable"), estimate.interval()
    long = len(order) > SHORT_TABLE
    shown = np.concatenate([order[:SUMMARY_ENDS], order[-SUMMARY_ENDS:]]) if long else order
    return _TEMPLATES.get_template("summary.html").render(
        report=report,
        names=names,
        method=estimate.evidence.method.heading(estimate.evidence.players.n),
        order=shown.tolist(),
        hidden=len(order) - len(shown),
        columns=_values(report, intervals),
        bars=_bars(estimate.values[shown], intervals[shown]),
        ranked=long and charts.ranked(estimate.values, intervals),
        colours=LINES,
    )


def _totals(money: Money, split: Split) -> dict[str, str]:
    paid = sum(money.payouts)
    amounts = {"Paid for data": paid, "Operator's fee": split.fee, "Not paid out": split.refund}
    shown = {name: amount for name, amount in amounts.items() if amount}
    return {
        name: f"{_amount(money, amount)} {money.currency}".strip()
        for name, amount in ({"Budget": money.budget} | shown).items()
    }


def _values(report: Findings, intervals: Floats) -> list[Column]:
    estimate, money = report.estimate, report.money
    figure, unsure = _figures(estimate.values), estimate.total_stderr.any()
    columns = [
        Column("Rows", Cells("{:,}".format, report.rows), total=f"{sum(report.rows):,}", wide=True),
        Column("Value", Cells(figure, estimate.values), _ranges(figure, intervals, unsure)),
    ]
    if report.rule is not PROPORTIONAL:
        columns.append(Column("Weight", Cells(figure, report.weights(estimate))))
    columns.append(replace(_shares("Share", report, estimate), wide=money is not None))
    if money:
        heading = f"Payout ({money.currency})" if money.currency else "Payout"
        columns.append(_payouts(heading, money, money.payouts, money.intervals if unsure else ()))
    return columns


def _ranges(
    form: Callable[[Any], str], ends: Sequence[Any] | Floats, shown: object
) -> Cells | None:
    return Cells(lambda pair: " to ".join(map(form, pair)), ends) if shown else None


def _bars(values: Floats, intervals: Floats) -> dict[str, Any]:
    """Places along a bar's width, in percent, for each line of the table."""
    low, high = min(intervals.min(), 0), max(intervals.max(), 0)

    def place(numbers: Floats) -> Any:
        return np.round(1 + 98 * (numbers - low) / (high - low or 1), 2).tolist()

    return {"zero": place(np.zeros(())), "ends": place(values), "spans": place(intervals)}


def _sizes(report: Findings, order: Ints) -> dict[str, Any] | None:
    found = contributions.by_size(report.estimate.evidence)
    if found is None:
        return None
    sizes = np.arange(found.sizes[0], found.sizes[-1] + 1)
    means, stderr = np.full((2, len(order), len(sizes)), np.nan)
    means[:, found.sizes - sizes[0]] = _parts(report, found.means)
    stderr[:, found.sizes - sizes[0]] = _parts(report, found.stderr)

    def pooled(most: int) -> tuple[list[Ints], Floats, Floats]:
        """Neighbouring sizes together. Their estimates are independent."""
        parts = np.array_split(np.arange(len(sizes)), min(most, len(sizes)))
        middles = [means[:, part].mean(1) for part in parts]
        margins = [_Z * np.linalg.norm(stderr[:, part], axis=1) / len(part) for part in parts]
        return [sizes[part] for part in parts], np.stack(middles, 1), np.stack(margins, 1)

    spans, middles, margins = pooled(MAX_POINTS)
    curves = _curves(report, order, middles, margins)
    drawn = len(spans) > 1 and any(np.isfinite(curve.middle).any() for curve in curves)
    chart = drawn and charts.by_size(np.array([span.mean() for span in spans]), curves)
    spans, middles, margins = pooled(len(sizes) if len(sizes) <= len(LINES) else SIZE_COLUMNS)
    figure = _figures(middles)
    columns = [
        Column(
            f"Size {_span(span[0], span[-1])}",
            Cells(figure, middle),
            Cells(lambda each: f"± {figure(each)}" if each > 0 else "", margin),
        )
        for span, middle, margin in zip(spans, middles.T, margins.T, strict=True)
    ]
    return {"chart": chart, "curves": curves, "columns": columns, "gaps": np.isnan(middles).any()}


def _classes(report: Findings) -> list[Column] | None:
    found = contributions.by_class(report.estimate.evidence)
    if found is None:
        return None
    figure = _figures(parts := _parts(report, found.values))
    return [
        Column(report.classes[y], Cells(figure, values))
        for y, values in zip(found.classes, parts.T, strict=True)
    ]


def _parts(report: Findings, of_owners: Floats) -> Floats:
    """`[owners, k]` of the evidence to `[players, k]`, where copies have equal parts."""
    return of_owners[report.numbers] / np.bincount(report.numbers)[report.numbers, None]


def _convergence(report: Findings, order: Ints) -> dict[str, Any] | None:
    earlier = history(report.estimate)[:-1]
    if not earlier:
        return None
    stops = [*(shared(stop, report.numbers) for stop in earlier), report.estimate]
    values = np.stack([stop.values for stop in stops], 1)
    margins = np.stack([stop.interval()[:, 1] for stop in stops], 1) - values
    # A replay has no resamples, and more trainings do not shrink that part of the error.
    margins[:, :-1] = np.hypot(margins[:, :-1], _Z * report.estimate.validation_stderr[:, None])
    curves = _curves(report, order, values, margins)
    return {"chart": charts.convergence(stops, curves), "curves": curves}


def _others(report: Findings) -> dict[str, Any]:
    estimate, money, n = report.estimate, report.money, report.estimate.evidence.players.n

    def column(method: Method, found: Estimate) -> Column:
        if money is None:
            return _shares(method.heading(n), report, found)
        if found is estimate:
            payouts, intervals = list(money.payouts), list(money.intervals)
        else:
            split = report.split(found)
            payouts = list(split.payouts.values())
            intervals = intervals_among(found, payouts, _left_out(split))
        # A split that pays nobody has no pot to take intervals of.
        shown = intervals if found.total_stderr.any() and np.any(intervals) else ()
        return _payouts(method.heading(n), money, payouts, shown)

    others = alternatives(estimate.evidence).items()
    known = [column(method, shared(found, report.numbers)) for method, found in others if found]
    return {
        "columns": known and [column(estimate.evidence.method, estimate), *known],
        "unknown": [method.heading(n) for method, found in others if not found],
    }


def _curves(report: Findings, order: Ints, middles: Floats, margins: Floats) -> list[Curve]:
    """From `[players, points]`: a line each, or for many players the means of three groups."""
    if len(order) <= len(LINES):
        return [
            Curve(report.players[player], colour, middles[player], margins[player])
            for player, colour in zip(order, LINES, strict=False)
        ]
    count = math.ceil(len(order) / 5)
    groups = {
        f"Mean of the {count:,} highest values": order[:count],
        f"Mean of the {len(order) - 2 * count:,} between": order[count:-count],
        f"Mean of the {count:,} lowest": order[-count:],
    }
    return [
        Curve(name, colour, middles[players].mean(0))
        for (name, players), colour in zip(groups.items(), (LINES[0], GREY, LINES[1]), strict=True)
    ]


def _left_out(split: Split) -> list[bool]:
    return [each in split.forgone for each in split.weights]


def _sharing(split: Split) -> Floats:
    """The weights by which the pot was split."""
    return np.where(_left_out(split), 0, np.fromiter(split.weights.values(), np.float64))


def _shares(heading: str, report: Findings, estimate: Estimate) -> Column:
    split = report.split(estimate)
    weights, left_out = _sharing(split), _left_out(split)
    shares = weights / (weights.sum() or 1)
    form = ("{:.1%}" if len(shares) <= SHORT_TABLE else "{:.3%}").format
    if len(shares) > LONGEST_TABLE:
        form = f"{{:.{math.ceil(math.log10(len(shares)))}%}}".format
    grown = (estimate.share_interval() * growth(estimate, left_out)).clip(0, 1)
    low, high = np.where(left_out, 0, grown.T)
    ends = np.stack([np.minimum(low, shares), np.maximum(high, shares)], axis=1)
    notes = _ranges(form, ends, estimate.total_stderr.any())
    return Column(heading, Cells(form, shares), notes, form(shares.sum()))


def _payouts(
    heading: str, money: Money, payouts: Sequence[int], intervals: Sequence[tuple[int, int]]
) -> Column:
    form = partial(_amount, money)
    notes = _ranges(form, intervals, len(intervals))
    return Column(heading, Cells(form, payouts), notes, form(sum(payouts)))


def _amount(money: Money, amount: int) -> str:
    return f"{money.major(amount):,f}"


def _figures(numbers: Floats) -> Callable[[float], str]:
    """The same decimals for all, enough for four digits of the largest."""
    largest = np.abs(np.nan_to_num(numbers)).max() or 1
    decimals = int(np.clip(3 - math.floor(math.log10(largest)), 0, 12))
    return lambda each: "–" if math.isnan(each) else f"{each:z,.{decimals}f}".replace("-", "−")


def _span(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,}–{high:,}"
