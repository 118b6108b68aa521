"""A `steady` order on real nodes pays what the same files give locally."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import fedworth
from fedworth.proofs import verify_receipt
from fedworth_client.node.consent import accept
from fedworth_marketplace.ledger import receipts
from fedworth_marketplace.valuations import jobs, leases
from fedworth_server.jobs import runner
from fedworth_server.jobs.context import JobInterruptedError
from tests.support.live import live_marketplace

FRAME = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
FRAME = FRAME[[*FRAME.columns[:5], "target"]]
A, B, C, VALIDATION = FRAME[:60], FRAME[60:100], FRAME[120:200], FRAME[400:]
WRONG = C.assign(target=1 - C.target)
REPEATED = pd.concat([B, B])
POOLS = itertools.count()


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with live_marketplace(tmp_path_factory.mktemp("market")) as live:
        yield live
        live.audit()


def pool_of(live, frames, last=None, **rules):
    """`last` has options for the last node."""
    rules = {"payout_rule": "steady", "buyers_choose_seed": True} | rules
    pool = live.pool(f"pool {next(POOLS)}", VALIDATION, "target", **rules)
    for at, frame in enumerate(frames, 1):
        options = last if last and at == len(frames) else {}
        live.run(live.join(pool.id, f"owner {at}", frame), **options)
    return pool.id


def order(live, pool, **settings):
    ended = live.order(pool, VALIDATION, seed=3, **{"method": "shapley"} | settings)
    return ended, list(live.shares(ended).values())


def local(frames, **options):
    options = {"method": "shapley", "model": "logistic", "payout_rule": "steady"} | options
    return fedworth.value(
        frames, label="target", validation=VALIDATION, seed=3, budget=100_000, **options
    )


def assert_same(shares, expected):
    found = np.array([(each.value, each.validation_stderr, each.weight) for each in shares])
    wanted = np.transpose([expected.values, expected.validation_stderr, expected.weights])
    assert found == pytest.approx(wanted, abs=2e-5)
    assert [each.payout for each in shares] == pytest.approx(expected.payouts, abs=10)
    assert expected.validation_stderr.all()


@pytest.fixture(scope="module")
def mixed(live):
    return pool_of(live, [A, REPEATED, WRONG[:30]])


@pytest.mark.parametrize(
    "settings", [{}, {"metric": "accuracy"}, {"method": "classwise"}, {"model": "ridge"}], ids=str
)
def test_an_order_equals_the_local_valuation(live, mixed, settings):
    ended, shares = order(live, mixed, **settings)
    expected = local([A, REPEATED, WRONG[:30]], **settings)
    assert_same(shares, expected)
    assert shares[2].payout == 0
    delivered = fedworth.load_model(live.buyer.model(ended.id))
    assert (delivered.predict(FRAME) == expected.model.predict(FRAME)).all()


def test_a_new_pool_is_steady_and_its_quote_says_so(live):
    pool = live.pool("new", VALIDATION, "target", payout_rule=None)
    assert pool.payout_rule == live.buyer.quote(pool.id).payout_rule == "steady"


@pytest.mark.parametrize("settings", [{"metric": "accuracy"}, {"method": "classwise"}], ids=str)
def test_copies_and_a_cap_count_as_they_do_locally(live, settings):
    frames = [A, B, pd.concat([A, A[::-1]]), C]
    _, shares = order(live, pool_of(live, frames, weight_cap=50), **settings)
    assert_same(shares, local(frames, merge_copies=True, weight_cap=50, **settings))
    assert shares[0].weight == shares[2].weight


def test_the_others_are_weighed_without_one_who_is_dropped(live, monkeypatch):
    saved, save = [], jobs.save_batch

    def failing(task, reply):
        if saved:
            raise ValueError
        return reply

    monkeypatch.setattr(runner, "MESSAGE_BYTES", 5 * 6 * 4)
    monkeypatch.setattr(jobs, "save_batch", lambda *a, **k: saved.append(save(*a, **k)))
    pool = pool_of(live, [A, REPEATED, C, FRAME[200:260]], {"change": failing})
    ended, shares = order(live, pool, metric="accuracy")
    assert [each.dropped for each in ended.refusals] == [True]
    # The penalty makes up for the dropped rows in N.
    model = {"l2": 0.1 * 280 / 220}
    assert_same(shares, local([A, REPEATED, C], metric="accuracy", model=model))


def interrupt_after_a_batch(monkeypatch, stored=lambda content: content):
    """Returns the sizes of the batches that are saved."""
    sizes, save = [], jobs.save_batch

    def interrupted(market, job_id, content, *, lease):
        sizes.append(len(np.load(io.BytesIO(content))["utilities"]))
        save(market, job_id, stored(content) if len(sizes) == 1 else content, lease=lease)
        if len(sizes) == 1:
            leases.release(market, job_id, lease)
            raise JobInterruptedError

    monkeypatch.setattr(runner, "MESSAGE_BYTES", 3 * 6 * 4)
    monkeypatch.setattr(jobs, "save_batch", interrupted)
    return sizes


@pytest.mark.parametrize("settings", [{"metric": "accuracy"}, {"method": "classwise"}], ids=str)
def test_a_resumed_job_keeps_its_resamples_and_its_distinct_rows(
    live, mixed, monkeypatch, settings
):
    sizes = interrupt_after_a_batch(monkeypatch)
    _, shares = order(live, mixed, **settings)
    expected = local([A, REPEATED, WRONG[:30]], **settings)
    assert_same(shares, expected)
    assert sizes[0] < sum(sizes) <= expected.estimate.trainings + 1


def test_a_batch_that_the_first_release_saved_still_resumes(live, monkeypatch):
    def as_released(content):
        saved, file = np.load(io.BytesIO(content)), io.BytesIO()
        np.savez(file, coalitions=saved["coalitions"], utilities=saved["utilities"])
        return file.getvalue()

    sizes = interrupt_after_a_batch(monkeypatch, as_released)
    ended, shares = order(live, pool_of(live, [A, B, C], payout_rule="proportional"))
    expected = local([A, B, C], payout_rule="proportional")
    assert [each.value for each in shares] == pytest.approx(expected.values, abs=2e-5)
    assert sizes[0] < sum(sizes) == expected.estimate.trainings
    assert {each.validation_stderr for each in shares} == {None}
    assert "leave out the validation set" in str(live.buyer.result(ended.id).summary["warnings"])


def telling(distinct):
    def consent(node, device, offer):
        site, acceptance = accept(node, device, offer)
        others = {key: each for key, each in acceptance.items() if key != "distinct"}
        return site, others | ({} if distinct is None else {"distinct": distinct})

    return {"consent": consent}


@pytest.mark.parametrize(("options", "counted"), [(None, 40), (telling(None), 80)])
def test_a_node_counts_repeated_rows_once_unless_it_is_of_the_first_release(live, options, counted):
    _, shares = order(live, pool_of(live, [A, REPEATED], options))
    with live.server.home.market.read() as session:
        *_, text = receipts.page(session, shares[1].contributor, 0, 100).values()
    basis = verify_receipt(text, live.server.home.market.verifier_key).basis
    assert (shares[1].rows, basis.rows) == (80, counted)


@pytest.mark.parametrize("distinct", [0, 81, "40"])
def test_a_node_with_an_impossible_count_of_distinct_rows_is_left_out(live, distinct):
    ended, _ = order(live, pool_of(live, [A, B, C], telling(distinct)))
    (refusal,) = ended.refusals
    assert "acceptance is not valid" in refusal.reason
    assert "distinct" in refusal.reason
