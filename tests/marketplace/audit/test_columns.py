"""Every column of every table is held to the log, or is listed here with the reason why not."""

import re
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta

import pytest
from sqlalchemy import JSON, delete, insert, select, update

from fedworth.errors import VerificationError
from fedworth.proofs import sign_participation
from fedworth_marketplace import audit
from fedworth_marketplace.db.records import Record
from fedworth_marketplace.parties import nodes, pools, principals
from fedworth_marketplace.valuations import challenges, jobs, rosters
from tests.support import money
from tests.support.databases import unprotect
from tests.support.logs import rotate
from tests.support.market import SCHEMA, Stall, outcome_of, players_of

UNLOGGED = {
    "Access is no part of the log, which holds no secret": "api_keys sign_ins invitations",
    "Only keeps a repeated request from being carried out again": "handled_requests",
    "The log names nobody, and a name may be changed": "principals.name pools.name",
    "A listing's text and dates, which no order depends on": (
        "principals.created_at pools.created_at pools.description pools.column_notes "
        "nodes.ask nodes.row_count nodes.data_month"
    ),
    "Says only that the rules changed; the rules are held": "pools.changed_at",
    "A running job's progress and claim, which change without an entry": (
        "valuations.started_at valuations.planned_rounds valuations.expected_at leases.number "
        "leases.expires_at leases.working leases.crashes leases.inputs"
    ),
    "Work in progress. What comes of it is the evidence, which a challenge checks": (
        "saved_batches.number saved_batches.content"
    ),
}
EXEMPT = {name for names in UNLOGGED.values() for name in names.split()}
DISPENSABLE = ("saved_batches", "checkpoints")
"""A job trains again what was not saved, and the latest checkpoint covers all before it."""
COLUMNS = [column for table in Record.metadata.sorted_tables for column in table.columns]

ADVICE = """
If the log states or commits to this fact, compare the column with it in
`fedworth_marketplace/audit/*_rows.py`, and have `trade` in this file fill it.
If not, add the column or its table to UNLOGGED in this file, with the reason."""


def trade(stall):
    """Leaves rows in each table that the log governs. Returns which to edit, if not the first."""
    market, (ada, ben, cyd, dan) = stall.market, stall.contributors

    def begin(**order):
        stall.order(**order)
        job = jobs.claim(market)
        players = [
            replace(
                player,
                participations=[
                    sign_participation(key, job.terms_hash, bytes(32), None, bytes(32))
                ],
            )
            for player, key in zip(
                players_of(job, stall.keys)[:3], stall.keys.values(), strict=False
            )
        ]
        seed = jobs.record_roster(market, job.id, players, {dan: "Not today."}, lease=job.lease)
        drop = {cyd: rosters.Drop("absent", "It was away.")}
        rosters.record_drops(market, job.id, drop, lease=job.lease, keep_batches=True)
        jobs.save_batch(market, job.id, b"utilities", lease=job.lease)
        outcome = outcome_of(job, seed, [3, 2])
        challenges.commit(market, job.id, outcome.evidence, lease=job.lease)
        return job, outcome

    begin(budget=500)
    job, outcome = begin(base=b"x,y\n4,b\n", base_name="base.csv")
    outcome = replace(outcome, row_vectors=b"vectors", challenge=jobs.Challenge(1, b"transcript"))
    jobs.settle(market, job.id, outcome, lease=job.lease)
    money.register(stall, ada)
    money.confirm(stall, money.register(stall, ada, destination="Another").entry)
    money.reverse(stall, money.mark(stall, money.close(stall)[ada].id, "paid").entry)
    rotate(market)
    with market.write() as books:
        operator = principals.identify(books.session, "fwk_operator")
        *_, last = nodes.page(books.session, stall.operator, "", 10)
        nodes.remove(books, operator, last.id)
        pools.create(books, "other", SCHEMA, pools.Rules())
        pool = pools.get(books.session, "pool")
        pools.change(books, pool, replace(pools.rules_of(pool), licence="CC0"), closed=True)
    return {
        "valuations": {"id": job.id},
        "seats": {"valuation_id": job.id, "contributor_id": ben},
        "valuation_files": {"valuation_id": job.id, "kind": "model"},
        "pools": {"id": stall.pool.id},
        "principals": {"id": ada},
        "nodes": {"id": last.id},
        "log_hashes": {"level": 1, "position": 2},
    }


