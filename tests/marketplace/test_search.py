"""Periods and filters, against a plain reading of every entry."""

import json
from datetime import date, timedelta
from itertools import pairwise, product

import pytest

from fedworth.errors import InputError
from fedworth_marketplace.ledger import log, search
from fedworth_marketplace.money import statements
from tests.support import money
from tests.support.banks import logged_at
from tests.support.market import Stall


def test_filters_find_what_reading_every_entry_finds(tmp_path, database):
    stall = Stall(tmp_path, database=database, fee_basis_points=100, licence='"kind":"paid"')
    ada, valuations = stall.contributors[0], []
    for _ in range(2):
        valuations.append(stall.order())
        stall.play([1, 2, 3])
    money.register(stall, ada)
    payment = money.close(stall)[ada].id
    money.reverse(stall, money.mark(stall, payment, "paid").entry)
    money.withdraw(stall, "fees", 1)
    parties = {"": None, "Ada": {ada, payment}, stall.buyer.id: {stall.buyer.id}}
    parties["fees"] = {"fees", "settled"}
    with stall.market.read() as session:
        every = range(log.latest_checkpoint(session).size)
        events = [json.loads(text)["event"] for _, text in log.contents(session, every)]
        kinds, short = ("", "paid", "payout", "reversal"), valuations[1].split("_")[1][:8]
        for party, kind, (typed, valuation) in product(
            parties, kinds, [("", None), (short, valuations[1]), (valuations[0],) * 2]
        ):
            wanted = search.Filter(search.Period(), party, kind, typed)
            assert search.find(session, wanted, every, 99) == [
                index
                for index, event in enumerate(events)
                if kind in ("", event["kind"])
                and valuation in (None, event.get("valuation"))
                and (not party or parties[party] & set(map(str, event.values())))
            ], wanted
        for wrong in ({"party": "Nobody"}, {"kind": "payouts"}, {"valuation": "%"}):
            with pytest.raises(InputError):
                search.find(session, search.Filter(search.Period(), **wrong), every, 9)


def test_periods_count_each_movement_once_even_if_the_clock_was_set_back(tmp_path):
    with logged_at("2020-01-01T00:00:00"):
        stall = Stall(tmp_path, names=())
    for power, day in enumerate((2, 5, 3, 3, 8, 4, 9)):
        with logged_at(f"2020-01-0{day}T12:00:00"):
            stall.deposit(2**power)
    days = [date(2019, 12, 31) + timedelta(days=n) for n in range(12)]
    with stall.market.read() as session:
        each = [statements.bounds(session, stall.buyer.id, search.Period(d, d)) for d in days]
        moved = [statements.lines(session, stall.buyer.id, it.entries, None) for it in each]
    assert (each[0].opening, each[-1].closing) == (0, 100_127)
    assert all(one.closing == later.opening for one, later in pairwise(each))
    for bounds, lines in zip(each, moved, strict=True):
        assert bounds.opening + sum(line.amount for line in lines) == bounds.closing
