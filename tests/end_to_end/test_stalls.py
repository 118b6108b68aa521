"""What one buyer or one contributor could do to all the others: a node process among threads."""

import gc
import json
import weakref
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes

import fedworth
from fedworth_client.node import consent
from fedworth_client.node.journal import Journal
from fedworth_client.node.policy import Policy, write_policy
from fedworth_client.node.releases import Releases
from fedworth_server.jobs import coordinator, runner
from tests.support.live import Live, eventually, live_marketplace
from tests.support.processes import line_with, run, started

FRAME = load_diabetes(as_frame=True, scaled=False).frame[["bmi", "bp", "s5", "target"]]
PARTS, VALIDATION = dict(zip("abc", (FRAME[at:330:3] for at in range(3)), strict=True)), FRAME[330:]
TREES = {"name": "trees", "trees": 5, "depth": 2}


@dataclass
class Stage:
    live: Live
    nodes: dict

    def hold(self, name, label=None):
        """With a label in the file's row 9."""
        frame = PARTS[name].copy()
        if label is not None:
            frame.iloc[7, -1] = label
        frame.to_csv(self.nodes[name].data, index=False)
        return frame

    def order(self, model, budget=100_000):
        return self.live.order("diabetes", VALIDATION, budget, seed=3, model=model)

    def values(self, ended):
        return {name: share.value for name, share in self.live.shares(ended).items()}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """`a` is a process. One job works at a time, and no other may be claimed meanwhile."""
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setattr(coordinator, "MAX_WAITING", 0)
        live = stack.enter_context(live_marketplace(tmp_path_factory.mktemp("market"), max_jobs=1))
        rules = {"buyers_choose_seed": True, "challenges": 2, "default_ask": 1}
        live.pool("diabetes", FRAME, "target", regression=True, **rules)
        nodes = {name: live.join("diabetes", name, part) for name, part in PARTS.items()}
        process = stack.enter_context(started("node", "run", "--home", nodes["a"].path))
        live.run(nodes["b"]), live.run(nodes["c"])
        line_with(process.stderr, "Connected")
        yield Stage(live, nodes)


@pytest.fixture
def stage(running):
    yield running
    for name, node in running.nodes.items():
        running.hold(name)
        write_policy(node.path, Policy())


def local(model, **parts):
    frame = pd.concat(part.assign(owner=name) for name, part in parts.items())
    return fedworth.value(
        frame,
        label="target",
        owner="owner",
        regression=True,
        validation=VALIDATION,
        model=model,
        seed=3,
    ).values


def test_no_order_decides_what_a_node_spends_of_its_privacy_budget(stage):
    def order(budget, **given):
        ended = stage.order({"name": "private_ridge"} | given, budget)
        # Noise can leave nobody with a positive value.
        assert not ended.refusals
        assert ended.state == "settled" or "positive value" in ended.reason, ended.reason
        return ended

    # So little noise that the last order is settled whatever is drawn.
    costs = {"a": 400, "b": 500, "c": 1000}
    for name, cost in costs.items():
        write_policy(stage.nodes[name].path, Policy(epsilon_limit=1e4, release_epsilon=cost))
    order(1, epsilon=0.001, delta=1e-5)
    order(100_000)
    warnings = stage.live.buyer.result(order(100_000, epsilon=1e3).id).summary["warnings"]
    assert any("2 of 3 allow less than the order's ε" in each for each in warnings)
    spent = [Releases(node.path, 3, 1e-5).spent() for node in stage.nodes.values()]
    assert spent == [(cost, 1e-6) for cost in costs.values()]


def test_a_node_points_at_a_wild_label_and_its_jobs_clip_it(stage):
    stage.hold("a", 999_999_999)
    checked = json.loads(run("node", "check", "--home", stage.nodes["a"].path, "--json").stdout)
    assert "column 'target' has 1 wild cell: 999999999 in row 9." in checked["notes"][0]
    clipped = PARTS["a"].copy()
    clipped.iloc[7, -1] = np.delete(clipped.target.to_numpy(), 7).max()
    for model in ("ridge", "mlp", TREES):
        ended = stage.order(model)
        expected = local(model, **PARTS | {"a": clipped})
        assert list(stage.values(ended).values()) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("model", "label"), [("auto", 99_999), ("mlp", 999_999_999)])
def test_a_node_that_clips_nothing_is_dropped_and_named(stage, monkeypatch, model, label):
    monkeypatch.setattr(consent, "clip_wild_cells", lambda rows, features: rows)
    stage.hold("b", label)
    ended = stage.order(model)
    (refusal,) = ended.refusals
    assert (refusal.name, "fedworth node check" in refusal.reason) == ("b", True)
    assert max(stage.values(ended).values()) < 1
    assert sum(share.payout for share in stage.live.shares(ended).values()) == 100_000
    assert stage.live.audit().open == 0


def test_jobs_that_wait_for_an_owner_hold_no_slot_and_none_of_their_rows(stage, monkeypatch):
    def waiting():
        with Journal(home) as journal:
            return [job.valuation for job in journal.jobs() if job.waiting and not job.decision]

    def decide(job, *, approved):
        with Journal(home) as journal:
            journal.decide(job, approved=approved)
        return stage.values(buyer.wait(job, timeout=120))

    def spied(*arguments):
        prepared = prepare(*arguments)
        loaded.append(weakref.ref(prepared.validation))
        return prepared

    home, buyer, loaded, prepare = stage.nodes["a"].path, stage.live.buyer, [], runner.prepare
    monkeypatch.setattr(runner, "prepare", spied)
    write_policy(home, Policy(approval="manual"))
    order = {"budget": 1000, "settings": {"model": "ridge"}, "seed": 3}
    jobs = [buyer.submit("diabetes", VALIDATION, **order).id for _ in range(3)]
    eventually(lambda: len(waiting()) == 3)
    eventually(lambda: gc.collect() >= 0 and [each() for each in loaded] == [None] * 3)

    values = decide(jobs[2], approved=True)
    assert list(values.values()) == pytest.approx(local("ridge", **PARTS), abs=1e-9)
    assert set(decide(jobs[1], approved=False)) == {"b", "c"}
    assert buyer.valuation(jobs[0]).state == "running"
    assert buyer.cancel(jobs[0]).refund == 1000
