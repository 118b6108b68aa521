from dataclasses import replace

import numpy as np
import pytest

from fedworth.errors import InputError, VerificationError
from fedworth.proofs import decode_entry, derive_seed, sign_participation
from fedworth_marketplace import audit
from fedworth_marketplace.errors import ConflictError
from fedworth_marketplace.valuations import jobs, orders, rosters
from tests.support.market import MODEL, SCHEMA, VALIDATION, Stall, node_key, outcome_of, players_of


@pytest.fixture
def job(stall):
    stall.order(10_001)
    return jobs.claim(stall.market)


@pytest.fixture
def seed(stall, job):
    return jobs.record_roster(
        stall.market, job.id, players_of(job, stall.keys), {}, lease=job.lease
    )


def test_jobs_are_claimed_oldest_first_with_all_that_they_need(stall):
    first, second = stall.order(), stall.order()
    job = jobs.claim(stall.market)
    files = jobs.files_of(stall.market, first, lease=job.lease)
    assert (job.id, job.schema, files.validation[0]) == (first, SCHEMA, VALIDATION)
    assert [node.contributor_name for node in job.nodes] == ["Ada", "Ben", "Cyd"]
    assert decode_entry(job.terms_entry)["event"]["budget"] == 10_000
    assert (jobs.claim(stall.market).id, jobs.claim(stall.market)) == (second, None)


def test_settling_pays_to_the_cent(stall, job, seed):
    assert stall.balance(f"escrow:{job.id}") == 10_001
    jobs.settle(stall.market, job.id, outcome_of(job, seed, [0.3, 0.1, -0.2]), lease=job.lease)
    # 2.5% of 100.01 rounds down to 2.50; 3/4 and 1/4 of 97.51 are 73.1325 and 24.3775.
    assert [stall.balance(each) for each in stall.contributors] == [7313, 2438, 0]
    assert (stall.balance("fees"), stall.balance(f"escrow:{job.id}")) == (250, 0)
    with stall.market.read() as session:
        assert orders.model_of(session, stall.valuation(job.id)) == MODEL


def test_an_escrow_resolves_once(stall, job, seed):
    outcome = outcome_of(job, seed, [1, 2, 3])
    jobs.settle(stall.market, job.id, outcome, lease=job.lease)
    with pytest.raises(ConflictError, match="is settled"):
        jobs.settle(stall.market, job.id, outcome, lease=job.lease)
    assert not jobs.fail(stall.market, job.id, "Too late.", lease=job.lease)
    assert stall.balance() == 100_000 - 10_001


def test_with_no_positive_value_the_buyer_gets_its_money_and_nothing_else(stall, job, seed):
    jobs.settle(stall.market, job.id, outcome_of(job, seed, [-1, 0, -2]), lease=job.lease)
    valuation = stall.valuation(job.id)
    assert (stall.balance(), stall.balance("fees"), valuation.summary) == (100_000, 0, None)
    for collect in (orders.model_of, orders.payouts_of):
        with stall.market.read() as session, pytest.raises(ConflictError, match="positive value"):
            collect(session, valuation)


def test_an_outcome_that_would_fail_the_audit_writes_nothing(stall, job, seed):
    size, honest = stall.log_size(), outcome_of(job, seed, [1, 2, 3])
    by_delta = outcome_of(replace(job, settings={"method": "delta"}), seed, [1, 2, 3])
    unsure = replace(honest.estimate._errors, stderr=np.array([0, 0, 0.5]))

    def claiming(**numbers):
        return replace(honest, estimate=replace(honest.estimate, **numbers))

    for wrong, error, why in [
        (by_delta, VerificationError, "the terms say"),
        (claiming(values=np.array([1, 2, 3.001])), VerificationError, "evidence gives"),
        (claiming(_errors=unsure), VerificationError, "standard error"),
        (claiming(_resampled=lambda: np.eye(3)), VerificationError, "validation set's error"),
        (outcome_of(job, seed + 1, [1, 2, 3]), VerificationError, "seed"),
        (claiming(values=np.array([1, 2])), InputError, "needs 3 values"),
        (replace(honest, model=None), InputError, "owed a model"),
    ]:
        with pytest.raises(error, match=why):
            jobs.settle(stall.market, job.id, wrong, lease=job.lease)
    assert (stall.log_size(), stall.balance(stall.contributors[0])) == (size, 0)


def test_the_seed_comes_from_the_terms_and_the_nonces(stall, job):
    players = players_of(job, stall.keys)
    expected = derive_seed(job.terms_hash, [each.participations[0].nonce for each in players])
    assert jobs.record_roster(stall.market, job.id, players, {}, lease=job.lease) == expected


def test_a_pool_may_let_the_buyer_choose_the_seed(tmp_path):
    stall = Stall(tmp_path, buyers_choose_seed=True)
    valuation = stall.order(seed=0)
    stall.play([1, 2, 3])
    assert stall.valuation(valuation).seed == 0


def test_a_roster_takes_only_each_contributors_own_signature(stall, job):
    ada, ben, cyd = players_of(job, stall.keys)
    ada_key = stall.keys[job.nodes[0].public_key]
    for signed in (
        ben.participations[0],
        sign_participation(node_key()[0], job.terms_hash, b"c"),
        sign_participation(ada_key, bytes(32), b"c"),
    ):
        with pytest.raises(VerificationError):
            jobs.record_roster(
                stall.market,
                job.id,
                [cyd, replace(ada, participations=[signed])],
                {},
                lease=job.lease,
            )


def test_too_few_contributors_refund_the_buyer_and_keep_the_reasons(stall, job):
    ada, ben, cyd = players_of(job, stall.keys)
    refusals = {ben.contributor: "Offline.", cyd.contributor: "Odd\x00text\ud800"}
    with pytest.raises(rosters.TooFewContributorsError, match="Too few contributors"):
        jobs.record_roster(stall.market, job.id, [ada], refusals, lease=job.lease)
    with stall.market.read() as session:
        participants = orders.refusals_of(session, stall.valuation(job.id))
    assert ([participant.refusal for participant in participants], stall.balance()) == (
        ["Offline.", "Odd text "],
        100_000,
    )


def test_a_roster_too_large_for_one_entry_settles(tmp_path):
    stall = Stall(tmp_path, names=[f"owner {number}" for number in range(150)])
    stall.order(method="loo")
    assert sum(stall.play([1] * 150).payouts.values()) == 10_000
    audit.export(stall.market.engine, tmp_path / "export")
    lines = (tmp_path / "export" / "entries.jsonl").read_bytes().splitlines()
    assert sum(len(line) for line in lines if b'"agreed"' in line) > 65_535
    assert audit.verify(tmp_path / "export", stall.verifier_key).settled == 1
