"""A marketplace's one currency, and amounts as people write them."""

import re
from dataclasses import dataclass
from decimal import Decimal

from fedworth.errors import InputError

MAX_DECIMALS = 8

# Commas only in groups of three after a nonzero digit: "1,50" or "0,500" may mean a fraction.
_AMOUNT = re.compile(r"([0-9]+|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.([0-9]+))?")
_MAX_TEXT_LENGTH = 40


@dataclass(frozen=True)
class Currency:
    code: str = "USD"
    decimals: int = 2

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Z]{3}", self.code):
            raise InputError(f"A currency is three capital letters, like USD, not {self.code!r}.")
        if not 0 <= self.decimals <= MAX_DECIMALS:
            raise InputError(f"A currency has 0 to {MAX_DECIMALS} decimals, not {self.decimals}.")

    def parse(self, text: str) -> int:
        """Minor units from text such as `1000.00`. Never rounds."""
        text = text.strip()
        if len(text) > _MAX_TEXT_LENGTH:
            raise InputError(
                f"An amount has at most {_MAX_TEXT_LENGTH} characters, not {len(text):,}."
            )
        parts = _AMOUNT.fullmatch(text)
        if parts is None:
            example = self.number(1000 * 10**self.decimals).replace(",", "")
            raise InputError(f"{text!r} is not an amount. Write one like {example}, with no sign.")
        # Half the world reads 1,500 dinars as one and a half, and 1.000 yen as a thousand.
        doubtful = "," if self.decimals >= 3 else "." if self.decimals == 0 else None
        if doubtful and re.fullmatch(rf"[1-9][0-9]{{0,2}}[{doubtful}][0-9]{{3}}", text):
            raise InputError(
                f"{text} {self.code} reads two ways. Write it without the `{doubtful}`."
            )
        fraction = (parts[2] or "").rstrip("0")
        if len(fraction) > self.decimals:
            raise InputError(f"{text} is finer than the smallest unit, {self.format(1)}.")
        return int(parts[1].replace(",", "") + fraction.ljust(self.decimals, "0"))

    def major(self, amount: int) -> Decimal:
        """Minor units as an exact number with the currency's decimals."""
        return Decimal(f"{amount}e-{self.decimals}")

    def number(self, amount: int) -> str:
        """Minor units as `1,000.00`."""
        return f"{self.major(amount):,f}"

    def format(self, amount: int) -> str:
        """Minor units as `1,000.00 USD`."""
        return f"{self.number(amount)} {self.code}"
