import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedworth.errors import InputError
from fedworth_marketplace.money.currency import Currency


@pytest.mark.parametrize(
    ("text", "cents"),
    [("1000.00", 100_000), ("1,000", 100_000), ("0.1", 10), (" 19.99 ", 1999), ("2.500", 250)],
)
def test_amounts_are_read_exactly(text, cents):
    assert Currency().parse(text) == cents


@pytest.mark.parametrize("text", ["-1", "0.001", "NaN", "1e3", "1,50", "0,500", "", "9" * 5000])
def test_what_is_not_a_whole_number_of_cents_is_refused(text):
    with pytest.raises(InputError):
        Currency().parse(text)


def test_a_currency_has_its_own_decimals():
    assert Currency("JPY", 0).format(1500) == "1,500 JPY"
    assert Currency("KWD", 3).format(-1500) == "-1.500 KWD"
    with pytest.raises(InputError, match="1 JPY"):
        Currency("JPY", 0).parse("1.5")


def test_an_amount_that_reads_two_ways_is_refused():
    for currency, text in ((Currency("KWD", 3), "1,500"), (Currency("JPY", 0), "1.000")):
        with pytest.raises(InputError, match="reads two ways"):
            currency.parse(text)


@given(st.integers(0, 2**53), st.integers(0, 8))
def test_a_printed_amount_reads_back(amount, decimals):
    currency = Currency("XTS", decimals)
    assert currency.parse(currency.number(amount)) == amount
    assert currency.parse(f"{currency.major(amount):f}") == amount
