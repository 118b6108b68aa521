"""Nodes and servers that fail in the middle of a job, over the real transport."""

import itertools
import json
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.datasets import load_breast_cancer

import fedworth
from fedworth.federation import participant
from fedworth.proofs import sign_participation
from fedworth_client.node.consent import accept
from fedworth_client.node.folder import open_node
from fedworth_marketplace.ledger import log
from fedworth_marketplace.ledger.search import Period, span
from fedworth_marketplace.valuations import jobs
from fedworth_server.app import serving
from fedworth_server.jobs import runner, scheduler
from tests.support.live import FUNDS, eventually, live_marketplace

FRAME = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
TRAIN, VALIDATION = FRAME[:400], FRAME[400:]
NAMES = ["c0", "c1", "c2", "c3"]


@pytest.fixture
def live(tmp_path):
    with live_marketplace(tmp_path, max_jobs=1) as live:
        live.pool("cancer", VALIDATION, "target", buyers_choose_seed=True)
        yield live


@pytest.fixture
def small_batches(monkeypatch):
    """Five linear models to a batch."""
    monkeypatch.setattr(runner, "MESSAGE_BYTES", 5 * 31 * 4)


def start(live, *arguments, count=4, **options):
    """The arguments are for the node of c1."""
    nodes = [live.join("cancer", name, TRAIN[at::4]) for at, name in enumerate(NAMES[:count])]
    for node in nodes:
        live.run(node, *arguments, **options) if node is nodes[1] else live.run(node)
    return nodes[1]


def submit(live, **settings):
    settings = {"method": "shapley"} | settings
    path = live.write(VALIDATION)
    return live.buyer.submit("cancer", path, budget=1000, settings=settings, seed=3).id


def finish(live, job):
    return live.buyer.wait(job, timeout=120)


def assert_values(live, ended, without=(), **settings):
    """They are those of local files, on which the penalty makes up for the dropped rows in N."""
    frame = TRAIN.assign(owner=np.resize(NAMES, len(TRAIN)))
    frame = frame[~frame.owner.isin(without)]
    settings = {"method": "shapley", "model": {"l2": 0.1 * len(TRAIN) / len(frame)}} | settings
    local = fedworth.value(
        frame, label="target", owner="owner", validation=VALIDATION, seed=3, **settings
    )
    found = {name: share.value for name, share in live.shares(ended).items()}
    assert found == pytest.approx(dict(zip(local.players, local.values, strict=True)), abs=2e-5)


def assert_dropped(live, ended, cause, why):
    (refusal,) = ended.refusals
    assert (refusal.name, why in refusal.reason) == ("c1", True), refusal.reason
    with live.server.home.market.read() as session:
        events = [
            json.loads(text)["event"] for _, text in log.contents(session, span(session, Period()))
        ]
    drops = [(e["contributor"], e["cause"]) for e in events if e["kind"] == "dropped"]
    assert drops == [(refusal.contributor, cause)]
    assert refusal.contributor not in live.audit().balances


class Pause:
    """Holds a node in a round, once so many batches of the job are saved."""

    def __init__(self, live, batches=0):
        self.live, self.batches, self.job = live, batches, None
        self.reached, self.released = threading.Event(), threading.Event()

    def __call__(self, task, reply):
        eventually(lambda: self.job)
        market = self.live.server.home.market
        if not self.reached.is_set() and len(jobs.saved_batches(market, self.job)) >= self.batches:
            self.reached.set()
            self.released.wait(300)
        return reply

    def submit(self, **settings):
        self.job = submit(self.live, **settings)
        assert self.reached.wait(60)
        return self.job


@pytest.fixture
def trained(monkeypatch):
    """The coalitions of all saved batches, as the numbers of the first game's players."""
    seen, save = [], jobs.save_batch

    def spy(market, job, content, **lease):
        save(market, job, content, **lease)
        coalitions = runner.Scores.from_bytes(content, 8).coalitions
        seen.extend(tuple(np.flatnonzero(each)) for each in coalitions)

    monkeypatch.setattr(jobs, "save_batch", spy)
    return seen


