"""What people type into forms, as the services take it."""

import json
import re
from decimal import Decimal

from fedworth.errors import InputError


def whole(text: str, what: str) -> int:
    if not re.fullmatch(r"[0-9]{1,16}|[1-9][0-9]{0,2}(,[0-9]{3}){1,4}", text.strip()):
        raise InputError(f"{what} is a whole number, such as 10.")
    return int(text.replace(",", ""))


def number(text: str, what: str) -> float:
    if not re.fullmatch(r"-?([0-9]{1,15}(\.[0-9]{0,15})?|\.[0-9]{1,15})", text.strip()):
        raise InputError(f"{what} is a number with a decimal point, such as 0.85.")
    return float(text)


def percentage(text: str, what: str) -> Decimal:
    """With two decimals at most, so that it is a whole number of basis points."""
    number = text.strip().removesuffix("%").strip()
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,2})?", number) or Decimal(number) > 100:
        raise InputError(f"{what} is a percentage from 0 to 100, such as 2.5 or 0.25.")
    return Decimal(number)


def json_object(text: str, what: str) -> dict[str, object]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} must be JSON. {error}.") from None
    if not isinstance(document, dict):
        raise InputError(f"{what} must be a JSON object, in braces.")
    return document
