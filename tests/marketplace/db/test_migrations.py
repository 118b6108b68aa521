from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import UTC, datetime

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import MetaData, Table, inspect, select
from sqlalchemy.orm import Session

from fedworth.errors import InputError
from fedworth_marketplace.db.database import connect
from fedworth_marketplace.db.records import Pool, Record
from fedworth_marketplace.parties.pools import Rules
from fedworth_migrations import configure, upgrade


@pytest.fixture
def engine(database):
    engine = connect(database)
    yield engine
    engine.dispose()


def constraints(engine):
    found = inspect(engine)
    return {
        table: (found.get_pk_constraint(table), found.get_check_constraints(table))
        for table in Record.metadata.tables
    }


def test_the_revisions_give_exactly_the_models(engine):
    Record.metadata.create_all(engine)
    declared = constraints(engine)
    Record.metadata.drop_all(engine)
    upgrade(engine)
    upgrade(engine)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Record.metadata) == []
    # Alembic's comparison leaves these out.
    assert constraints(engine) == declared


def test_a_pool_of_the_first_release_keeps_its_model_and_its_payout_rule(engine):
    row = {"id": "pool_1", "name": "old", "schema": {}, "created_at": datetime.now(UTC)}
    with engine.begin() as connection:
        command.upgrade(configure(connection), "0003")
        pools = Table("pools", MetaData(), autoload_with=connection)
        rules = {name: rule for name, rule in asdict(Rules()).items() if name in pools.c}
        connection.execute(pools.insert().values(row | rules))
    upgrade(engine)
    with Session(engine) as session:
        kept = session.execute(select(Pool.name, Pool.default_model, Pool.payout_rule)).all()
    assert kept == [("old", None, "proportional")]


def test_servers_that_start_together_migrate_once(engine):
    with ThreadPoolExecutor(4) as starts:
        list(starts.map(upgrade, [engine] * 4))
    assert set(inspect(engine).get_table_names()) == {*Record.metadata.tables, "alembic_version"}


def test_a_newer_database_is_left_alone(engine):
    upgrade(engine)
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="newer fedworth"):
        upgrade(engine)
