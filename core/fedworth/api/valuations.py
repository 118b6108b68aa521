"""A valuation's quote, progress and result."""

import math
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter

from fedworth.errors import InputError
from fedworth.model_scores import ModelScores

_SCORES: TypeAdapter[ModelScores | None] = TypeAdapter(ModelScores | None)


UNCONFIRMED = "If all that is as you mean it, order again with `accept_doubts` (--accept-doubts)."
"""How a refusal ends that only wants the buyer's confirmation."""


@dataclass(frozen=True)
class QuotedFile:
    """A buyer's file as the server read it. `notes` say what the reader guessed or left out.

    `classes` counts the rows of each. `ranges` has the least and the most of each column of
    numbers or dates.
    """

    name: str
    rows: int
    classes: dict[str, int]
    ranges: dict[str, tuple[float | str, ...]] = field(repr=False)
    notes: list[str]

    @staticmethod
    def span(ends: tuple[float | str, ...]) -> str:
        """One of `ranges`, for people to read."""
        return " to ".join(end if isinstance(end, str) else f"{end:,.7g}" for end in ends)


@dataclass(frozen=True)
class Quote:
    """If every contributor takes part: at most so many `trainings`, in about so many `rounds`.

    `settings` are the order's, with their defaults. `fee` and `pot` are the operator's and the
    contributors' parts of the budget, and are null without one. `validation`, `base` and `start`
    are null unless the file was sent. `doubts` are what an order needs confirmed.
    """

    pool: str
    contributors: int
    online: int
    settings: dict[str, Any] = field(repr=False)
    exact: bool
    trainings: int
    rounds: int
    least_budget: int
    fee_basis_points: int
    budget: int | None
    fee: int | None
    pot: int | None
    warnings: list[str]
    notes: list[str] = field(default_factory=list)
    """What the quote assumes, or could not check."""
    payout_rule: str = "proportional"
    licence: str | None = None
    list_price: int | None = None
    """The budget that covers all contributors' asks, if any has one."""
    contributor_names: list[str] = field(default_factory=list, repr=False)
    """Those whom an order can `require`."""
    guarantee: str | None = None
    """`min_score` and `min_gain` in words."""
    require: list[str] = field(default_factory=list)
    validation: QuotedFile | None = None
    base: QuotedFile | None = None
    start: str | None = None
    """The name of the file of weights."""
    doubts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Refusal:
    """A contributor who never took part or, if `dropped`, who agreed and was then left out."""

    contributor: str
    name: str
    reason: str
    dropped: bool


@dataclass(frozen=True)
class Valuation:
    """Progress, but no value, and no `precision` until it is settled.

    `planned_rounds` and `seconds_left` are estimates while it runs, and null where there is none.
    After a refund, `reason` says why, and `cause` is `conditions`, `asks`, `no-positive-value`,
    `too-few-contributors`, `failed` or `cancelled`.
    """

    id: str
    buyer: str
    pool: str
    state: str
    """`queued`, `running`, `settled` or `refunded`."""
    budget: int
    licence: str | None
    settings: dict[str, Any]
    seed: int | None
    trainings: int
    planned_trainings: int | None
    precision: float | None
    refusals: list[Refusal]
    refund: int
    reason: str | None
    created_at: datetime
    ended_at: datetime | None
    validation_sha256: str
    validation_kept_until: datetime | None
    base_sha256: str | None = None
    warnings: list[str] = field(default_factory=list, compare=False)
    """Of its files and its budget, in the answer to an order only."""
    validation_name: str | None = None
    """Deleted with the file."""
    min_score: float | None = None
    min_gain: float | None = None
    guarantee: str | None = None
    """Those two in words."""
    require: list[str] = field(default_factory=list)
    """Contributors' names."""
    rounds: int = 0
    planned_rounds: int | None = None
    seconds_left: int | None = field(default=None, compare=False)
    cause: str | None = None

    @property
    def time_left(self) -> str | None:
        """`seconds_left` in words, rounded up."""
        if self.seconds_left is None:
            return None
        if self.seconds_left <= 90:
            return f"{5 * math.ceil(self.seconds_left / 5)} seconds"
        minutes = math.ceil(self.seconds_left / 60)
        return f"{minutes} minutes" if minutes <= 120 else f"{math.ceil(minutes / 60):,} hours"


@dataclass(frozen=True)
class Share:
    """`value` is the measured one, and the pot is split by `weight`.

    `stderr` is from the sampling of coalitions, so 0 where all were trained, and
    `validation_stderr` from the validation set. Each is null where it is unknown.
    `entry` is the payout's index in the log.
    """

    contributor: str
    name: str
    rows: int
    value: float
    stderr: float | None
    payout: int
    validation_stderr: float | None = None
    weight: float | None = None
    entry: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Result:
    """Payouts and fee sum to the budget. Lists in `summary` follow the order of `values`."""

    valuation: str
    method: str
    budget: int
    fee: int
    licence: str | None
    values: list[Share]
    summary: dict[str, Any]
    payout_rule: str = "proportional"

    @property
    def scores(self) -> ModelScores | None:
        """The delivered model's, beside its baseline's. None if an earlier release settled it."""
        return _SCORES.validate_python(self.summary.get("scores"))

    @property
    def chosen_model(self) -> dict[str, Any] | None:
        """The name and parameters of the model played with. None if `scores` is."""
        return self.summary.get("model")

    def to_frame(self) -> Any:
        """A pandas DataFrame of `values` and their 95% intervals. Money stays in minor units.

        Raises:
            InputError: pandas is not installed.
        """
        try:
            import pandas
        except ImportError as error:
            raise InputError("A DataFrame needs pandas. Install it, or read `values`.") from error
        frame = pandas.DataFrame(map(asdict, self.values))
        for column, key in (("value", "intervals"), ("payout", "payout_intervals")):
            if intervals := self.summary.get(key):
                frame[[f"{column}_low", f"{column}_high"]] = intervals
        return frame
