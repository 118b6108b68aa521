"""Asks and conditions in the ledger, and in logs that a dishonest operator has signed again."""

import shutil
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedworth.errors import VerificationError
from fedworth.model_scores import ModelScores
from fedworth.proofs import sign_participation, verify_receipt
from fedworth.valuation.payouts.asks import called_off, split_with_asks
from fedworth_marketplace import audit
from fedworth_marketplace.errors import BusyError
from fedworth_marketplace.ledger import checks, receipts
from fedworth_marketplace.valuations import jobs, orders, refund_limit
from fedworth_marketplace.valuations.reasons import Reason
from tests.support.logs import Export, sign_anything
from tests.support.market import Stall, outcome_of

WORTHS = [0.5, 0.3, 0.2]
AMOUNTS = st.one_of(st.integers(0, 30), st.integers(0, 10**4), st.integers(0, 2**53 - 1))


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.one_of(AMOUNTS, st.integers(-9, 0)), AMOUNTS), min_size=1, max_size=7),
    AMOUNTS,
    st.sampled_from([0, 250, 9_999, 10_000]),
    st.integers(1, 3),
)
def test_nobody_is_in_a_model_for_less_than_its_ask(owners, budget, fee, copies):
    weights = {f"c{at}": weight for at, (weight, _) in enumerate(owners)}
    asks = {f"c{at}": ask for at, (_, ask) in enumerate(owners)}
    group = list(weights)[:copies]
    weights |= dict.fromkeys(group, weights["c0"])
    split = split_with_asks(budget, weights, asks, fee, [group] if len(group) > 1 else [])

    in_model = {each for each in weights if weights[each] > 0} - split.forgone.keys()
    assert in_model == set(split.paid)
    assert all(split.payouts[each] >= max(asks[each], 1) for each in in_model)
    assert in_model.isdisjoint(group) or in_model >= set(group)
    assert split.refund == (0 if in_model else budget)
    total = sum(weights[each] for each in in_model)
    assert all(abs(split.payouts[e] * total - split.pot * weights[e]) < total for e in in_model)
    for each in (split, called_off(split)):
        assert sum(each.payouts.values()) + each.fee + each.refund == budget


def test_the_one_furthest_from_its_ask_goes_first_which_may_save_another():
    split = split_with_asks(100, {"a": 50, "b": 30, "c": 20}, {"a": 0, "b": 35, "c": 40})
    assert split.payouts == {"a": 63, "b": 37, "c": 0}
    assert (split.forgone["c"].cause, split.forgone["c"].amount) == ("ask", 20)


def play(stall, asks=(None, None, None), left_out=(), accuracy=0.8):
    job = jobs.claim(stall.market)
    players = [
        jobs.Player(
            node.contributor,
            10,
            [sign_participation(stall.keys[node.public_key], job.terms_hash, bytes(32), ask)],
        )
        for node, ask in zip(job.nodes, asks, strict=True)
    ]
    seed = jobs.record_roster(stall.market, job.id, players, {}, lease=job.lease)
    outcome = replace(
        outcome_of(job, seed, WORTHS),
        left_out=[players[at].contributor for at in left_out],
        scores=scores_of(accuracy),
    )
    return jobs.settle(stall.market, job.id, outcome, lease=job.lease)


def scores_of(accuracy):
    return ModelScores("accuracy", 3, {"accuracy": accuracy}, {"accuracy": 0.5}, accuracy - 0.5)


def order(stall, **conditions):
    return stall.order(overrides={"metric": "accuracy"}, **conditions)


def exported(stall, folder):
    audit.export(stall.market.engine, folder / "export")
    return Export(stall, folder / "export")


@pytest.mark.parametrize(
    ("conditions", "reason"),
    [
        ({"min_score": 0.8, "min_gain": 0.3, "require": ["Ada"]}, None),
        ({"min_score": 0.81}, Reason.GUARANTEE),
        ({"min_gain": 0.31}, Reason.GUARANTEE),
        ({"require": ["Cyd"]}, Reason.REQUIRED_UNPAID),
    ],
    ids=str,
)
def test_conditions_are_of_the_model_without_those_left_out(tmp_path, conditions, reason):
    stall = Stall(tmp_path)
    valuation = order(stall, **conditions)
    play(stall, (None, 0, 2_001), left_out=[2])
    assert stall.valuation(valuation).reason == reason
    paid = [stall.balance(each) for each in stall.contributors]
    assert paid == ([0, 0, 0] if reason else [6_250, 3_750, 0])
    assert exported(stall, tmp_path).verify().refunded == bool(reason)
    with stall.market.read() as session:
        (text,) = receipts.page(session, stall.contributors[2], 0, 9, None).values()
    receipt = verify_receipt(text, stall.verifier_key)
    assert (receipt.ask, receipt.left_out.cause, receipt.left_out.amount) == (2_001, "ask", 2_000)


