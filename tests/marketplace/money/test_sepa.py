"""IBANs as people type them, and the bank's file against ISO 20022's own schema."""

from datetime import date

import pytest

from fedworth.errors import InputError
from fedworth_marketplace.db.records import Payment
from fedworth_marketplace.errors import ConflictError
from fedworth_marketplace.money import ibans, sepa
from fedworth_marketplace.money.currency import Currency
from tests.support.banks import BRAZILIAN, DUTCH, FRENCH, GERMAN, read_sepa

EUROS, PAYER = Currency("EUR"), sepa.Payer("Märkte & Co", GERMAN, "cobadeffxxx")
DAY = date(2999, 2, 1)


@pytest.mark.parametrize(
    "typed",
    [
        "DE89370400440532013000",
        "de89 3704 0044 0532 0130 00",
        "IBAN: DE89-3704-0044-0532-0130-00",
        "IBAN DE89\N{NO-BREAK SPACE}3704 0044 0532 0130 00, BIC: COBADEFFXXX",
    ],
)
def test_an_iban_is_read_however_it_is_spaced(typed):
    assert ibans.read(typed) == "DE89370400440532013000"


@pytest.mark.parametrize(
    "typed",
    [
        "IBAN XX00 0000 0000",
        "IBAN 1",
        "US12 3456 7890 1234 5678",
        "Sort code 20-00-00, account 55779911",
        "ada@example.org",
        "DE12",
        f"{DUTCH} ABN",
        f"{GERMAN} at the Commerzbank",
    ],
)
def test_other_text_is_allowed_and_unchecked(typed):
    assert ibans.read(typed) is None


def test_any_wrong_swapped_lost_or_doubled_digit_is_refused():
    right = GERMAN.replace(" ", "")
    slips = set()
    for at in range(2, len(right)):
        before, after = right[:at], right[at + 1 :]
        slips |= {before + digit + after for digit in ("", right[at] * 2, *"0123456789")}
        slips.add(before + after[:1] + right[at] + after[1:])
    for slip in slips - {right}:
        with pytest.raises(InputError, match="Copy it again"):
            ibans.read(slip)
        assert ibans.checked(slip) is None


def payments(*rows):
    return [
        Payment(id=f"payment_{number:020x}", payee=payee, destination=destination, amount=amount)
        for number, (payee, destination, amount) in enumerate(rows)
    ]


def test_the_file_is_valid_and_pays_each_checked_iban_to_the_cent():
    pending = payments(
        ("Hôpital <Saint-Louis> & Cie", FRENCH, 44_753),
        ("Νοσοκομείο " + "x" * 80, DUTCH.lower(), 1),
        ("At the limit", GERMAN, 99_999_999_999),
        ("Over it", GERMAN, 100_000_000_000),
        ("Outside the area", BRAZILIAN, 5),
        ("Unchecked", "cheque by post", 6),
        ("Mistyped under the first release", GERMAN[:-1] + "1", 7),
        ("\N{HOSPITAL}", GERMAN, 8),
    )
    file = read_sepa(sepa.write(pending, EUROS, PAYER, DAY))
    assert file.transfers == [
        ("Hopital Saint-Louis + Cie", FRENCH.replace(" ", ""), "447.53"),
        ("Nosokomeio " + "x" * 59, DUTCH.replace(" ", ""), "0.01"),
        ("At the limit", GERMAN.replace(" ", ""), "999999999.99"),
    ]
    assert file.references == [each.id.replace("_", "-") for each in pending[:3]]
    assert file.totals == [("3", "1000000447.53")] * 2
    assert file.payer == ("Markte + Co", GERMAN.replace(" ", ""), "COBADEFFXXX", "2999-02-01")


def test_the_same_payments_have_the_same_message_id_so_that_a_bank_can_refuse_a_repeat():
    pending = payments(("Ada", DUTCH, 1), ("Ben", FRENCH, 2))
    first, again, fewer = (
        read_sepa(sepa.write(some, EUROS, PAYER, DAY)).id
        for some in (pending, pending, pending[1:])
    )
    assert first == again != fewer


@pytest.mark.parametrize(("decimals", "paid"), [(0, ["1200.00", "1201.00"]), (4, ["0.12"])])
def test_euros_with_other_decimals_are_never_rounded(decimals, paid):
    pending = payments(("Ada", DUTCH, 1200), ("Ben", DUTCH, 1201))
    file = read_sepa(sepa.write(pending, Currency("EUR", decimals), PAYER, DAY))
    assert [amount for *_, amount in file.transfers] == paid


@pytest.mark.parametrize(
    ("payer", "day", "cause"),
    [
        (("", GERMAN, "COBADEFF"), DAY, "payer's name"),
        (("<>", GERMAN, "COBADEFF"), DAY, "letters or digits"),
        (("Market", BRAZILIAN, "COBADEFF"), DAY, "SEPA area"),
        (("Market", GERMAN[:-1], "COBADEFF"), DAY, "has 22 characters, and this one has 21"),
        (("Market", GERMAN, "COBA"), DAY, "not a BIC"),
        (("Market", GERMAN, "COBADEFF"), date(2020, 1, 1), "in the past"),
    ],
)
def test_a_wrong_payer_or_day_is_refused(payer, day, cause):
    with pytest.raises(InputError, match=cause):
        sepa.write(payments(("Ada", DUTCH, 1)), EUROS, sepa.Payer(*payer), day)


def test_there_is_no_file_in_dollars_or_without_a_payment():
    with pytest.raises(ConflictError, match="counts in USD"):
        sepa.write(payments(("Ada", DUTCH, 1)), Currency(), PAYER, None)
    with pytest.raises(ConflictError, match="No pending payment"):
        sepa.write(payments(("Ada", "cash", 1)), EUROS, PAYER, None)
