import logging
from datetime import timedelta

from sqlalchemy import select

from fedworth.valuation import method_from_json
from fedworth_marketplace import audit
from fedworth_marketplace.db.records import ValuationFile, now
from fedworth_marketplace.valuations import orders, retention
from fedworth_server.jobs.retention import sweeping
from tests.support.live import eventually
from tests.support.market import Stall

# Long enough for pages of its own.
ROWS, WEIGHTS = b"a patient's row\n" * 5000, b"the buyer's weights" * 5000
BASE = b"the buyer's own row\n" * 5000


def order(stall, key):
    settings = {"method": method_from_json("shapley").to_json()}
    asked = orders.Order("pool", 100, settings, "mine.csv", ROWS, start=WEIGHTS, base=BASE)
    with stall.market.write() as books:
        return orders.place(books, stall.buyer.id, asked, idempotency_key=key).id


def kinds(stall, valuation):
    query = select(ValuationFile.kind).where(ValuationFile.valuation_id == valuation)
    with stall.market.read() as session:
        return set(session.scalars(query))


def test_uploads_go_when_their_days_are_up_and_the_audit_still_passes(tmp_path, database):
    stall = Stall(tmp_path, database=database, validation_days=3)
    ended, queued = order(stall, "1"), order(stall, "2")
    stall.play([1, 2, 3])
    due = stall.valuation(ended).ended_at + timedelta(days=3)
    assert retention.sweep(stall.market, due - timedelta(seconds=1)) == []
    assert retention.sweep(stall.market, due) == [ended]
    assert retention.sweep(stall.market, now() + timedelta(days=999)) == []
    assert (kinds(stall, ended), kinds(stall, queued)) == (
        {"evidence", "model"},
        {"validation", "start", "base"},
    )
    assert audit.verify_live(stall.market.engine, stall.verifier_key).settled == 1
    stall.market.engine.dispose()


def test_a_running_server_leaves_only_the_hash_in_sqlites_files(tmp_path, caplog):
    def stored():
        return b"".join(path.read_bytes() for path in tmp_path.glob("market.db*"))

    stall = Stall(tmp_path, validation_days=0)
    ended = order(stall, "1")
    stall.play([1, 2, 3])
    assert b"a patient's row" in stored()
    caplog.set_level(logging.INFO)
    with sweeping(stall.market):
        # A reader of the database could leave the journal as it is until the next sweep.
        eventually(lambda: f"{ended} were deleted" in caplog.text)
    assert "validation" not in kinds(stall, ended)
    assert b"a patient's row" not in stored()
    assert b"the buyer's weights" not in stored()
    assert b"the buyer's own row" not in stored()
    assert orders.sha256(ROWS).encode() in stored()