def crash(task, reply):
    raise ValueError("row 17 of patient 4711")


def exhausted(task, reply):
    raise MemoryError


def each(change, only=None):
    def changed(task, reply):
        return {k: change(v) if only in (None, k) else v for k, v in reply.items()}

    return changed


def uphill(gradients):
    return torch.cat([-gradients[..., :-1], gradients[..., -1:]], dim=-1)


@pytest.mark.parametrize(
    ("change", "cause", "why"),
    [
        (crash, "failed", "The node failed. The cause is in its own log."),
        (exhausted, "failed", "out of memory"),
        (each(lambda v: v[..., :1]), "bad-reply", "wrong shape"),
        (each(lambda v: v * torch.nan, "gradients"), "bad-reply", "not finite"),
        (each(uphill, "gradients"), "false-gradients", "contradict its own losses"),
        (each(lambda v: 2 * v, "losses"), "false-gradients", "do not fit its count of rows"),
    ],
)
def test_a_faulty_node_is_dropped_and_the_others_are_valued_without_it(live, change, cause, why):
    start(live, change)
    ended = finish(live, submit(live))
    assert_values(live, ended, without=["c1"])
    assert_dropped(live, ended, cause, why)
    assert "4711" not in ended.refusals[0].reason
    assert sum(share.payout for share in live.shares(ended).values()) == 1000


def test_a_drop_that_leaves_too_few_refunds_the_buyer(live):
    start(live, crash, count=2)
    ended = finish(live, submit(live))
    assert "too few were left" in ended.reason
    assert live.buyer.account().balance == FUNDS
    assert_dropped(live, ended, "failed", "The node failed")


@pytest.mark.parametrize("method", ["shapley", "classwise"])
def test_a_revoked_node_is_dropped_and_no_coalition_is_trained_again(
    live, monkeypatch, trained, method
):
    monkeypatch.setattr(runner, "MESSAGE_BYTES", (5 if method == "shapley" else 64) * 31 * 4)
    start(live, pause := Pause(live, batches=1))
    job = pause.submit(method=method)
    live.operator.remove_node(next(n.id for n in live.operator.nodes() if n.name == "c1"))
    ended = finish(live, job)
    pause.released.set()
    assert_values(live, ended, without=["c1"], method=method)
    assert_dropped(live, ended, "left", "revoked or withdrawn")
    assert len(set(trained)) == len(trained)


@pytest.mark.parametrize("strategy", ["fedavg", "sequential", "replay"])
def test_a_network_after_a_drop_is_that_of_the_others_alone(live, monkeypatch, strategy):
    model = {"name": "mlp", "hidden": 2, "rounds": 2, "strategy": strategy}
    monkeypatch.setattr(runner, "MESSAGE_BYTES", 3000)
    saved, save = [], jobs.save_batch
    monkeypatch.setattr(jobs, "save_batch", lambda *a, **k: saved.append(save(*a, **k)))
    start(live, lambda task, reply: crash(task, reply) if saved else reply)
    ended = finish(live, submit(live, model=model))
    assert_values(live, ended, without=["c1"], model=model)


def test_a_diverging_network_is_blamed_on_nobody(live):
    start(live)
    model = {"name": "mlp", "hidden": [64, 64, 64], "learning_rate": 900, "epochs": 5}
    ended = finish(live, submit(live, model=model))
    assert ("`learning_rate`" in ended.reason, ended.refusals) == (True, [])


def test_a_stopped_server_leaves_its_job_and_the_next_goes_on(live, small_batches, trained):
    start(live, pause := Pause(live, batches=2))
    job = pause.submit()
    with pytest.raises(fedworth.InputError, match="Another server"), serving(live.folder / "home"):
        pass
    with live.down():
        pause.released.set()
    ended = finish(live, job)
    assert_values(live, ended)
    assert (len(trained), len(set(trained)), ended.refusals) == (16, 16, [])
    assert live.audit().settled == 1


