from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from fedworth_marketplace import audit
from fedworth_marketplace.db.records import Principal
from fedworth_marketplace.errors import ConflictError, NotFoundError
from fedworth_marketplace.parties.principals import Role
from fedworth_marketplace.valuations import jobs, leases, rosters
from fedworth_marketplace.valuations.leases import LeaseLostError
from tests.support.market import outcome_of, players_of


@pytest.fixture
def lapsing(monkeypatch):
    """Every lease has run out as soon as it is given."""
    monkeypatch.setattr(leases, "LEASE_SECONDS", -1)


def test_a_job_is_held_until_it_is_given_back_and_then_goes_on_as_logged(stall):
    market, _ = stall.market, stall.order()
    first = jobs.claim(market)
    players = players_of(first, stall.keys)
    seed = jobs.record_roster(market, first.id, players, {}, lease=first.lease)
    jobs.save_batch(market, first.id, b"one", lease=first.lease)
    assert jobs.claim(market) is None
    leases.release(market, first.id, first.lease)
    second = jobs.claim(market)
    assert (second.roster.seed, second.started_at, second.crashes) == (seed, first.started_at, 0)
    assert [p.participations for p in second.roster.players] == [p.participations for p in players]
    assert jobs.saved_batches(market, first.id) == [b"one"]


def test_a_coordinator_that_was_taken_over_can_write_nothing(stall, lapsing):
    market, job = stall.market, stall.order()
    old = jobs.claim(market)
    players = players_of(old, stall.keys)
    outcome = outcome_of(
        old, jobs.record_roster(market, job, players, {}, lease=old.lease), [1, 2, 3]
    )
    assert jobs.claim(market, besides=[job]) is None
    new, size = jobs.claim(market), stall.log_size()
    drop = {players[0].contributor: rosters.Drop("absent", "Away.")}
    for write in (
        partial(jobs.settle, market, job, outcome),
        partial(jobs.save_batch, market, job, b""),
        partial(jobs.report_progress, market, job, 1, 2),
        partial(jobs.record_roster, market, job, players, {}),
        partial(rosters.record_drops, market, job, drop, keep_batches=True),
    ):
        with pytest.raises(LeaseLostError, match="taken over"):
            write(lease=old.lease)
    assert not jobs.fail(market, job, "Too late.", lease=old.lease)
    assert (leases.renew(market, {job: old.lease}), stall.log_size()) == ({job}, size)
    assert sum(jobs.settle(market, job, outcome, lease=new.lease).payouts.values()) == 9750


def test_a_job_that_keeps_killing_the_server_is_refunded_but_not_one_that_waited(stall, lapsing):
    market, killer, bystander = stall.market, stall.order(), stall.order()

    def crash(save=False):
        job = jobs.claim(market)
        assert (job.id, jobs.claim(market, besides=[killer]).id) == (killer, bystander)
        leases.mark_working(market, killer, job.lease, True)
        if save:
            jobs.save_batch(market, killer, b"progress", lease=job.lease)

    for save in [False] * 4 + [True] + [False] * 4:
        crash(save)
    assert (jobs.claim(market).id, stall.balance()) == (bystander, 90_000)
    assert "died again and again" in stall.valuation(killer).reason
    assert jobs.saved_batches(market, killer) == []


def test_cancelling_refunds_once_and_ends_the_lease(stall):
    market, job = stall.market, stall.order()
    claimed = jobs.claim(market)
    with pytest.raises(NotFoundError):
        jobs.cancel(market, Principal(id="buyer_0", role=Role.BUYER), job)
    with ThreadPoolExecutor(4) as threads:
        callers = [stall.buyer, stall.operator] * 2
        ended = list(threads.map(lambda caller: jobs.cancel(market, caller, job), callers))
    assert ([each.refund for each in ended], stall.balance()) == ([10_000] * 4, 100_000)
    assert leases.renew(market, {job: claimed.lease}) == {job}
    assert audit.verify_live(market.engine, stall.verifier_key).refunded == 1

    settled = stall.order()
    stall.play([1, 2, 3])
    with pytest.raises(ConflictError, match="already settled"):
        jobs.cancel(market, stall.buyer, settled)
