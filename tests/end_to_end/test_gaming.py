"""Copies, the cap on a weight and rows as players, on real nodes."""

import itertools
import json

import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import fedworth
from fedworth_client import Client
from fedworth_client.node.consent import accept
from fedworth_client.node.policy import Policy, write_policy
from fedworth_marketplace.valuations import jobs, leases
from fedworth_marketplace.valuations.reasons import Reason
from fedworth_server.config.limits import Limits
from fedworth_server.jobs import runner
from fedworth_server.jobs.context import JobInterruptedError
from fedworth_server.orders import planning
from tests.support.live import eventually, live_marketplace

FRAME = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
A, B, C, VALIDATION = FRAME[:60], FRAME[60:120], FRAME[120:180], FRAME[400:]
TWICE = pd.concat([A, A])
POOLS = itertools.count()


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with live_marketplace(tmp_path_factory.mktemp("market")) as live:
        yield live
        live.audit()


def pool_of(live, owners, policy=None, special=None, **rules):
    """`special` has options for `live.run`, by owner."""
    pool = live.pool(f"pool {next(POOLS)}", VALIDATION, "target", buyers_choose_seed=True, **rules)
    for name, frame in owners.items():
        node = live.join(pool.id, name, frame)
        write_policy(node.path, (policy or {}).get(name, Policy()))
        live.run(node, **(special or {}).get(name, {}))
    return pool.id


def order(live, pool, **settings):
    return live.order(pool, VALIDATION, seed=3, **{"method": "shapley"} | settings)


def local(*frames, **options):
    options = {"method": "shapley", "model": "logistic", "budget": 100_000} | options
    return fedworth.value(list(frames), label="target", validation=VALIDATION, seed=3, **options)


def values(live, ended):
    return [share.value for share in live.shares(ended).values()]


@pytest.fixture(scope="module")
def copied(live):
    return pool_of(live, {"twice": TWICE, "a": A, "b": B, "shuffled": A[::-1], "c": C})


@pytest.mark.parametrize(
    "settings",
    [{}, {"model": "ridge"}, {"model": {"name": "mlp", "rounds": 2}}, {"method": "classwise"}],
    ids=str,
)
def test_copies_share_the_value_that_their_original_has_alone(live, copied, settings):
    ended = order(live, copied, **settings)
    a, b, c = local(A, B, C, **settings).values
    assert values(live, ended) == pytest.approx([a / 3, a / 3, b, a / 3, c], abs=2e-5)
    shares, summary = live.shares(ended), live.buyer.result(ended.id).summary
    assert summary["copies"] == [[shares[n].contributor for n in ("a", "shuffled", "twice")]]
    assert any(each.startswith("a, shuffled and twice hold") for each in summary["warnings"])


def test_a_merged_contributor_is_told_by_its_receipt(live):
    pool = live.pool("told", VALIDATION, "target", buyers_choose_seed=True).id
    nodes = [
        live.run(live.join(pool, name, frame)) for name, frame in zip("xyz", (A, A, B), strict=True)
    ]
    shares = live.shares(order(live, pool))
    for node, share, sharers in zip(nodes, shares.values(), (2, 2, 1), strict=True):
        key = json.loads((node.path / "node.json").read_text())["api_key"]
        with Client(live.server.address, key) as client:
            (receipt,) = client.receipts()
        assert (receipt.amount, receipt.shared_by) == (share.payout, sharers)


def test_a_restarted_server_goes_on_with_the_logged_groups(live, copied, monkeypatch):
    monkeypatch.setattr(runner, "MESSAGE_BYTES", 2 * 31 * 4)
    monkeypatch.setattr(leases, "LEASE_SECONDS", 2)
    save, saved = jobs.save_batch, []

    def stop_after_one(*arguments, **lease):
        save(*arguments, **lease)
        monkeypatch.setattr(jobs, "save_batch", save)
        saved.append(True)
        raise JobInterruptedError

    monkeypatch.setattr(jobs, "save_batch", stop_after_one)
    settings = {"method": "shapley"}
    job = live.buyer.submit(copied, live.write(VALIDATION), budget=1000, settings=settings).id
    eventually(lambda: saved)
    with live.down():
        pass
    a, b, c = local(A, B, C).values
    ended = live.buyer.wait(job, timeout=120)
    assert values(live, ended) == pytest.approx([a / 3, a / 3, b, a / 3, c], abs=2e-5)


def crash(task, reply):
    raise ValueError


def test_a_copy_steps_in_for_its_dropped_original_with_no_more_weight(live):
    owners = {"a": A, "b": B, "twice": TWICE, "thrice": pd.concat([TWICE, A])}
    ended = order(live, pool_of(live, owners, special={"a": {"change": crash}}))
    a, b = local(A, B).values
    assert [refusal.name for refusal in ended.refusals] == ["a"]
    assert values(live, ended) == pytest.approx([b, a / 2, a / 2], abs=2e-5)


def test_copies_count_once_towards_the_fewest_contributors(live):
    ended = order(live, pool_of(live, {"a": A, "again": A}))
    assert (ended.state, "counting copies once" in ended.reason) == ("refunded", True)


def test_a_node_without_a_sketch_stays_out_and_none_is_sent_unasked(live):
    sent = []

    def withholding(*arguments):
        site, acceptance = accept(*arguments)
        sent.append(acceptance.pop("sketch", None))
        return site, acceptance

    owners, special = {"a": A, "b": B, "again": A}, {"again": {"consent": withholding}}
    merging = pool_of(live, owners, special=special)
    (refusal,) = order(live, merging).refusals
    assert (refusal.name, "sketch" in refusal.reason, len(sent.pop())) == ("again", True, 18**2)

    private = order(live, merging, model={"name": "private_ridge", "epsilon": 3})
    unmerged = order(live, pool_of(live, owners, special=special, merge_copies=False))
    assert (private.refusals, unmerged.refusals, sent) == ([], [], [None, None])
    assert values(live, unmerged) == pytest.approx(local(A, B, A).values, abs=2e-5)


