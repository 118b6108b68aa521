"""A batch as a SEPA credit transfer file: ISO 20022's pain.001.001.09."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from sepaxml import SepaTransfer
from text_unidecode import unidecode

from fedworth.errors import InputError
from fedworth_marketplace.db.records import Payment, now
from fedworth_marketplace.errors import ConflictError
from fedworth_marketplace.money import ibans
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties.principals import MAX_NAME_LENGTH, clean_line

CURRENCY = "EUR"
_SCHEMA = "pain.001.001.09"
_MAX_CENTS = 99_999_999_999
_MAX_NAME = 70


@dataclass(frozen=True)
class Payer:
    """The operator's own bank account, as it was typed."""

    name: str
    iban: str
    bic: str


def takes(payment: Payment, currency: Currency) -> bool:
    """Whether it is whole cents, within SEPA's limit, to a valid IBAN in SEPA's area."""
    if currency.code != CURRENCY:
        return False
    iban, cents = ibans.checked(payment.destination), currency.major(payment.amount) * 100
    fits = cents % 1 == 0 and cents <= _MAX_CENTS
    return bool(iban and iban.in_sepa_zone and fits and _latin(payment.payee))


def write(pending: Sequence[Payment], currency: Currency, payer: Payer, day: date | None) -> bytes:
    """Those of `payments.to_pay` that it `takes`, to be paid on `day` or else today."""
    if currency.code != CURRENCY:
        raise ConflictError(
            f"SEPA pays euros, and this marketplace counts in {currency.code}. Use the CSV file."
        )
    debtor, day = _debtor(payer), day or now().date()
    # West of Greenwich it may still be yesterday.
    if day < now().date() - timedelta(days=1):
        raise InputError(f"{day} is in the past. Give the day on which the bank should pay.")
    taken = [each for each in pending if takes(each, currency)]
    if not taken:
        raise ConflictError(
            "No pending payment of this batch goes to a checked IBAN in the SEPA area. Confirm "
            "any that are held, and use the CSV file for others."
        )
    file = SepaTransfer(debtor | {"currency": CURRENCY, "batch": True}, _SCHEMA)
    for payment in taken:
        reference = payment.id.replace("_", "-")
        file.add_payment(
            {
                "name": _latin(payment.payee),
                "IBAN": str(ibans.checked(payment.destination)),
                "amount": int(currency.major(payment.amount) * 100),
                "description": f"fedworth {reference}",
                "endtoend_id": reference,
                "execution_date": day,
            }
        )
    # Banks know a file that is handed in twice by its id, which the library would draw anew.
    same = " ".join([debtor["IBAN"], str(day), *sorted(each.id for each in taken)])
    message_id = hashlib.sha256(same.encode()).hexdigest()[:32]
    content: bytes = file.export(validate=False, pretty_print=True)
    return content.replace(file.msg_id.encode(), message_id.encode(), 1)


def _debtor(payer: Payer) -> dict[str, str]:
    name = _latin(clean_line(payer.name, "The payer's name", MAX_NAME_LENGTH))
    if not name:
        raise InputError("The payer's name needs letters or digits.")
    iban = ibans.read(payer.iban)
    if iban is None or not iban.in_sepa_zone:
        raise InputError("The payer's account must be an IBAN in the SEPA area.")
    return {"name": name, "IBAN": str(iban), "BIC": str(ibans.read_bic(payer.bic))}


def _latin(name: str) -> str:
    """In the characters that every SEPA bank takes. Empty if no letter or digit is left."""
    allowed = re.sub(r"[^A-Za-z0-9?:().,'+-]+", " ", unidecode(name).replace("&", "+"))
    return allowed.strip()[:_MAX_NAME].strip() if re.search(r"\w", allowed) else ""
