"""A job's terms, as far as a node reads them."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field, StrictInt, TypeAdapter, ValidationError

from fedworth.errors import InputError
from fedworth.proofs.conditions import Conditions

_Count = Annotated[StrictInt, Field(ge=0, lt=2**53)]


@dataclass(frozen=True)
class Terms:
    """Amounts are in minor units. Without an `ask_rule`, the server honours no ask."""

    valuation: Annotated[str, Field(pattern=r"^valuation_[0-9a-f]{1,64}$")]
    buyer: Annotated[str, Field(pattern=r"^buyer_[0-9a-f]{1,64}$")]
    pool: str
    budget: _Count
    currency: Annotated[str, Field(pattern=r"^[A-Z]{3}$")]
    decimals: Annotated[StrictInt, Field(ge=0, le=8)]
    approval_seconds: Annotated[StrictInt, Field(ge=0, lt=2**32)]
    settings: dict[str, Any]
    licence: str | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    ask_rule: str | None = None
    default_ask: _Count = 0
    conditions: Conditions | None = None
    row_values: bool = False
    challenges: _Count = 0

    @property
    def ordered(self) -> dict[str, Any]:
        """The real order. `settings` alone are what a node of the first release takes it for."""
        return self.settings | self.overrides

    @property
    def metric(self) -> str:
        return str(self.ordered.get("metric", "log_loss"))

    @property
    def amount(self) -> Decimal:
        return Decimal(self.budget).scaleb(-self.decimals)


@dataclass(frozen=True)
class Logged:
    """The terms in their place in the log."""

    index: _Count
    event: Terms


_LOGGED = TypeAdapter(Logged)


def read_terms(entry: object) -> Logged:
    """From a decoded entry of the log. Raises `InputError`."""
    try:
        return _LOGGED.validate_python(entry, extra="ignore")
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"Their `{where}` is missing or malformed.") from None
