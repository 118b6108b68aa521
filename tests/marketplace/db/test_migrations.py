from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect, select
from sqlalchemy.orm import Session

from fedworth.errors import InputError
from fedworth_marketplace.db.database import connect
from fedworth_marketplace.db.records import Pool, Record
from fedworth_marketplace.parties.pools import Rules
from fedworth_migrations import upgrade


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


def test_a_pool_of_the_first_release_gets_no_default_model(engine):
    upgrade(engine)
    with Session(engine) as session, session.begin():
        session.add(Pool(id="pool_1", name="old", schema={}, **asdict(Rules())))
    with engine.begin() as connection:
        connection.exec_driver_sql("ALTER TABLE pools DROP COLUMN default_model")
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0003'")
    upgrade(engine)
    with Session(engine) as session:
        assert session.execute(select(Pool.name, Pool.default_model)).all() == [("old", None)]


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
