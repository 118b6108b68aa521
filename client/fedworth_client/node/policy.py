"""The owner's rules for its node, as a file that a person edits."""

import difflib
import json
import math
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from fedworth.api.pools import MONTH
from fedworth.errors import InputError
from fedworth.files import decode, write_file
from fedworth.models import served_models
from fedworth.parameters import choice, flag, number, whole
from fedworth.proofs.participation import MAX_ASK

POLICY = "policy.toml"
ANY, DEFAULT = "any", "default"
_LATER = {
    "denied_buyers",
    "ask",
    "list_rows",
    "data_month",
    "most_hours",
    "release_epsilon",
    "release_delta",
}
"""Rules that a file of an earlier release lacks. Without them, it allows no more than it did."""
_MONEY = ("least_budget", "ask")

_TEMPLATE = """\
# What this node agrees to. It reads this file again for each job, and refuses every job while the
# file has a mistake. After a change, try it: fedworth node check

# "any", or a list of ids like ["buyer_0a1b"]. A buyer can tell you its id, and `fedworth node jobs`
# shows the name and id of each one that asked.
buyers = {buyers}

# Ids of buyers whom the node refuses, whatever `buyers` says.
denied_buyers = {denied_buyers}

# The least that you take for being in a delivered model, like 100.00, or "default" for the pool's.
# If your share of a job is less, you are left out of its model, and not paid. An ask never raises
# your share, so state the true one.
ask = {ask}

# What the pool's listing may count in: your number of rows, rounded down to two digits, and the
# month of your data, like "2026-03". Buyers see only sums and ranges over the pool's nodes.
list_rows = {list_rows}
data_month = {data_month}

# Only "private_ridge" has a privacy guarantee. To send nothing else, leave only that one.
# Under "trees" the node sends sums over as few as one row, from which a coordinator can rebuild
# your rows, each number to within its bin. An order of "auto" uses only models that you list here.
models = {models}

# Of a whole job, like 250.00. The node does no work for a smaller one. Your own pay is `ask`.
least_budget = {least_budget}

# "automatic", or "manual": each job then waits for `fedworth node approve`.
approval = {approval}

# The node sends no sum over fewer rows. In a class-wise job, each of your classes needs so many.
# This gives no protection under "trees", whose deep nodes hold few rows.
fewest_rows_per_player = {fewest_rows_per_player}

# A text level that fewer rows hold is zeroed. 2 hides a level of one row; rules for health data
# often ask for 5 or more. So is such a word, or pair of words, in free text.
fewest_rows_per_level = {fewest_rows_per_level}

# The most requests that the node answers in one job. Trees take one for each level of each tree.
most_rounds = {most_rounds}

# The most computing that one job may take, or "any". The node refuses a job that is estimated at
# more, and leaves one, unpaid, that turns out to take more.
most_hours = {most_hours}

# Whether a job may value each row by itself. That shows your rows to the coordinator, and
# sets `fewest_rows_per_player` aside for that job.
row_level = {row_level}

# The most that all releases of "private_ridge" may ever cost together.
epsilon_limit = {epsilon_limit}
delta_limit = {delta_limit}

# What one release costs, whatever an order names. It serves every order until your rows change.
# A larger epsilon gives less noise and less privacy.
release_epsilon = {release_epsilon}
release_delta = {release_delta}
"""


@dataclass(frozen=True)
class Policy:
    buyers: tuple[str, ...] | None = None
    """None allows any."""
    models: tuple[str, ...] = field(default_factory=served_models)
    least_budget: Decimal = Decimal(0)
    approval: str = "automatic"
    fewest_rows_per_player: int = 5
    fewest_rows_per_level: int = 2
    most_rounds: int = 50_000
    row_level: bool = False
    epsilon_limit: float = 3.0
    delta_limit: float = 1e-5
    denied_buyers: tuple[str, ...] = ()
    ask: Decimal | None = None
    """None leaves it to the pool."""
    list_rows: bool = False
    data_month: str = ""
    most_hours: float | None = 4.0
    """None allows any."""
    release_epsilon: float = 1.0
    release_delta: float = 1e-6

    def ask_in(self, decimals: int) -> int | None:
        """In minor units, rounded up. No pot is larger than the most that this gives."""
        if self.ask is None:
            return None
        return min(math.ceil(self.ask.scaleb(decimals)), MAX_ASK)

    def to_json(self) -> dict[str, object]:
        buyers = ANY if self.buyers is None else self.buyers
        ask = DEFAULT if self.ask is None else str(self.ask)
        shown = {"buyers": buyers, "least_budget": str(self.least_budget), "ask": ask}
        return asdict(self) | shown | {"most_hours": self.most_hours or ANY}


