"""The templates, and how they write amounts, times and names of methods, models and metrics."""

import secrets
from datetime import datetime
from decimal import Decimal

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedworth import __version__
from fedworth.model_scores import TITLES
from fedworth.reports.markup import ticks
from fedworth.valuation import METHODS, PAYOUT_RULES
from fedworth_marketplace.money.currency import Currency

_MODEL_TITLES = {
    "auto": "Trees or a linear model, whichever does best",
    "trees": "Boosted trees",
    "logistic": "Logistic regression",
    "ridge": "Ridge regression",
}


def method_title(name: str) -> str:
    return METHODS[name].title if name in METHODS else name


def metric_title(name: str) -> str:
    return TITLES.get(name, name)


def environment(currency: Currency, root: str) -> Environment:
    """`root` is the path under which a proxy serves the console."""
    templates = Environment(
        loader=PackageLoader("fedworth_server.console"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "root": root,
        "currency": currency,
        "version": __version__,
        "payout_rules": PAYOUT_RULES,
        "new_key": lambda: secrets.token_hex(16),
    }
    templates.filters |= {
        "money": lambda amount: _minus(currency.number(amount)),
        "count": "{:,}".format,
        "fixed": lambda number, places: _minus(f"{number:z,.{places}f}"),
        "percent": lambda share, places=1: f"{share:.{places}%}",
        "fee": lambda basis_points: f"{Decimal(basis_points) / 100}%",
        "method": method_title,
        "metric": metric_title,
        "model": lambda name: _MODEL_TITLES.get(name, name),
        "short": _short,
        "ticks": ticks,
        "when": _when,
    }
    return templates


def _minus(number: str) -> str:
    return number.replace("-", "−")


def _short(identifier: str) -> str:
    return identifier.partition("_")[2][:8]


def _when(time: datetime | str) -> str:
    moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    return f"{moment:%Y-%m-%d %H:%M}"
