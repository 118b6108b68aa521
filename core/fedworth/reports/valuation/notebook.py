"""How a notebook shows a valuation."""

from dataclasses import replace

from fedworth.engine import Valuation
from fedworth.reports.valuation.page import render_summary
from fedworth.reports.valuation.report import report


def display(valuation: Valuation) -> str:
    """Rows are named as in `to_frame`, and money is in minor units, as the call gave it."""
    found, rows = report(valuation), valuation._indexing.rows
    found = replace(found, money=found.money and replace(found.money, decimals=0))
    return render_summary(found, valuation.players if rows is None else rows)
