"""A node's rows from SQLite and PostgreSQL."""

import traceback
from contextlib import contextmanager

import pytest
from sqlalchemy import NullPool, create_engine, make_url

from fedworth.errors import InputError
from fedworth.tables import Column, Schema, conform, limits, read_table
from fedworth.tables.dialect import Dialect
from fedworth.tables.fixing import fixed_dialect
from fedworth_client.node.database import PASSWORD, source_from
from fedworth_client.node.folder import read_rows

COLUMNS = (
    *(Column(name, "number") for name in ("age", "dose")),
    Column("seen", "date"),
    Column("pain", "text", ("mild", "severe")),
    Column("note", "words"),
)
SCHEMA = Schema(COLUMNS, "ill", ("no", "yes"))
SAME = b"""age,dose,seen,pain,note,ill
61,1.25,2024-01-31 18:00,mild,100% fine: at rest,yes
,0.125,,severe,,no
"""
SECRET = "s3cr@t/ 5%"


@contextmanager
def owning(url):
    own = url.replace("postgresql:", "postgresql+psycopg:")
    with create_engine(own, poolclass=NullPool).begin() as connection:
        yield lambda sql: connection.exec_driver_sql(sql, execution_options={"no_parameters": True})


def fill(url):
    with owning(url) as run:
        columns = "age integer, dose numeric(6, 3), seen timestamp, pain text, note text, ill text"
        run(f"CREATE TABLE patients (id bigint, {columns})")
        run(
            "INSERT INTO patients VALUES (2, NULL, 0.125, NULL, 'Severe', NULL, 'no'),"
            " (1, 61, 1.25, '2024-01-31 18:00:00', 'mild', '100% fine: at rest', 'yes')"
        )
    return url


def rows_of(url, query="SELECT * FROM patients", dialect=None):
    return read_rows(source_from(url, query), SCHEMA, dialect or Dialect())


def test_a_query_gives_the_rows_of_the_same_file(database):
    query = "-- all\nWITH p AS (SELECT * FROM patients) SELECT * FROM p WHERE ill NOT LIKE '%:x%';"
    expected = conform(read_table(SAME), SCHEMA).digest()
    assert rows_of(fill(database), query).digest() == expected
    fixed = fixed_dialect(source_from(database, query).read(), SCHEMA)
    assert rows_of(database, query, fixed).digest() == expected


def test_no_query_can_write(database):
    fill(database)
    for query in (
        "DELETE FROM patients",
        "WITH p AS (SELECT 1) DELETE FROM patients RETURNING *",
        "WITH p AS (DELETE FROM patients RETURNING *) SELECT * FROM p",
        "SELECT * FROM patients; COMMIT; DELETE FROM patients; COMMIT",
        "SELECT * INTO copied FROM patients",
    ):
        with pytest.raises(InputError, match=r"only reads|Cannot read"):
            rows_of(database, query)
    assert len(rows_of(database)) == 2


def test_postgresql_lets_no_function_write_and_names_a_column_of_lists(postgres_url):
    with owning(fill(postgres_url)) as run:
        run("CREATE SEQUENCE counter")
    with pytest.raises(InputError, match="read-only transaction"):
        rows_of(postgres_url, "SELECT nextval('counter'), * FROM patients")
    assert len(rows_of(postgres_url, "SELECT ARRAY[1, 2] AS unused, * FROM patients")) == 2
    with pytest.raises(InputError, match="column 'age': it holds lists"):
        rows_of(postgres_url, "SELECT ARRAY[age] AS age, dose, seen, pain, note, ill FROM patients")


def test_a_fault_is_named(database, monkeypatch):
    fill(database)
    for query, message in {
        "SELECT * FROM patience": "Cannot read .*patience",
        "SELECT * FROM patients WHERE age > 99": "gives no rows",
        "SELECT age FROM patients": "the query has no column 'dose'",
        "SELECT *, 1 AS age FROM patients": "both named 'age'",
    }.items():
        with pytest.raises(InputError, match=message):
            rows_of(database, query)
    monkeypatch.setattr(limits, "MAX_LINES", 1)
    with pytest.raises(InputError, match="over the limit of 1 rows"):
        rows_of(database)


def test_sqlite_is_found_from_another_folder_and_never_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="unable to open"):
        rows_of("sqlite:///my rows.db")
    assert not list(tmp_path.iterdir())
    source = source_from(fill("sqlite:///my rows.db"), "SELECT * FROM patients")
    monkeypatch.chdir(tmp_path.parent)
    assert len(source.read()) == 2


def refusal(url, query="SELECT * FROM patients"):
    with pytest.raises(InputError) as raised:
        rows_of(url, query)
    assert raised.value.__context__ is None
    return "".join(traceback.format_exception_only(raised.value))


def test_the_password_comes_from_the_environment_and_is_never_shown(postgres_url, monkeypatch):
    with owning(fill(postgres_url)) as run:
        run(f"DROP ROLE IF EXISTS guarded; CREATE ROLE guarded LOGIN PASSWORD '{SECRET}'")
        run("GRANT pg_read_all_data TO guarded")
    url = str(make_url(postgres_url).set(username="guarded"))
    assert f"The password is read from {PASSWORD}" in refusal(url)
    monkeypatch.setenv(PASSWORD, "hunter2")
    assert "authentication failed" in (said := refusal(url))
    assert "hunter2" not in said
    monkeypatch.setenv(PASSWORD, SECRET)
    assert len(rows_of(url)) == 2
    assert SECRET not in refusal(url, f"SELECT CAST('{SECRET}' AS integer)")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@host/name",
        "postgresql://me:hunter2@x@host/name",
        "postgresql://me:hunter2/name",
        "postgresql://me@host/name?password=hunter2",
        "mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Dhunter2",
        "mssql+pyodbc://host;UID=me;PWD=hunter2",
        "postgresql://me@host/name&password=hunter2",
        "postgresql://me%3Ahunter2@host/name",
        "oracle://me/hunter2@host",
        "not a url://me:hunter2@host",
    ],
)
def test_a_password_in_the_url_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match=f"{PASSWORD}|not a database's URL") as raised:
        source_from(url, "SELECT 1")
    assert "hunter2" not in str(raised.value)
    assert raised.value.__context__ is None


@pytest.mark.parametrize(
    "url", ["postgresql://me%40corp@host:5432/tokens", "postgresql://host:5432/name?user=me%40corp"]
)
def test_a_url_without_a_password_is_kept(url):
    assert source_from(url, "SELECT 1").url == url


def test_a_url_and_a_query_need_each_other():
    with pytest.raises(InputError, match="needs a query"):
        source_from("sqlite:///rows.db", None)
    with pytest.raises(InputError, match="--query needs a database's URL"):
        source_from("rows.csv", "SELECT 1")
