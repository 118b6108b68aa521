import pytest

from fedworth.errors import InputError
from fedworth_cli.arguments.options import parse_options


def test_a_value_is_json_if_it_can_be_and_text_otherwise():
    pairs = ["l2=0.1", "band=[2, 4]", "normalise=false", "name=mid", "a=b=c", "n=NaN"]
    assert list(parse_options(pairs).values()) == [0.1, [2, 4], False, "mid", "b=c", "NaN"]


@pytest.mark.parametrize("pairs", [["l2"], ["=1"], ["a=1", "a=2"]])
def test_a_malformed_or_repeated_option_is_refused(pairs):
    with pytest.raises(InputError):
        parse_options(pairs)
