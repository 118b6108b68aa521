"""A job's terms, as far as a node reads them."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field, StrictInt, TypeAdapter, ValidationError

from fedworth.errors import InputError

_Count = Annotated[StrictInt, Field(ge=0, lt=2**53)]


@dataclass(frozen=True)
class Terms:
    """`budget` is in minor units."""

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

    @property
    def ordered(self) -> dict[str, Any]:
        """The real order. `settings` alone are what a node of the first release takes it for."""
        return self.settings | self.overrides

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
        return _LOGGED.validate_python(entry)
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"Their `{where}` is missing or malformed.") from None
