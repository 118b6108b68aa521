"""IBANs and BICs as people write them."""

import re
from contextlib import suppress

from schwifty import BIC, IBAN
from schwifty.exceptions import SchwiftyException

from fedworth.errors import InputError

_WRITTEN = re.compile(
    r"(?:IBAN\W*)?([A-Z]{2}\s*[0-9]{2}[0-9A-Z\s.-]+?)(?:\W+(?:BIC|SWIFT)\W+[0-9A-Z]{8,11})?"
)
_GROUP = 4
"""A mistyped IBAN may lack or repeat a whole group of characters."""


def read(text: str) -> IBAN | None:
    """None for text that is not given as an IBAN. Raises InputError for an IBAN that is wrong.

    An IBAN starts with the code of a country that has them, and has about that country's length.
    """
    written = _WRITTEN.fullmatch(text.strip().upper())
    if written is None:
        return None
    given = IBAN(re.sub(r"[.-]", "", written[1]), allow_invalid=True)
    try:
        length = given.spec.iban_length
    except SchwiftyException:
        return None
    if given.is_valid:
        return given
    is_remarked = given[length:].isalpha() and IBAN(given[:length], allow_invalid=True).is_valid
    if is_remarked or abs(len(given) - length) > _GROUP:
        return None
    if len(given) != length:
        raise InputError(
            f"An IBAN of {given.country_code} has {length} characters, and this one has "
            f"{len(given)}. Copy it again."
        )
    raise InputError("That IBAN is mistyped: it fails its check. Copy it again.")


def checked(destination: str) -> IBAN | None:
    """None unless it is a valid IBAN. The first release stored destinations without a check."""
    with suppress(InputError):
        return read(destination)
    return None


def read_bic(text: str) -> BIC:
    try:
        return BIC(text)
    except SchwiftyException:
        raise InputError(
            "That is not a BIC. One has 8 or 11 characters, like COBADEFFXXX."
        ) from None