def write_policy(folder: Path, policy: Policy) -> None:
    shown = {key: json.dumps(value) for key, value in policy.to_json().items()}
    amounts = {key: amount for key in _MONEY if (amount := getattr(policy, key)) is not None}
    write_file(folder / POLICY, _TEMPLATE.format_map(shown | amounts).encode())


def read_policy(folder: Path) -> Policy:
    """Raises `InputError`, which names the file and the rule at fault."""
    path = folder / POLICY
    try:
        text, _ = decode(path.read_bytes(), str(path))
    except FileNotFoundError:
        raise InputError(
            f"{path} is missing. Restore it, or write the default: fedworth node policy --reset"
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        return _parse(tomllib.loads(text, parse_float=Decimal))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{path}: {error}. Write a rule as name = value with plain spaces, text in "straight '
            'quotes", a list in [brackets], a number like 1250.50, and a switch as true or false.'
        ) from None


def _parse(given: Mapping[str, object]) -> Policy:
    for key in given:
        if key not in _RULES:
            near = difflib.get_close_matches(key.lower(), _RULES, 1)
            remedy = f"Did you mean `{near[0]}`?" if near else f"There are: {', '.join(_RULES)}."
            raise InputError(f"`{key}` is not a rule. {remedy}")
    # No defaults here, or a file that was cut short would allow more than its owner wrote.
    for key, default in Policy().to_json().items():
        if key not in given and key not in _LATER:
            shown = default if key == "least_budget" else json.dumps(default)
            raise InputError(f"`{key}` is missing. Add a line like: {key} = {shown}")
    rules = {key: _RULES[key](key, _plain(key, value)) for key, value in given.items()}
    return Policy(**{"most_hours": None} | rules)  # type: ignore[arg-type]


def _plain(key: str, value: object) -> object:
    """Only money stays exact."""
    return float(value) if isinstance(value, Decimal) and key not in _MONEY else value


def _buyers(key: str, value: object) -> tuple[str, ...] | None:
    if value == ANY:
        return None
    if not isinstance(value, list):
        raise InputError(f'`{key}` is "{ANY}", or a list of ids like ["buyer_0a1b"].')
    return _ids(key, value)


def _ids(key: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, list):
        raise InputError(f'`{key}` is a list of ids like ["buyer_0a1b"], or [] for none.')
    for buyer in value:
        if not isinstance(buyer, str) or not re.fullmatch(r"buyer_[0-9a-f]+", buyer):
            raise InputError(
                f"`{key}` holds {buyer!r}, which is not an id like buyer_0a1b. Only the id is in "
                "the signed terms: ask the buyer for it, or look in `fedworth node jobs`."
            )
    return tuple(value)


def _models(key: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, list):
        raise InputError(f'`{key}` is a list, like ["logistic", "ridge"].')
    return tuple(choice(f"model in `{key}`:", name, served_models()) for name in value)


def _amount(key: str, value: object) -> Decimal:
    if type(value) is int or isinstance(value, Decimal):
        amount = Decimal(value)
        if amount.is_finite() and 0 <= amount < 2**53:
            return amount
    other = f', or "{DEFAULT}"' * (key == "ask")
    raise InputError(f"`{key}` must be an amount of 0 or more, like 250.00, without quotes{other}.")


def _month(key: str, value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch(f"({MONTH})?", value)):
        raise InputError(f'`{key}` is a month in quotes, like "2026-03", or "" for none.')
    if value > (latest := f"{datetime.now(UTC):%Y-%m}"):
        raise InputError(f'`{key}` is in the future. Give "{latest}" or an earlier month.')
    return value


_RULES: dict[str, Callable[[str, object], object]] = {
    "buyers": _buyers,
    "denied_buyers": _ids,
    "ask": lambda key, value: None if value == DEFAULT else _amount(key, value),
    "list_rows": lambda key, value: flag(f"`{key}`", value),
    "data_month": _month,
    "models": _models,
    "least_budget": _amount,
    "approval": lambda key, value: choice(f"`{key}`:", value, ("automatic", "manual")),
    "fewest_rows_per_player": whole,
    "fewest_rows_per_level": whole,
    "most_rounds": whole,
    "most_hours": lambda key, value: None if value == ANY else number(key, value),
    "row_level": flag,
    "epsilon_limit": lambda key, value: number(key, value, zero=True),
    "delta_limit": lambda key, value: number(key, value, zero=True, below=1),
    "release_epsilon": lambda key, value: number(key, value, below=1e9),
    "release_delta": lambda key, value: number(key, value, below=0.01),
}
