"""The model that `auto` chose, as it is logged and audited."""

import hashlib
import json

import pytest
from sqlalchemy import select

from fedworth.errors import VerificationError
from fedworth.valuation import method_from_json
from fedworth_marketplace import audit
from fedworth_marketplace.db.records import HandledRequest
from fedworth_marketplace.errors import ConflictError
from fedworth_marketplace.valuations import jobs
from tests.support.logs import Export
from tests.support.market import VALIDATION, outcome_of, players_of

AUTO = {"model": {"name": "auto"}}
CHOICE = jobs.Choice({"name": "trees", "depth": 4}, [])


def begin(stall):
    job = jobs.claim(stall.market)
    return job, jobs.record_roster(
        stall.market, job.id, players_of(job, stall.keys), {}, lease=job.lease
    )


def choose(stall, job, choice=CHOICE):
    jobs.record_choice(stall.market, job.id, choice, lease=job.lease)


def settle(stall, job, seed):
    jobs.settle(stall.market, job.id, outcome_of(job, seed, [1, 2, 3]), lease=job.lease)


@pytest.fixture
def export(stall, tmp_path):
    """An order of `auto`, and then one of a named model."""
    stall.order(overrides=AUTO)
    job, seed = begin(stall)
    choose(stall, job)
    settle(stall, job, seed)
    stall.order()
    stall.play([1, 2, 3])
    audit.export(stall.market.engine, tmp_path / "export")
    return Export(stall, tmp_path / "export")


def test_only_an_order_with_later_settings_logs_later_fields(export):
    assert export.verify().settled == 2
    auto, named = (export.events[export.index("terms", nth)] for nth in (0, 1))
    assert auto.keys() - named.keys() == {"overrides"}
    assert "base_sha256" not in named


def test_a_choice_that_is_missing_or_not_autos_is_caught(export):
    at = export.index("chosen")
    export.events[at]["model"] = {"name": "mlp"}
    export.forge()
    assert export.first_wrong("chooses one of") == at
    del export.events[at]
    export.forge()
    assert export.first_wrong("logged before the evidence") == at


@pytest.mark.parametrize("before", ["roster", "evidence", "payout"])
def test_a_choice_out_of_its_place_is_caught(export, before):
    at = export.index(before)
    export.events.insert(at, export.events[export.index("chosen")])
    export.forge()
    assert export.first_wrong("chosen once, after the roster") == at


def test_a_choice_for_a_named_model_is_caught(export):
    at, chosen = export.index("evidence", 1), export.events[export.index("chosen")]
    export.events.insert(at, chosen | {"valuation": export.events[at]["valuation"]})
    export.forge()
    assert export.first_wrong("name their model") == at


def test_the_marketplace_writes_none_of_these(stall):
    stall.order(overrides=AUTO)
    job, seed = begin(stall)
    with pytest.raises(VerificationError, match="before the evidence"):
        settle(stall, job, seed)
    with pytest.raises(VerificationError, match="chooses one of"):
        choose(stall, job, jobs.Choice({"name": "auto"}, []))
    choose(stall, job)
    with pytest.raises(VerificationError, match="chosen once"):
        choose(stall, job)
    stall.order()
    with pytest.raises(VerificationError, match="name their model"):
        choose(stall, begin(stall)[0])
    assert audit.verify_live(stall.market.engine, stall.verifier_key)


def test_an_idempotency_key_covers_later_fields_and_keeps_its_released_hash(stall):
    stall.order(key="once")
    released = {
        "kind": "terms",
        "pool": stall.pool.id,
        "budget": 10_000,
        "settings": {"method": method_from_json("shapley").to_json()},
        "validation": hashlib.sha256(VALIDATION).hexdigest(),
        "start": None,
        "seed": None,
    }
    stored = select(HandledRequest.fingerprint).where(HandledRequest.idempotency_key == "once")
    with stall.market.read() as session:
        found = session.scalar(stored)
    assert found == hashlib.sha256(json.dumps(released, sort_keys=True).encode()).hexdigest()
    for later in ({"overrides": AUTO}, {"base": VALIDATION}):
        with pytest.raises(ConflictError, match="different request"):
            stall.order(key="once", **later)
