import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from fedworth.errors import InputError
from fedworth_marketplace.errors import ConflictError, InsufficientFundsError, NotFoundError
from fedworth_marketplace.parties import buyers
from fedworth_marketplace.valuations import jobs, leases, orders
from tests.support import money
from tests.support.market import VALIDATION
from tests.support.money import assert_the_books_agree


def test_an_impossible_amount_is_refused(stall):
    for amount in (0, -1, 1.5, float("nan"), True, 2**53, 2**53 - 1):
        for request in (stall.deposit, stall.order, partial(money.withdraw, stall, "fees")):
            with pytest.raises(InputError):
                request(amount)
    assert stall.balance() == 100_000


def test_a_repeated_request_moves_money_once(stall):
    assert stall.deposit(500, key="wire-1") == stall.deposit(500, key="wire-1")
    # The key is bound to its caller, so the buyer may use the same one.
    assert stall.order(300, key="wire-1") == stall.order(300, key="wire-1")
    with pytest.raises(ConflictError, match=r"different request, which made entry \d+\."):
        stall.deposit(501, key="wire-1")
    with pytest.raises(ConflictError, match=f"which made {stall.order(300, key='wire-1')}"):
        stall.order(301, key="wire-1")
    with pytest.raises(ConflictError, match="different request"):
        money.withdraw(stall, stall.buyer.id, 500, key="wire-1")
    assert stall.balance() == 100_200


@pytest.mark.parametrize(
    ("order", "error", "why"),
    [
        ({"budget": 100_001}, InsufficientFundsError, "needs 1,000.01 USD.*holds 1,000.00 USD"),
        ({"budget": 99}, InputError, "budgets from 1.00 USD"),
        ({"pool": "other"}, NotFoundError, "no pool 'other'"),
        ({"method": "classwise"}, InputError, "Choose from: shapley, delta"),
        ({"seed": 1}, InputError, "choose the seed"),
    ],
)
def test_a_refused_order_leaves_no_trace(stall, order, error, why):
    size = stall.log_size()
    with pytest.raises(error, match=why):
        stall.order(key="k", **order)
    assert (stall.balance(), stall.log_size(), jobs.claim(stall.market)) == (100_000, size, None)
    assert stall.order(key="k")


def test_concurrent_and_repeated_orders_never_overdraw_or_fork(stall, tmp_path):
    def order(number):
        try:
            return stall.order(15_000, key=f"order-{number // 2}")
        except InsufficientFundsError:
            return None

    with ThreadPoolExecutor(10) as threads:
        placed = set(threads.map(order, range(20))) - {None}
        claimed = [job.id for job in threads.map(jobs.claim, [stall.market] * 10) if job]
        assert (len(placed), stall.balance()) == (6, 10_000)
        assert sorted(claimed) == sorted(placed)
        refunds = list(
            threads.map(
                lambda job: jobs.fail(stall.market, job, "Gone.", lease=leases.FIRST), claimed * 2
            )
        )
    assert (sum(refunds), stall.balance()) == (6, 100_000)
    assert_the_books_agree(stall, tmp_path)


def test_twenty_buyers_who_repeat_themselves_never_overdraw_or_fork(stall, tmp_path):
    with stall.market.write() as books:
        crowd = [buyers.create(books, f"Buyer {number}")[0].id for number in range(20)]
    start = stall.log_size()
    order = orders.Order("pool", 600, {"method": {"name": "delta"}}, "v.csv", VALIDATION)

    def deposit(buyer):
        return money.operate(stall, buyers.deposit, buyer, 1000, key=buyer)

    def spend(buyer, way):
        """Each buyer can afford only one of its three ways to spend 6.00."""
        try:
            if way == "withdraw":
                return money.withdraw(stall, buyer, 600, key=f"out-{buyer}")
            with stall.market.write() as books:
                return orders.place(books, buyer, order, idempotency_key=way).id
        except InsufficientFundsError:
            return None

    requests = [(buyer, way) for buyer in crowd for way in ("first", "second", "withdraw") * 2]
    random.Random(0).shuffle(requests)
    with ThreadPoolExecutor(20) as threads:
        assert len(set(threads.map(deposit, sorted(crowd * 2)))) == 20
        answers = list(threads.map(lambda request: spend(*request), requests))
    won = Counter(
        (*request, answer) for request, answer in zip(requests, answers, strict=True) if answer
    )
    assert sorted(buyer for buyer, _, _ in won) == sorted(crowd)
    assert set(won.values()) == {2}
    assert ({stall.balance(buyer) for buyer in crowd}, stall.log_size()) == ({400}, start + 40)
    assert_the_books_agree(stall, tmp_path)
