"""A valuation's quote, progress and result."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter

from fedworth.errors import InputError
from fedworth.model_scores import ModelScores

_SCORES: TypeAdapter[ModelScores | None] = TypeAdapter(ModelScores | None)


@dataclass(frozen=True)
class Quote:
    """If every contributor takes part: at most so many `trainings`, in about so many `rounds`.

    `settings` are the order's, with their defaults. `fee` and `pot` are the operator's and the
    contributors' parts of the budget, and are null without one.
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
    """What `rounds` assumes of the model."""
    payout_rule: str = "proportional"


@dataclass(frozen=True)
class Refusal:
    """A contributor who never took part or, if `dropped`, who agreed and was then left out."""

    contributor: str
    name: str
    reason: str
    dropped: bool


@dataclass(frozen=True)
class Valuation:
    """Progress and precision, but no value. `reason` says why a valuation was refunded."""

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
    """Of the validation set, in the answer to an order only. The result repeats them."""


@dataclass(frozen=True)
class Share:
    """`value` is the measured one, and the pot is split by `weight`.

    `stderr` is from the sampling of coalitions, so 0 where all were trained, and
    `validation_stderr` from the validation set. Each is null where it is unknown.
    """

    contributor: str
    name: str
    rows: int
    value: float
    stderr: float | None
    payout: int
    validation_stderr: float | None = None
    weight: float | None = None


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
