"""Valuations through the API, over TLS and Flower, with every node in a thread."""

import random
import threading
import time

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

import fedworth
from tests.support.live import live_marketplace

FRAME = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
TRAIN, VALIDATION = FRAME[:450], FRAME[450:]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with live_marketplace(tmp_path_factory.mktemp("valuations")) as live:
        yield live


@pytest.fixture
def live(server):
    """The one server, with a new pool and nodes that stop when the test ends."""
    rules = {"buyers_choose_seed": True, "fee_basis_points": 250}
    server.cancer = server.pool(f"cancer-{server.files}", VALIDATION, "target", **rules).id
    server.stop = threading.Event()
    yield server
    server.stop.set()


def start(live, count, **changes):
    """Contributors c0, c1, … deal the rows among them. `changes` alter one's answers."""
    return [
        live.run(node, changes.get(f"c{number}", lambda task, reply: reply))
        for number in range(count)
        for node in [live.join(live.cancer, f"c{number}", TRAIN[number::count])]
    ]


def locally(count, **arguments):
    frame = TRAIN.assign(owner=np.resize([f"c{number}" for number in range(count)], len(TRAIN)))
    arguments = {"model": "logistic"} | arguments
    return fedworth.value(frame, label="target", owner="owner", validation=VALIDATION, **arguments)


def test_thirty_contributors_are_sampled_and_the_order_of_replies_changes_no_cent(live):
    order = []

    def late(name):
        def change(task, reply):
            time.sleep(random.uniform(0, 0.01))
            order.append(name)
            return reply

        return change

    start(live, 30, **{f"c{number}": late(number) for number in range(30)})
    runs = []
    for _ in range(2):
        order.clear()
        ended = live.order(live.cancer, VALIDATION, seed=7, max_trainings=300, precision=0)
        runs.append((live.shares(ended), order.copy()))
    (first, first_order), (second, second_order) = runs
    assert first_order != second_order
    assert first == second

    result = live.buyer.result(ended.id)
    assert (result.summary["exact"], result.summary["trainings"]) == (False, 300)
    assert sum(share.payout for share in first.values()) + result.fee == 100_000
    for share, (low, high) in zip(result.values, result.summary["payout_intervals"], strict=True):
        assert low <= share.payout <= high > low
    local = locally(30, seed=7, max_trainings=300, precision=0)
    assert [first[name].value for name in local.players] == pytest.approx(local.values, abs=2e-5)
    live.audit()


def test_every_method_gives_the_values_of_local_files_and_passes_the_audit(live):
    start(live, 7)
    methods = [
        "classwise",
        {"name": "classwise", "truncation": 0.01},
        {"name": "delta", "band": "low"},
        {"name": "delta", "estimator": "pairs"},
        {"name": "shapley", "guarantee": {"a": 0.1, "b": 0.1}},
        {"name": "beta", "alpha": 4},
        "banzhaf",
        "loo",
    ]
    for method in methods:
        settings = {
            "method": method,
            # Ridge takes one round in all. The others have their batches trained on the nodes.
            "model": "logistic" if method == "classwise" or "guarantee" in method else "ridge",
            "max_trainings": 130 if "guarantee" in method else 60,
            "precision": 0,
        }
        shares = live.shares(live.order(live.cancer, VALIDATION, seed=1, **settings))
        local = locally(7, seed=1, **settings)
        assert [shares[name].value for name in local.players] == pytest.approx(
            local.values, abs=2e-5
        )
    live.audit()


def test_the_buyer_gets_a_model_that_predicts_on_raw_rows(live):
    start(live, 3)
    model = fedworth.load_model(live.buyer.model(live.order(live.cancer, VALIDATION).id))
    predicted = model.predict(VALIDATION.drop(columns="target"))
    assert (predicted == locally(3).model.predict(VALIDATION)).all()
    assert (predicted.astype(int) == VALIDATION["target"]).mean() > 0.9


def test_a_contributors_nodes_are_one_player(live):
    live.run(live.join(live.cancer, "c0", TRAIN[0::4]))
    live.run(live.join(live.cancer, "c1", TRAIN[1::2]))
    live.run(live.join(live.cancer, "c0", TRAIN[2::4]))
    for method in ("shapley", "classwise"):
        shares = live.shares(live.order(live.cancer, VALIDATION, method=method))
        assert [share.rows for share in shares.values()] == [225, 225]
        expected = locally(2, method=method).values
        assert [share.value for share in shares.values()] == pytest.approx(expected, abs=2e-5)


def test_the_job_goes_on_without_those_who_are_offline_or_cannot_read_their_file(live):
    nodes = start(live, 3)
    live.join(live.cancer, "asleep", TRAIN[:20])
    TRAIN[:5].assign(target="patient-4711").to_csv(nodes[2].data, index=False)
    ended = live.order(live.cancer, VALIDATION)
    assert set(live.shares(ended)) == {"c0", "c1"}
    assert {refusal.name: refusal.reason for refusal in ended.refusals} == {
        "asleep": "The node is offline.",
        "c2": "The node cannot read its file. The cause is in its own log.",
    }


def test_too_few_contributors_online_cost_nothing(live):
    start(live, 1)
    live.join(live.cancer, "asleep", TRAIN[:20])
    funds = live.buyer.account().balance
    ended = live.order(live.cancer, VALIDATION)
    assert "Too few contributors took part" in ended.reason
    assert live.buyer.account().balance == funds
