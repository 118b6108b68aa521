import pytest
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError, OperationalError

from fedworth.errors import InputError
from fedworth_marketplace.db import database as databases
from fedworth_marketplace.db.database import connect, transaction
from fedworth_marketplace.db.faults import Fault, fault_of
from fedworth_marketplace.db.records import Record
from fedworth_marketplace.money import accounts
from tests.support.databases import unprotect

LEDGER = ("log_entries", "log_hashes", "checkpoints", "postings", "handled_requests")


def run(engine, statement):
    with engine.begin() as connection:
        return connection.exec_driver_sql(statement).rowcount


def test_the_database_refuses_to_change_the_ledger(stall):
    engine = stall.market.engine
    for table in LEDGER:
        column = Record.metadata.tables[table].columns[0].name
        own_way = {
            "sqlite": f"INSERT OR REPLACE INTO {table} SELECT * FROM {table}",
            "postgresql": f"TRUNCATE {table} CASCADE",
        }
        changes = (f"UPDATE {table} SET {column} = {column}", f"DELETE FROM {table}")
        for statement in (*changes, own_way[engine.dialect.name]):
            with pytest.raises(IntegrityError, match="append-only"):
                run(engine, statement)
    unprotect(engine)
    assert run(engine, "DELETE FROM postings") == 2


def test_the_database_refuses_an_overdraft(stall):
    with pytest.raises(IntegrityError, match="no_overdraft"):
        run(stall.market.engine, "UPDATE accounts SET balance = -1")


def test_a_reader_sees_one_snapshot_while_others_write(stall):
    with stall.market.read() as session:
        before = accounts.balance(session, "outside")
        stall.deposit(5)
        assert accounts.balance(session, stall.buyer.id) == -before == 100_000
    assert stall.balance() == 100_005


def test_text_with_nul_finds_nothing_or_is_refused(stall):
    if stall.market.engine.dialect.name == "sqlite":
        assert stall.balance("a\0b") == 0
    else:
        with pytest.raises(InputError, match="NUL"):
            stall.balance("a\0b")


@pytest.mark.parametrize("url", ["mysql://me:secret@db/x", "secret", "postgresql://h:secret/x"])
def test_a_wrong_url_is_refused_without_showing_it(url):
    with pytest.raises(InputError, match="postgresql://USER") as refusal:
        connect(url)
    assert "secret" not in str(refusal.value)


def test_a_writer_waits_only_so_long_for_another(database, monkeypatch):
    monkeypatch.setattr(databases, "_LOCK_WAIT_MILLISECONDS", 100)
    engine = connect(database)
    with transaction(engine, writes=True) as hung:
        hung.connection()
        with pytest.raises(OperationalError) as caught, transaction(engine, writes=True) as second:
            second.connection()
    engine.dispose()
    assert fault_of(caught.value) is Fault.LOCKED


def test_postgresql_ends_a_hung_writer_so_that_the_next_gets_through(postgres_url, monkeypatch):
    engine = connect(postgres_url)
    monkeypatch.setattr(databases, "_IDLE_WRITER_MILLISECONDS", 500)

    def hang():
        with transaction(engine, writes=True) as hung:
            hung.execute(text("CREATE TABLE lost (n int)"))
            monkeypatch.undo()
            with transaction(engine, writes=True) as second:
                assert second.scalar(text("SELECT to_regclass('lost')")) is None
            hung.execute(text("SELECT 1"))

    with pytest.raises(OperationalError):
        hang()
    engine.dispose()


@pytest.mark.parametrize(("given", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_a_commit_on_postgresql_is_durable_whatever_the_default(postgres_url, given, used):
    engine, show = connect(postgres_url), text("SHOW synchronous_commit")
    run(engine, f"ALTER DATABASE {engine.url.database} SET synchronous_commit = {given}")
    engine.dispose()
    for _ in range(7):
        with transaction(engine, writes=True) as writer, transaction(engine) as reader:
            assert (reader.scalar(show), writer.scalar(show)) == (given, used)
    engine.dispose()