def leaving(after_rounds):
    """A node's stop, and the change that sets it in a round, which is then never answered."""
    stop, rounds = threading.Event(), itertools.count()

    def change(task, reply):
        if next(rounds) == after_rounds:
            stop.set()
        return reply

    return stop, change


def wait_until_off(live):
    eventually(lambda: not all(node.state == "online" for node in live.operator.nodes()))


def test_a_node_that_restarts_is_offered_the_job_again(live):
    stop, change = leaving(5)
    node = start(live, change, stop=stop)
    job = submit(live)
    wait_until_off(live)
    live.run(open_node(node.path))
    ended = finish(live, job)
    assert_values(live, ended)


def test_a_node_that_stays_away_is_dropped(live):
    live.operator.edit_pool("cancer", absence_seconds=2)
    stop, change = leaving(5)
    start(live, change, stop=stop)
    ended = finish(live, submit(live))
    assert_values(live, ended, without=["c1"])
    assert_dropped(live, ended, "absent", "away for more than 2 seconds")


def other_rows(node, device, offer):
    site, acceptance = accept(node, device, offer)
    return site, acceptance | {"rows": [101]}


def other_commitment(node, device, offer):
    site, acceptance = accept(node, device, offer)
    terms_hash = fedworth.proofs.hash_terms(offer["terms"].encode())
    signed = sign_participation(node.key, terms_hash, b"other")
    return site, acceptance | {"participation": signed.to_json()}


@pytest.mark.parametrize("consent", [other_rows, other_commitment])
def test_a_node_that_comes_back_with_other_data_is_dropped(live, consent):
    stop, change = leaving(5)
    node = start(live, change, stop=stop)
    job = submit(live)
    wait_until_off(live)
    live.run(open_node(node.path), consent=consent)
    assert_dropped(live, finish(live, job), "changed", "other data")


def test_the_job_goes_on_when_approval_does_not_come(live):
    live.operator.edit_pool("cancer", approval_seconds=3)
    start(live, consent=lambda *_: (None, {"pending": True}))
    ended = finish(live, submit(live))
    assert set(live.shares(ended)) == {"c0", "c2", "c3"}
    assert "not approved" in ended.refusals[0].reason
    assert (ended.ended_at - ended.created_at).total_seconds() >= 3


def test_a_cancelled_job_stops_and_makes_room(live):
    start(live, pause := Pause(live))
    stuck, queued = pause.submit(), submit(live)
    assert live.buyer.cancel(stuck).refund == 1000
    assert_values(live, finish(live, queued))
    pause.released.set()
    report = live.audit()
    assert (report.settled, report.refunded, live.buyer.account().balance) == (1, 1, FUNDS - 1000)


def test_a_long_round_starves_no_other_job_here_or_on_its_node(live, monkeypatch):
    monkeypatch.setattr(scheduler, "TIME_SLICE_SECONDS", 0.5)
    start(live, pause := Pause(live))
    slow = pause.submit()
    assert_values(live, finish(live, submit(live)))
    assert live.buyer.valuation(slow).state == "running"
    # With room for one job, the node forgets the slow one as the next comes.
    monkeypatch.setattr(participant, "MAX_JOBS", 1)
    assert finish(live, submit(live, model="ridge")).state == "settled"
    pause.released.set()
    assert_values(live, finish(live, slow))


def test_a_resumed_job_keeps_its_encoding_where_the_server_now_rounds_otherwise(live, monkeypatch):
    start(live, pause := Pause(live))
    job, fit = pause.submit(), runner.Preparation.fit

    def otherwise(*arguments):
        prepared = fit(*arguments)
        means = tuple(np.nextafter(prepared.encoding.means, 0).tolist())
        return replace(prepared, encoding=replace(prepared.encoding, means=means))

    with live.down():
        monkeypatch.setattr(runner.Preparation, "fit", otherwise)
        pause.released.set()
    ended = finish(live, job)
    monkeypatch.undo()
    assert_values(live, ended)
