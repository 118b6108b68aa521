"""A full disk is reported as that, and the server goes on once there is room."""

import tempfile
from functools import partial
from pathlib import Path

import httpx
import pytest
from sqlalchemy import event

from fedworth_client import ApiError, Client
from fedworth_server.observability import disk
from tests.server.api.test_api import assert_problem
from tests.support.market_server import serving, stock

POSTGRESQL_FULL = """
CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN RAISE disk_full; END';
CREATE TRIGGER no_room BEFORE INSERT ON valuation_files EXECUTE FUNCTION no_room()"""


def fill(engine):
    """Leaves the database no room for an upload. Returns a function that makes room again."""

    def run(statement):
        with engine.begin() as connection:
            connection.exec_driver_sql(statement)

    def cap(connection, _):
        connection.execute("PRAGMA max_page_count = 1")

    def uncap():
        event.remove(engine, "connect", cap)
        engine.dispose()

    if engine.dialect.name == "postgresql":
        run(POSTGRESQL_FULL)
        return partial(run, "DROP FUNCTION no_room CASCADE")
    event.listen(engine, "connect", cap)
    engine.dispose()
    return uncap


def test_readiness_and_callers_name_a_full_disk(tmp_path, database, monkeypatch):
    with (
        serving(tmp_path, database=database) as served,
        Client(served.address, stock(served)) as buyer,
    ):
        ready = partial(httpx.get, f"{served.address}/readyz", trust_env=False, timeout=60)
        served.validation.write_text("x,y\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(9999)))
        order = partial(buyer.submit, "pool", served.validation, budget=700)
        make_room = fill(served.market.engine)
        with pytest.raises(ApiError, match="disk is full"):
            order()
        assert_problem(ready(), 503, "disk is full")

        make_room()
        monkeypatch.setattr(disk, "REMEMBERED_SECONDS", 0)
        assert ready().status_code == 200
        order()
        assert (buyer.account().balance, served.operator.audit().open) == (99_300, 1)
        if database.startswith("sqlite"):
            monkeypatch.setattr(disk, "LEAST_FREE_BYTES", 2**62)
            assert_problem(ready(), 503, "disk is full")


def test_an_upload_that_cannot_be_spooled_is_not_blamed_on_its_sender(
    tmp_path, monkeypatch, missing
):
    if not (full := Path("/dev/full")).exists():
        missing("needs /dev/full")
    with serving(tmp_path) as served, Client(served.address, stock(served)) as buyer:
        served.validation.write_text("x,y\n" + "1,a\n2,b\n" * 200_000)
        monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: full.open("r+b", buffering=0))
        with pytest.raises(ApiError, match="disk is full"):
            buyer.submit("pool", served.validation, budget=700)
