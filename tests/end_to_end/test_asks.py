"""Asks, guarantees and what a refunded buyer learns, with nodes that are real processes."""

import json
import re
from contextlib import ExitStack
from dataclasses import asdict
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import fedworth
from fedworth_client import ApiError, Client
from fedworth_client.node.policy import POLICY, Policy, write_policy
from fedworth_marketplace.valuations.reasons import Reason
from fedworth_server.config.limits import Limits
from tests.support.browsing import Visitor
from tests.support.live import FUNDS, eventually, live_marketplace
from tests.support.pages import Markup
from tests.support.processes import run, started

RNG = np.random.default_rng(0)
SETTINGS = {"method": "shapley", "model": "ridge", "metric": "r2"}


def rows(count):
    x = RNG.normal(size=(count, 3))
    y = 84 + x @ [20, -10, 5] + RNG.normal(0, 5, count)
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(y=y).round(3)


FRAMES, VALIDATION = {"Ada": rows(60), "Ben": rows(40), "Cyd": rows(50)}, rows(200)


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    """Ada's node is a process of the real command. The others are threads, which start sooner."""
    folder = tmp_path_factory.mktemp("market")
    with (
        live_marketplace(folder, limits=Limits(max_refunds_per_day=3)) as live,
        ExitStack() as stack,
    ):
        rules = {"default_ask": 10_000, "fee_basis_points": 0, "default_model": "auto"}
        live.pool("pool", VALIDATION, "y", regression=True, **rules)
        live.nodes = {name: live.join("pool", name, frame) for name, frame in FRAMES.items()}
        stack.enter_context(started("node", "run", "--home", live.nodes["Ada"].path))
        live.run(live.nodes["Ben"]), live.run(live.nodes["Cyd"])
        eventually(lambda: live.operator.pool("pool").online == 3)
        yield live
        live.audit()


@pytest.fixture
def live(market, request):
    """With a new buyer, and default policies."""
    for node in market.nodes.values():
        write_policy(node.path, Policy())
    market.buyer_name = request.node.name[-40:]
    key = market.operator.create_buyer(market.buyer_name).key
    market.operator.deposit(market.buyer_name, FUNDS)
    with Client(market.server.address, key) as market.buyer:
        yield market


def submit(live, validation=VALIDATION, budget=100_000, settings=SETTINGS, **conditions):
    return live.buyer.submit("pool", validation, budget=budget, settings=settings, **conditions)


def order(live, *arguments, **options):
    return live.buyer.wait(submit(live, *arguments, **options).id, timeout=120)


def assert_refunded(live, ended, reason):
    assert (ended.reason, ended.refund, ended.precision) == (reason, ended.budget, None)
    assert live.buyer.account().balance == FUNDS
    for collect in (live.buyer.result, live.buyer.model):
        with pytest.raises(ApiError, match=re.escape(f"has no result. {reason}")):
            collect(ended.id)


def told(live, name, *command):
    return " ".join(run("node", *command, "--home", live.nodes[name].path).stdout.split())


def test_one_cent_gets_no_model(live):
    assert_refunded(live, ended := order(live, budget=1), Reason.ASKS)
    ada = Visitor(live.server.address, live.operator.issue_key("Ada").key)
    assert "95% interval: 0." in ada.get(f"/earnings/{ended.id}").text


def test_one_under_its_ask_is_neither_trained_on_nor_paid_and_is_told_why(live):
    whole = live.shares(order(live))
    write_policy(live.nodes["Ada"].path, Policy(ask=Decimal("900.00")))
    ended = order(live)
    shares = live.shares(ended)
    ben = 100_000 * whole["Ben"].value / (whole["Ben"].value + whole["Cyd"].value)
    assert [shares[name].payout for name in FRAMES] == [0, round(ben), 100_000 - round(ben)]
    none, *ranges = live.buyer.result(ended.id).summary["payout_intervals"]
    middles = [sum(each) / 2 for each in ranges]
    assert (none, middles) == ([0, 0], pytest.approx([ben, 100_000 - ben], abs=2))

    report = Markup(live.buyer.report(ended.id).decode())
    told_shares = {row[0]: row[-2].split()[0] for row in report.tables["Values"][1:-1]}
    assert told_shares == {name: f"{shares[name].payout / 100_000:.1%}" for name in FRAMES}
    assert "Players with a share 2 of 3" in report.text
    others = report.tables["What other semivalues would have paid"]
    assert {cell for row in others if row[0] == "Ada" for cell in row[1:]} == {"0.00 0.00 to 0.00"}

    # Ridge on the rows of Ben and Cyd, by the normal equations. N counts all who took part.
    mean, scale = VALIDATION.mean(), VALIDATION.std(ddof=0)
    kept = (pd.concat([FRAMES["Ben"], FRAMES["Cyd"]]) - mean) / scale
    x, held = (each.assign(y=1).to_numpy() for each in (kept, (VALIDATION - mean) / scale))
    weights = np.linalg.solve(x.T @ x + 0.1 * 150 * np.eye(4), x.T @ kept.y)
    predicted = fedworth.load_model(live.buyer.model(ended.id)).predict(VALIDATION)
    assert predicted == pytest.approx(held @ weights * scale.y + mean.y, abs=1e-3)

    why = f"would have been {whole['Ada'].payout / 100:.2f} USD of 1,000.00 USD, which is under"
    assert f"{why} your ask of 900.00" in told(live, "Ada", "receipts")
    job = told(live, "Ada", "jobs", ended.id)
    assert (why in job, live.buyer_name in job) == (True, True)


