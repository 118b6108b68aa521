"""Groups of copies in the log, and how an audit holds a dishonest operator to them."""

from dataclasses import replace

import numpy as np
import pytest

from fedworth.errors import VerificationError
from fedworth.valuation import sharing, split_budget
from fedworth_marketplace import audit
from fedworth_marketplace.ledger.entries import Agreed, Copies
from fedworth_marketplace.valuations import jobs, rosters
from tests.support.logs import sign_anything
from tests.support.market import Stall, outcome_of, players_of


def started(folder, **rules):
    stall = Stall(folder, names=("Ada", "Ben", "Cyd", "Dan"), **rules)
    stall.order(budget=10_002)
    return stall, jobs.claim(stall.market)


def merged(stall, job, *places):
    group = [stall.contributors[place] for place in places]
    return jobs.record_roster(
        stall.market, job.id, players_of(job, stall.keys), {}, [group], lease=job.lease
    )


def outcome(job, seed, worths, players):
    played = outcome_of(job, seed, worths)
    return replace(played, estimate=sharing.shared(played.estimate, np.array(players)))


def test_a_group_shares_one_payout(tmp_path):
    stall, job = started(tmp_path)
    seed = merged(stall, job, 0, 2, 3)
    jobs.settle(stall.market, job.id, outcome(job, seed, [3, 12], [0, 1, 0, 0]), lease=job.lease)
    assert [stall.balance(each) for each in stall.contributors] == [667, 8002, 667, 666]
    assert audit.verify_live(stall.market.engine, stall.verifier_key).settled == 1


def test_the_next_copy_takes_its_own_place_in_the_game_after_a_drop(tmp_path):
    stall, job = started(tmp_path)
    seed, drop = merged(stall, job, 0, 2, 3), {stall.contributors[0]: rosters.Drop("absent", "")}
    rosters.record_drops(stall.market, job.id, drop, lease=job.lease, keep_batches=True)
    jobs.settle(stall.market, job.id, outcome(job, seed, [1, 2], [0, 1, 1]), lease=job.lease)
    assert [stall.balance(each) for each in stall.contributors] == [0, 3334, 3334, 3334]
    assert audit.verify_live(stall.market.engine, stall.verifier_key).settled == 1


def test_more_members_win_no_more_remainders():
    rng, group = np.random.default_rng(0), list("acde")
    for budget, part, other in rng.integers(1, 50, (200, 3)).tolist():
        alone = split_budget(budget, {"a": 4 * part, "b": other}).payouts
        shared = split_budget(budget, dict.fromkeys(group, part) | {"b": other}, groups=[group])
        assert sum(shared.payouts[each] for each in group) == alone["a"]


@pytest.mark.parametrize(
    ("forged", "why"),
    [
        ({"value": 3 * 10**12}, "the evidence gives"),
        ({"value": 10**12 + 1}, "equal parts"),
        ({"shared_by": 1}, "shared by 3"),
        ({"amount": 0}, "the values give"),
    ],
)
def test_the_audit_refuses_a_false_part(tmp_path, monkeypatch, forged, why):
    stall, job = started(tmp_path)
    seed, checked = merged(stall, job, 0, 2, 3), jobs._checked_payouts

    def forging(*arguments):
        split, scored, payouts = checked(*arguments)
        return split, scored, [*payouts[:-1], payouts[-1].model_copy(update=forged)]

    monkeypatch.setattr(jobs, "_checked_payouts", forging)
    sign_anything(stall.market)
    jobs.settle(stall.market, job.id, outcome(job, seed, [3, 12], [0, 1, 0, 0]), lease=job.lease)
    with pytest.raises(audit.WrongEntryError, match=why):
        audit.verify_live(stall.market.engine, stall.verifier_key)


@pytest.mark.parametrize(
    ("groups", "rules", "why"),
    [
        ([(0, 1)], {"merge_copies": False}, "do not merge"),
        ([(1, 0)], {}, "by their rows"),
        ([(0, 0)], {}, "each once"),
        ([(0, 1), (1, 2)], {}, "two groups"),
    ],
)
def test_a_group_against_the_rules_is_neither_written_nor_passed(tmp_path, groups, rules, why):
    stall, job = started(tmp_path, **rules)
    named = [[stall.contributors[place] for place in group] for group in groups]
    players = players_of(job, stall.keys)
    with pytest.raises(VerificationError, match=why):
        jobs.record_roster(stall.market, job.id, players, {}, named, lease=job.lease)
    sign_anything(stall.market)
    with stall.market.write() as books:
        for each in players:
            nodes = [signed.to_json() for signed in each.participations]
            books.record(
                Agreed(valuation=job.id, contributor=each.contributor, rows=each.rows, nodes=nodes)
            )
        for group in named:
            books.record(Copies(valuation=job.id, contributors=group))
    with pytest.raises(audit.WrongEntryError, match=why):
        audit.verify_live(stall.market.engine, stall.verifier_key)
