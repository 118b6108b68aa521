"""An order's terms keep to what the log has said of their pool's rules."""

from dataclasses import replace

import pytest

from fedworth_marketplace import audit
from fedworth_marketplace.errors import DamagedError
from fedworth_marketplace.parties import pools
from tests.support.logs import Export
from tests.support.market import Stall


def change(stall, **rules):
    with stall.market.write() as books:
        pool = pools.get(books.session, "pool")
        pools.change(books, pool, replace(pools.rules_of(pool), **rules), closed=False)


def edit(stall, **columns):
    """Behind the log's back."""
    with stall.market.write() as books:
        pool = pools.get(books.session, "pool")
        for column, content in columns.items():
            setattr(pool, column, content)


@pytest.fixture(params=["an earlier order", "a change"])
def logged(request, tmp_path):
    """A pool whose default ask of 30.00 the log knows, in one way or the other."""
    stall = Stall(tmp_path, default_ask=3000 if request.param == "an earlier order" else None)
    stall.order()
    change(stall, default_ask=3000)
    yield stall
    stall.market.engine.dispose()


def test_no_order_is_signed_on_rules_that_were_edited_in_the_table(logged):
    for column, forged, honest in (
        ("default_ask", None, 3000),
        ("fee_basis_points", 9000, 0),
        ("payout_rule", "steady", "proportional"),
        ("challenges", 0, 12),
    ):
        edit(logged, **{column: forged})
        with pytest.raises(DamagedError, match=f"logged rules: {column}"):
            logged.order()
        edit(logged, **{column: honest})
    change(logged, default_ask=None, fee_basis_points=9000)
    logged.order()
    assert logged.balance() == 80_000
    assert audit.verify_live(logged.market.engine, logged.verifier_key).open == 2


@pytest.mark.parametrize("left_out", ["default_ask", "ask_rule"])
def test_the_audit_catches_terms_that_lack_the_pools_ask(logged, tmp_path, left_out):
    logged.order()
    audit.export(logged.market.engine, tmp_path / "export")
    export = Export(logged, tmp_path / "export")
    del export.events[-1][left_out]
    export.forge()
    assert export.first_wrong(f"logged rules: {left_out}") == export.index("terms", 1)