@contextmanager
def unguarded(engine):
    """A connection of the database's owner, for whom no foreign key holds."""
    with engine.connect() as connection:
        on_sqlite = engine.dialect.name == "sqlite"
        off = "PRAGMA foreign_keys = OFF" if on_sqlite else "SET session_replication_role = replica"
        connection.connection.cursor().execute(off)
        connection.connection.commit()
        yield connection
        connection.invalidate()


def edited(connection, column, stored):
    """Another value of the column's type. For a reference, that of another row if there is one."""
    for key in column.foreign_keys:
        unused = select(key.column).where(
            key.column.not_in(select(column).where(column.is_not(None)))
        )
        if (other := connection.scalar(unused.order_by(key.column).limit(1))) is not None:
            return other
    kind = getattr(column.type, "impl_instance", column.type).python_type
    if isinstance(column.type, JSON):
        return [*stored, "loo"] if isinstance(stored, list) else dict.fromkeys(stored or "x", 1)
    if kind is datetime:
        return (stored or datetime.now().astimezone()) + timedelta(days=1)
    if kind is bool:
        return not stored
    return (stored or kind()) + {int: 900, float: 0.5, str: "0", bytes: b"0"}[kind]


def change(connection, statement, row):
    where = [key == row[key.name] for key in statement.table.primary_key]
    assert connection.execute(statement.where(*where)).rowcount == 1
    connection.commit()


def names(fault, table, *rows):
    """Whether it has the row's key, as it was or is. An entry's index stands for its rows."""
    if table.name == "charter":
        return "charter" in fault
    if table.name == "log_hashes":
        return "hash at level 1" in fault
    keys = {str(row[key.name]) for row in rows for key in table.primary_key}
    return any(re.search(rf"\b{re.escape(key)}\b", fault) for key in keys)


def fault_of(stall):
    try:
        audit.verify_live(stall.market.engine, stall.verifier_key)
    except VerificationError as fault:
        return str(fault)
    return None


def test_any_edit_or_deletion_fails_the_audit_which_names_the_record(tmp_path, database):
    stall = Stall(tmp_path, ("Ada", "Ben", "Cyd", "Dan"), database, fee_basis_points=250)
    chosen, engine, missed = trade(stall), stall.market.engine, []

    def expect_fault(what, table, *rows):
        if (fault := fault_of(stall)) is None:
            missed.append(f"{what}: the audit passed")
        elif not names(fault, table, *rows):
            missed.append(f"{what}: the audit did not name the record. {fault}")

    unprotect(engine)
    with unguarded(engine) as connection:
        for table in Record.metadata.sorted_tables:
            if table.name in EXEMPT:
                continue
            rows = select(table).filter_by(**chosen.get(table.name, {}))
            row = connection.execute(rows.order_by(*table.primary_key)).mappings().first()
            if row is None:
                missed.append(f"{table}: `trade` leaves no row to edit")
                continue
            for column in table.columns:
                if str(column) not in EXEMPT:
                    forged = {**row, column.name: edited(connection, column, row[column.name])}
                    change(connection, update(table).values(forged), row)
                    expect_fault(f"An edit of {column}", table, row, forged)
                    change(connection, update(table).values(dict(row)), forged)
            if table.name not in DISPENSABLE:
                change(connection, delete(table), row)
                if fault_of(stall) is None:
                    missed.append(f"A deletion from {table}: the audit passed")
                connection.execute(insert(table).values(dict(row)))
                connection.commit()
    assert fault_of(stall) is None
    engine.dispose()
    if missed:
        pytest.fail("\n".join([*missed, ADVICE]), pytrace=False)


def test_each_exception_is_of_a_table_or_a_column_that_exists():
    assert {*map(str, COLUMNS), *Record.metadata.tables} >= EXEMPT
