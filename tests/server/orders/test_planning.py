import pytest

from fedworth.engine import Settings
from fedworth.errors import InputError
from fedworth.tables import Schema
from fedworth_server.orders.planning import check_size
from tests.support.market import SCHEMA


@pytest.mark.parametrize(
    ("settings", "fits", "fails"),
    [
        ({"method": {"name": "delta", "band": [3, 9]}}, 9, 4),
        ({"method": "shapley", "max_trainings": 8}, 3, 30),
        ({"method": "classwise", "max_trainings": 16}, 2, 30),
    ],
)
def test_an_order_must_suit_the_pools_size(settings, fits, fails):
    chosen, schema = Settings.from_json(settings), Schema.from_json(SCHEMA)
    check_size(chosen, schema, fits)
    with pytest.raises(InputError, match=f"The pool has {fails} contributors"):
        check_size(chosen, schema, fails)
