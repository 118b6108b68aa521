"""Drops as they are written, and as an audit holds a dishonest operator to them."""

import pytest

from fedworth_marketplace import audit
from fedworth_marketplace.db.records import ValuationFile
from fedworth_marketplace.ledger.entries import Dropped, Measured, NodeLeft, Refunded
from fedworth_marketplace.valuations import jobs, rosters
from fedworth_marketplace.valuations.orders import sha256
from tests.support.logs import sign_anything
from tests.support.market import Stall, outcome_of, players_of


@pytest.fixture
def stall(tmp_path):
    return Stall(tmp_path)


@pytest.fixture
def job(stall):
    stall.order()
    return jobs.claim(stall.market)


def test_a_dropped_contributor_is_unpaid_and_the_rest_share_the_pot(stall, job):
    seed = jobs.record_roster(
        stall.market, job.id, players_of(job, stall.keys), {}, lease=job.lease
    )
    drop = {stall.contributors[1]: rosters.Drop("absent", "Away.")}
    rosters.record_drops(stall.market, job.id, drop, lease=job.lease, keep_batches=True)
    jobs.settle(stall.market, job.id, outcome_of(job, seed, [3, 1]), lease=job.lease)
    assert [stall.balance(each) for each in stall.contributors] == [7500, 0, 2500]
    assert audit.verify_live(stall.market.engine, stall.verifier_key).settled == 1


@pytest.mark.parametrize(
    ("steps", "why"),
    [
        ("drop", "after the roster"),
        ("roster drop drop", "not a player"),
        ("roster drop-as-left", "No node of this contributor has left"),
        ("roster drop drop-next evidence", "fewer contributors than the terms"),
        ("roster leave evidence", "has left"),
        ("roster drop too-few", "as many contributors as the terms"),
    ],
)
def test_the_audit_refuses_a_drop_against_the_rules(stall, job, steps, why):
    (ada, ben, _), terms = stall.contributors, job.terms
    key, digest = job.nodes[0].public_key, sha256(b"")
    events = {
        "drop": Dropped(valuation=job.id, contributor=ada, cause="absent"),
        "drop-next": Dropped(valuation=job.id, contributor=ben, cause="absent"),
        "drop-as-left": Dropped(valuation=job.id, contributor=ada, cause="left"),
        "leave": NodeLeft(contributor=ada, pool=terms.pool, public_key=key, cause="revoked"),
        "evidence": Measured(valuation=job.id, sha256=digest),
        "too-few": Refunded(
            valuation=job.id, buyer=terms.buyer, amount=terms.budget, cause="too-few-contributors"
        ),
    }
    with stall.market.write() as books:
        file = ValuationFile(valuation_id=job.id, kind="evidence", name=digest, content=b"")
        books.session.add(file)
    sign_anything(stall.market)
    for step in steps.split():
        if step == "roster":
            jobs.record_roster(
                stall.market, job.id, players_of(job, stall.keys), {}, lease=job.lease
            )
        else:
            with stall.market.write() as books:
                last = books.record(events[step])
    with pytest.raises(audit.WrongEntryError, match=why) as caught:
        audit.verify_live(stall.market.engine, stall.verifier_key)
    assert caught.value.index == last
