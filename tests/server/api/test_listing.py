"""A pool's listing, and changes to its rules, through the SDK."""

import itertools
import json

import httpx
import pytest

from fedworth_client import ApiError, Client, join
from tests.support.market import SCHEMA, node_key, play
from tests.support.market_server import enrol, serving, stock

_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("listing")) as served:
        served.buyer_key = stock(served)
        yield served


@pytest.fixture
def pool(served):
    return served.operator.create_pool(f"pool-{next(_NUMBERS)}", SCHEMA, default_ask=10_000).name


def declare(served, node, **declared):
    key = {"Authorization": f"Bearer {node.key}"}
    address = f"{served.address}/v1/node/listing"
    return httpx.put(address, json=declared, headers=key, trust_env=False, timeout=60)


def test_a_listing_sums_what_the_nodes_that_stay_declare(served, pool):
    def listed():
        found = served.operator.pool(pool)
        return found.list_price, found.rows, found.rows_from, found.data_months

    assert listed() == (None, None, 0, None)
    first, second, ben = (enrol(served, name, pool) for name in ("Ada", "Ada", "Ben"))
    assert listed() == (20_000, None, 0, None)
    declare(served, first, ask=12_345, rows=1_299, data_month="2024-01")
    declare(served, ben, ask=0, rows=57, data_month="2026-03")
    # Ada asks once, the highest of her nodes' asks, and one of them keeps its rows back.
    assert listed() == (13_000, 1_200, 1, ("2024-01", "2026-03"))
    served.operator.remove_node(first.node)
    assert listed() == (10_000, 50, 1, ("2026-03", "2026-03"))
    for wrong in ({"rows": -1}, {"ask": 1.5}, {"data_month": "2026-13"}, {"data_month": "2999-01"}):
        assert declare(served, second, **wrong).status_code == 422, wrong


def test_an_edit_keeps_what_it_leaves_out_and_a_refused_one_keeps_all(served, pool):
    operator, size = served.operator, served.operator.checkpoint().size
    operator.edit_pool(pool, description=" Visits\r\n", column_notes={"x": {"unit": "kg"}})
    edited = operator.edit_pool(pool, column_notes={"x": {"note": "Weight"}, "y": {"note": ""}})
    assert (edited.description, edited.default_ask) == ("Visits", 10_000)
    assert edited.column_notes == {"x": {"unit": "kg", "note": "Weight"}}
    refused = {
        "no column 'z'": {"column_notes": {"z": {"unit": "kg"}}},
        "at most 4,000": {"description": "a" * 4_001},
        "control characters": {"description": "\x1b[2J"},
        "schema": {"schema": SCHEMA},
        "least budget": {"least_budget": 0},
    }
    for cause, change in refused.items():
        with pytest.raises(ApiError, match=cause):
            operator.edit_pool(pool, fee_basis_points=1, **change)
    assert (operator.pool(pool), operator.checkpoint().size) == (edited, size)


def test_new_rules_are_logged_and_a_placed_order_keeps_its_own(served):
    operator, code = served.operator, served.operator.invite("pool", "Late").code
    with Client(served.address, served.buyer_key) as buyer:
        placed = buyer.submit("pool", served.validation, budget=1_000)
        operator.edit_pool("pool", fee_basis_points=5_000, default_ask=90_000, closed=True)
        logged = json.loads(list(operator.entries())[-1])["event"]
        assert (logged["kind"], logged["default_ask"], logged["closed"]) == ("pool", 90_000, True)
        play(served.market, served.keys, [1, 1, 2])
        assert [each.payout for each in buyer.result(placed.id).values] == [250, 250, 500]
        for closed in (
            lambda: buyer.submit("pool", served.validation, budget=1_000),
            lambda: buyer.quote("pool", budget=1_000),
            lambda: operator.invite("pool", "Dee"),
            lambda: join(code, node_key()[1]),
        ):
            with pytest.raises(ApiError, match="was closed"):
                closed()
    assert operator.audit().settled == 1


def test_a_contributor_sees_only_the_pools_that_it_has_joined_or_is_invited_to(served, pool):
    invitation = served.operator.invite(pool, "Eve")
    with Client(served.address, served.operator.issue_key("Eve").key) as eve:
        assert [each.name for each in eve.pools()] == [pool]
        for hidden in (eve.pool, eve.template):
            with pytest.raises(ApiError, match="no pool"):
                hidden("pool")
        served.operator.cancel_invitation(invitation.id)
        assert eve.pools() == []


def test_a_template_that_is_filled_in_has_the_pools_headings(served, tmp_path):
    names = ["größe, cm", 'a "b"', "-log p", "=sum"]
    columns = [{"name": name, "kind": "number"} for name in names]
    served.operator.create_pool("odd", SCHEMA | {"columns": columns})
    for name in ("Ada", "Ben"):
        enrol(served, name, "odd")
    template = served.operator.template("odd")
    served.operator.create_pool("formula", SCHEMA | {"label": "=1+1"})
    assert served.operator.template("formula").decode("utf-8-sig") == "x,'=1+1\r\n"
    (file := tmp_path / "filled.csv").write_bytes(template + b"1,2,3,4,a\r\n2,3,4,5,b\r\n")
    with Client(served.address, served.buyer_key) as buyer:
        buyer.cancel(buyer.submit("odd", file, budget=100).id)


@pytest.mark.parametrize(("default_ask", "warns"), [(None, True), (0, False), (500, False)])
def test_a_pool_that_is_created_without_a_word_on_asks_gets_a_warning(
    served, caplog, default_ask, warns
):
    created = served.operator.create_pool(f"ask-{default_ask}", SCHEMA, default_ask=default_ask)
    assert (bool(created.warnings), "no default ask" in caplog.text) == (warns, warns)
    assert created == served.operator.pool(created.id)
