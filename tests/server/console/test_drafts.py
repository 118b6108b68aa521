import pytest

from fedworth_marketplace.valuations.orders import Order
from fedworth_server.console.drafts import Draft


@pytest.mark.parametrize("start", [None, b"", b"weights"])
def test_a_draft_places_the_order_that_it_was_given_once(start):
    order, placed = Order("pool", 100, {}, "mine.csv", b"x,y\n1,a\n", start=start, base=b"x"), []
    draft = Draft("buyer", order, quote=None)
    assert (draft.order.validation, bool(draft.order.start)) == (b"", False)
    ids = [draft.confirm(lambda whole: placed.append(whole) or "valuation") for _ in range(2)]
    assert (ids, placed) == (["valuation"] * 2, [order])