def test_a_cap_undoes_repeated_rows_and_an_overstated_count(live):
    def overstating(*arguments):
        site, acceptance = accept(*arguments)
        return site, acceptance | {"rows": [600], "sketch": [10 * n for n in acceptance["sketch"]]}

    def louder(task, reply):
        return {name: 10 * array for name, array in reply.items()}

    special = {"b": {"consent": overstating, "change": louder}}
    pool = pool_of(live, {"twice": TWICE, "b": B, "c": C}, special=special, weight_cap=60)
    for model in ("logistic", "ridge"):
        ended = order(live, pool, model=model)
        assert values(live, ended) == pytest.approx(local(A, B, C, model=model).values, abs=2e-5)
    assert "60 rows: twice, b." in live.buyer.result(ended.id).summary["warnings"][-1]


@pytest.fixture(scope="module")
def by_row(live):
    willing = Policy(row_level=True)
    owners = {"a": FRAME[:3], "unwilling": B, "c": FRAME[3:8]}
    return pool_of(live, owners, policy={"a": willing, "c": willing})


@pytest.mark.parametrize(
    "settings",
    [{"method": "delta"}, {"method": "classwise"}, {"model": "ridge"}, {"max_trainings": 120}],
    ids=str,
)
def test_with_rows_as_players_a_contributor_has_the_sum_of_its_rows_values(live, by_row, settings):
    ended = order(live, by_row, players="rows", **settings)
    rows = local(FRAME[:8], **settings).values
    assert values(live, ended) == pytest.approx([rows[:3].sum(), rows[3:].sum()], abs=2e-5)
    (refusal,) = ended.refusals
    assert (refusal.name, "one by one" in refusal.reason) == ("unwilling", True)


@pytest.fixture(scope="module")
def eighty_rows(live):
    owners = {name: FRAME[20 * at : 20 * at + 20] for at, name in enumerate("abcd")}
    return pool_of(live, owners, policy=dict.fromkeys(owners, Policy(row_level=True)))


def test_a_quote_for_rows_as_players_covers_what_the_job_takes(live, eighty_rows):
    quote = live.buyer.quote(eighty_rows, settings={"players": "rows"})
    ended = order(live, eighty_rows, method="delta", players="rows")
    assert (quote.exact, live.buyer.result(ended.id).summary["exact"]) == (False, False)
    assert ended.trainings <= ended.planned_trainings <= quote.trainings
    assert "rows are known only" in " ".join(quote.warnings)


def test_a_band_counts_rows_where_they_are_the_players(live, eighty_rows):
    settings = {"method": {"name": "delta", "band": "20..40"}, "max_trainings": 200}
    ended = order(live, eighty_rows, players="rows", **settings)
    assert values(live, ended) == pytest.approx(
        local(FRAME[:80], **settings).values.reshape(4, 20).sum(1), abs=2e-5
    )


def test_row_level_sets_the_fewest_rows_aside_only_for_rows_as_players(live, by_row):
    assert [refusal.name for refusal in order(live, by_row).refusals] == ["a"]


def test_more_rows_than_a_valuation_takes_are_refunded(live, by_row, monkeypatch):
    monkeypatch.setattr(planning, "MAX_PLAYERS", 7)
    ended = order(live, by_row, players="rows")
    assert (ended.reason, ended.trainings) == (Reason.TOO_LARGE, 0)


@pytest.mark.parametrize(
    ("limit", "why"),
    [
        ({"max_players": 7}, "8 players, and this server allows 7"),
        ({"max_trainings": 9}, "allows 9"),
    ],
)
def test_rows_as_players_keep_to_the_operators_limits(tmp_path, caplog, limit, why):
    willing = dict.fromkeys("ab", Policy(row_level=True))
    with live_marketplace(tmp_path, limits=Limits(**limit)) as live:
        pool = pool_of(live, {"a": FRAME[:3], "b": FRAME[3:8]}, policy=willing)
        ended = order(live, pool, players="rows")
    assert (ended.state, ended.trainings) == ("refunded", 0)
    assert (ended.reason, why in caplog.text) == (Reason.TOO_LARGE, True)


def test_a_roster_that_outgrows_its_order_keeps_to_the_operators_limits(tmp_path):
    """The order is planned for two classes each, 15 trainings. With three it takes 63."""
    frame = FRAME.assign(target=[row % 3 for row in range(len(FRAME))])
    with live_marketplace(tmp_path, limits=Limits(max_trainings=20)) as live:
        pool = live.pool("pool", frame[400:], "target").id
        for name, rows in {"a": frame[:60], "b": frame[60:120]}.items():
            live.run(live.join(pool, name, rows))
        quote = live.buyer.quote(pool, settings={"method": "classwise"})
        ended = live.order(pool, frame[400:], method="classwise")
    assert (quote.trainings, "fails if they hold more" in " ".join(quote.warnings)) == (15, True)
    assert (ended.state, ended.trainings) == ("refunded", 0)
    assert ended.reason == Reason.TOO_LARGE


def test_all_are_warned_of_a_validation_set_like_one_owner_whom_only_the_operator_is_told(
    live, caplog
):
    pool = pool_of(live, {"a": A, "favoured": B, "c": C})
    ended = live.order(pool, B, seed=3, model="ridge")
    warnings = live.buyer.result(ended.id).summary["warnings"]
    (warning,) = (each for each in warnings if "resembles" in each)
    assert "the rows of one contributor" in warning
    assert f"the rows of {live.shares(ended)['favoured'].contributor} " in caplog.text