def test_a_model_that_keeps_someone_under_its_ask_is_not_settled(tmp_path):
    stall = Stall(tmp_path)
    order(stall)
    with pytest.raises(VerificationError, match="does not leave out"):
        play(stall, (None, None, 2_001))


@pytest.mark.parametrize(
    ("skipped", "conditions", "why"),
    [
        ("asks", {}, "who asks 20.01"),
        ("conditions", {"min_score": 0.9}, "misses the order's conditions"),
        ("conditions", {"min_gain": 0.4}, "misses the order's conditions"),
        ("conditions", {"require": ["Cyd"]}, "misses the order's conditions"),
    ],
    ids=str,
)
def test_the_audit_catches_an_operator_who_skips_a_rule(tmp_path, skipped, conditions, why):
    """Its log is whole and well signed, and all its sums add up."""
    stall = Stall(tmp_path)
    order(stall, **conditions)
    sign_anything(stall.market)
    with pytest.MonkeyPatch.context() as patch:
        if skipped == "asks":
            patch.setattr(checks, "split_with_asks", without_asks)
        else:
            patch.setattr(checks, "under_conditions", lambda terms, split, scored: split)
        split = play(stall, (None, None, 2_001), left_out=[] if skipped == "asks" else [2])
    assert not split.refund
    export = exported(stall, tmp_path)
    assert export.events[export.first_wrong(why)]["kind"] == "payout"


def without_asks(budget, weights, asks, *rest):
    return split_with_asks(budget, weights, dict.fromkeys(asks, 0), *rest)


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    stall = Stall(folder := tmp_path_factory.mktemp("settled"), default_ask=100)
    order(stall, min_score=0.7)
    play(stall, (None, None, 2_001), left_out=[2])
    return exported(stall, folder)


@pytest.mark.parametrize(
    ("kind", "nth", "edit", "why"),
    [
        ("agreed", 2, lambda e: e["nodes"][0].update(ask="1"), "sign"),
        ("agreed", 2, lambda e: e["nodes"][0].pop("ask"), "sign"),
        ("terms", 0, lambda e: e.pop("conditions"), "sign"),
        ("terms", 0, lambda e: e.pop("default_ask"), "sign"),
        ("evidence", 0, lambda e: e.pop("scored"), "score is logged"),
        ("evidence", 0, lambda e: e["scored"].update(score=0.6), "misses the order's conditions"),
        ("payout", 0, lambda e: e.pop("ask"), "misstates the ask"),
        ("payout", 2, lambda e: e.pop("left_out"), "must be left out"),
        ("payout", 2, lambda e: e["left_out"].update(amount=5), "what it would have got"),
    ],
)
def test_the_audit_catches_an_edit_that_is_signed_again(settled, tmp_path, kind, nth, edit, why):
    export = Export(settled.stall, shutil.copytree(settled.folder, tmp_path / "export"))
    export.forge()
    assert export.verify().settled == 1
    edit(export.events[export.index(kind, nth)])
    export.forge()
    assert export.first_wrong(why) >= export.index(kind, nth)


def test_orders_placed_at_once_keep_to_the_limit_on_refunds(tmp_path, monkeypatch):
    stall = Stall(tmp_path)
    jobs.cancel(stall.market, stall.buyer, stall.order())  # No node heard of this one.
    placed = [stall.order() for _ in range(3)]
    stall.play([-1, -1, -1])
    with stall.market.read() as session:
        orders._check_refunds(session, stall.buyer.id, 2)
    stall.play([-1, -1, -1])
    assert jobs.claim(stall.market, most_refunds=2) is None
    assert (stall.valuation(placed[2]).reason, stall.balance()) == (
        Reason.TOO_MANY_REFUNDS,
        100_000,
    )
    with stall.market.read() as session:
        with pytest.raises(BusyError) as caught:
            orders._check_refunds(session, stall.buyer.id, 2)
        assert caught.value.seconds == pytest.approx(24 * 3600, abs=120)
        tomorrow = refund_limit.now() + timedelta(days=1)
        monkeypatch.setattr(refund_limit, "now", lambda: tomorrow)
        orders._check_refunds(session, stall.buyer.id, 2)
