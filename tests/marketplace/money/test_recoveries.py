"""Payouts that a restore lost are paid from their receipts, and only once."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from fedworth import proofs
from fedworth_marketplace import audit
from fedworth_marketplace.errors import ConflictError, InsufficientFundsError
from fedworth_marketplace.ledger import receipts, search
from fedworth_marketplace.money import recoveries
from fedworth_marketplace.money.recoveries import Instructions
from fedworth_marketplace.parties import contributors
from tests.support import money
from tests.support.logs import Export, rotate
from tests.support.market import Stall, node_key


def copy(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def join(stall, name):
    key, pem = node_key()
    stall.keys[pem] = key
    with stall.market.write() as books:
        _, secret = contributors.invite(books, stall.pool, name, timedelta(days=1))
        return contributors.join(books, secret, pem).contributor_id


def restored(folder, *, order_is_lost=False):
    """The backup has one settled job. The next paid 48.75, 29.25 and 19.50, and is lost."""
    stall = Stall(folder, ("Ada", "Ben"), fee_basis_points=250)
    stall.order(4000)
    stall.play([1, 1])
    if not order_is_lost:
        stall.contributors.append(join(stall, "Cyd"))
        stall.order()
    copy(folder / "market.db", folder / "backup.db")
    if order_is_lost:
        stall.contributors.append(join(stall, "Cyd"))
        stall.order()
    stall.play([5, 3, 2])
    with stall.market.read() as session:
        pages = [receipts.page(session, each, 0, 10) for each in stall.contributors]
    stall.receipts = [
        proofs.verify_receipt(text, stall.verifier_key) for page in pages for text in page.values()
    ]
    copy(folder / "backup.db", folder / "market.db")
    return stall


def pay(stall, *told):
    return recoveries.pay(stall.market, stall.receipts * 2, Instructions(*told))


def held(stall):
    return [stall.balance(each) for each in (*stall.contributors, "fees", stall.buyer.id)]


def audited(stall, folder):
    audit.verify_live(stall.market.engine, stall.verifier_key)
    money.assert_the_books_agree(stall, folder)
    return Export(stall, folder / "export")


def test_the_buyer_of_a_job_that_is_open_again_pays_its_receipts_once(tmp_path):
    stall = restored(tmp_path)
    assert ["not accepted" in each.obstacle for each in pay(stall)] == [True] * 3
    rotate(stall.market)
    for owed in ([4875, 2925, 1950], [0, 0, 0]):
        assert [each.owed for each in pay(stall)] == owed
        assert held(stall) == [6825, 4875, 1950, 100, 86_250]
    with stall.market.read() as session:
        assert [search.earned(session, each) for each in stall.contributors] == [6825, 4875, 1950]
    assert "result was lost" in stall.valuation(stall.receipts[-1].valuation).reason

    export = audited(stall, tmp_path)
    honest, at = list(export.events), export.index("recovery")
    earlier = next(each for each in stall.receipts if each.amount == 1950)
    for events, why in (
        ([*honest, honest[at]], r"leaves 0\.00 USD owed"),
        ([*honest[:at], honest[at] | {"amount": 4876}], r"leaves 48\.75 USD owed"),
        ([*honest[:at], honest[at] | {"contributor": stall.contributors[1]}], "receipt is for"),
        ([*honest[: at - 1], honest[at]], "may yet pay by itself"),
        ([*honest[:at], honest[at] | {"receipt": earlier.text}], "another valuation"),
        (
            [*honest[:at], honest[at] | {"receipt": honest[at]["receipt"].replace("4875", "4876")}],
            "does not put",
        ),
    ):
        export.events = events
        export.forge()
        assert export.first_wrong(why) == len(events) - 1


def test_a_job_that_ran_again_leaves_only_the_shortfall_to_pay(tmp_path):
    stall = restored(tmp_path)
    rotate(stall.market)
    stall.play([49.5, 30.5, 20])
    assert [(each.owed, bool(each.obstacle)) for each in pay(stall)] == [
        (49, True),
        (0, False),
        (0, False),
    ]
    pay(stall, "fees")
    assert held(stall) == [6825, 4924, 1950, 301, 86_000]
    audited(stall, tmp_path)


def test_a_lost_order_and_a_lost_contributor_need_the_operators_word(tmp_path):
    stall = restored(tmp_path, order_is_lost=True)
    rotate(stall.market)
    ada, _, former = stall.contributors
    assert [each.obstacle[:18] for each in pay(stall)] == ["The order was lost"] * 2 + [
        "Its joining was lo"
    ]
    with pytest.raises(InsufficientFundsError, match="Nothing was paid"):
        pay(stall, "fees")
    with pytest.raises(ConflictError, match="only it can be paid"):
        pay(stall, "Acme", {ada: "Ben"})
    stall.contributors[2] = join(stall, "Cyd")
    for payee in ("Cyd", "Ben"):
        pay(stall, "Acme", {former: payee})
        assert held(stall) == [6825, 4875, 1950, 100, 86_250]
    audited(stall, tmp_path)
