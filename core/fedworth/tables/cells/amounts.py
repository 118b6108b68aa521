"""Numbers with a sign of percent or of a currency: 5%, $2.39, 2,39 €, ($12.00)."""

import re
from decimal import Decimal
from typing import NamedTuple

_CURRENCY = "[$€£¥₹₩₽₺₪]"
_DIGITS = r"[0-9.,]+(?:[ '][0-9.,]+)*"
_SIGNED = rf"(?:[-+−]?{_CURRENCY} ?|{_CURRENCY} ?[-+−]){_DIGITS}"
_AFTER = rf"[-+−]?{_DIGITS} ?(?:%|{_CURRENCY})"
AMOUNT = re.compile(
    rf"{_SIGNED}|{_AFTER}|\((?:{_CURRENCY} ?{_DIGITS}|{_DIGITS} ?(?:%|{_CURRENCY}))\)"
)
DECORATION = rf" ?(?:%|{_CURRENCY}) ?|[()]"
"""What an amount has besides its numeral."""


class Amount(NamedTuple):
    numeral: str
    unit: str
    owed: bool
    """In brackets, as accounts write what is negative."""

    def value(self, reading: str) -> float:
        """From a reading of the numeral. 5% is 0.05, as a spreadsheet stores it."""
        number = float(Decimal(reading).scaleb(-2 if self.unit == "%" else 0))
        return -number if self.owed else number


def amount_in(text: str) -> Amount:
    """Any other text is a numeral with no unit."""
    if not AMOUNT.fullmatch(text):
        return Amount(text, "", owed=False)
    (unit,) = re.findall(f"%|{_CURRENCY}", text)
    return Amount(re.sub(DECORATION, "", text), unit, text.startswith("("))