def test_a_running_node_keeps_the_listing_in_step_with_its_policy(live):
    policy = Policy(ask=Decimal(500), list_rows=True, data_month="2024-05")
    write_policy(live.nodes["Ada"].path, policy)
    eventually(lambda: live.buyer.pool("pool").list_price == 70_000)
    pool = live.buyer.pool("pool")
    assert (pool.rows, pool.rows_from, list(pool.data_months)) == (60, 1, ["2024-05"] * 2)


def test_a_missed_guarantee_refunds_everything_and_reveals_no_score(live):
    """Whatever the model scores, its buyer is shown the same."""
    shuffled = VALIDATION.assign(y=VALIDATION.y + RNG.normal(0, 20, 200))
    seen = []
    for validation in (VALIDATION, shuffled):
        ended = order(live, validation, min_score=0.999)
        assert_refunded(live, ended, Reason.GUARANTEE)
        own = ("id", "seed", "rounds", "validation_sha256", "validation_kept_until")
        seen.append({k: v for k, v in asdict(ended).items() if k not in own and k[-3:] != "_at"})
    assert seen[0] == seen[1]
    assert order(live, min_score=0.8, min_gain=0.5).state == "settled"


def test_a_node_can_deny_a_buyer_and_an_order_can_require_it(live):
    write_policy(live.nodes["Ada"].path, Policy(denied_buyers=(live.buyer.account().id,)))
    ended = order(live, require=["Ada"])
    assert_refunded(live, ended, Reason.REQUIRED_ABSENT)
    assert [each.name for each in ended.refusals] == ["Ada"]
    assert set(live.shares(order(live, require=["Ben"]))) == {"Ben", "Cyd"}


def test_a_policy_of_the_first_release_takes_the_pools_ask(live):
    path = live.nodes["Ada"].path / POLICY
    later = r"(?m)^(ask|denied_buyers|list_rows|data_month) = .*$"
    path.write_text(re.sub(later, "", path.read_text()))
    ended = order(live)
    assert live.shares(ended)["Ada"].payout > 10_000
    assert json.loads(told(live, "Ada", "jobs", ended.id, "--json"))["ask"] == 10_000


def test_a_buyer_has_only_so_many_refunds_a_day(live):
    for _ in range(3):
        assert order(live, budget=1).refund == 1
    with pytest.raises(ApiError, match="3 valuations refunded in 24 hours"):
        submit(live)


@pytest.mark.parametrize("spread", [2**-7, 2**-30])
def test_labels_that_hardly_differ_give_no_free_number(live, spread):
    probe = VALIDATION.assign(y=84 + spread * RNG.choice([-1, 1], 200))
    settings = {"model": "ridge", "method": "shapley"}
    assert_refunded(live, order(live, probe, settings=settings), Reason.NO_VALUE)


def test_labels_too_close_to_score_on_are_refused_up_front(live):
    with pytest.raises(ApiError, match="labels differ by only 2e-25"):
        submit(live, VALIDATION.assign(y=1e-25 * RNG.choice([-1, 1], 200)))
    assert live.buyer.valuations() == []


def test_values_past_the_logs_range_are_paid_on_in_a_larger_unit(live):
    probe = VALIDATION.assign(y=84 + 2**-7 * RNG.choice([-1, 1], 200))
    # Ada's labels offset the others', so her value is positive, and huge.
    path = live.nodes["Ada"].data
    FRAMES["Ada"].assign(y=168 - FRAMES["Ada"].y).to_csv(path, index=False)
    try:
        settings = {"model": "ridge", "method": "loo"}
        ended = order(live, probe, settings=settings)
    finally:
        FRAMES["Ada"].to_csv(path, index=False)
    assert live.shares(ended)["Ada"].payout == 100_000
    assert "in units of 1e+" in " ".join(live.buyer.result(ended.id).summary["warnings"])
