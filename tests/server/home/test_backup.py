import shutil
from contextlib import closing

import httpx
import pytest
from sqlalchemy import event, select

from fedworth.errors import InputError
from fedworth_client import ApiError, Client, ForkError
from fedworth_marketplace import audit
from fedworth_marketplace.db.copying import copy_tables
from fedworth_marketplace.db.records import Record
from fedworth_marketplace.errors import BehindError
from fedworth_marketplace.ledger import log
from fedworth_server.home.backup import back_up, restore
from fedworth_server.home.folder import open_home, read_home, rotate_key, verifier_key
from tests.server.home.test_keys import audited, deposit
from tests.support import logs
from tests.support.market import play
from tests.support.market_server import serving, stock


def contents(engine):
    with engine.connect() as connection:
        return {
            table.name: sorted(map(repr, connection.execute(select(table))))
            for table in Record.metadata.sorted_tables
        }


def latest(home):
    with home.market.read() as session:
        return log.latest_checkpoint(session).note


def test_a_restored_marketplace_is_the_same_and_goes_on(tmp_path, database, new_postgres_database):
    # A time must keep its instant, whatever zone the database answers in.
    zoned = "?options=-c%20timezone%3DAsia/Tokyo"
    on_sqlite = database.startswith("sqlite")
    database += "" if on_sqlite else zoned
    with serving(tmp_path, database=database) as served:
        with Client(served.address, stock(served)) as buyer:
            ended, _ = (buyer.submit("pool", served.validation, budget=400) for _ in range(2))
        play(served.market, served.keys, [1, 1, 2])
        size = back_up(served.home.folder, tmp_path / "backup", database)
        before = contents(served.market.engine)
    files = before["valuation_files"]
    files.remove(next(row for row in files if ended.id in row and "'validation'" in row))

    for name, target in (("sqlite", None), ("postgresql", new_postgres_database() + zoned)):
        assert restore(tmp_path / "backup", tmp_path / name, target) == size
        with read_home(tmp_path / name, target) as engine:
            assert contents(engine) == before
    with closing(open_home(tmp_path / name, database=target)) as home:
        deposit(home)
        assert audited(home).entries == size + 1
    with pytest.raises(InputError, match="already holds a marketplace"):
        restore(tmp_path / "backup", tmp_path / "again", target)
    with pytest.raises(InputError, match="not empty"):
        restore(tmp_path / "backup", tmp_path / "home")
    # A copied row would not advance one of PostgreSQL's sequences.
    assert all(table.autoincrement_column is None for table in Record.metadata.sorted_tables)


def test_a_backup_is_one_moment_of_a_server_that_writes(tmp_path, database, monkeypatch):
    def with_a_deposit_after_each_query(source, target):
        event.listen(source, "after_cursor_execute", lambda *_: deposit(home))
        copy_tables(source, target)

    monkeypatch.setattr("fedworth_server.home.backup.copy_tables", with_a_deposit_after_each_query)
    with closing(open_home(tmp_path / "home", database=database)) as home:
        size = back_up(home.folder, tmp_path / "backup", database)
        assert audited(home).entries > size + 5
    with read_home(tmp_path / "backup") as engine:
        assert audit.verify_live(engine, verifier_key(tmp_path / "backup")).entries == size


@pytest.fixture
def stale(tmp_path):
    """A backup of size 1, and the checkpoint of size 3 that came after it."""
    with closing(open_home(tmp_path / "home")) as home:
        back_up(home.folder, tmp_path / "stale")
        deposit(home)
        deposit(home)
        (tmp_path / "kept").write_bytes(latest(home).encode())
    return tmp_path / "stale"


def test_a_restored_home_is_stopped_by_the_mark_outside_it(tmp_path, stale):
    shutil.rmtree(tmp_path / "home")
    with pytest.raises(BehindError, match="published with 3 entries"):
        restore(stale, tmp_path / "home")
    for sign in (open_home, rotate_key):
        with pytest.raises(BehindError, match="database, with 1,"):
            sign(tmp_path / "home")


def test_a_restored_database_is_stopped_by_the_mark_in_the_home(tmp_path, stale, monkeypatch):
    monkeypatch.setenv("FEDWORTH_STATE", str(tmp_path / "a new container"))
    with pytest.raises(BehindError):
        open_home(tmp_path / "home", database=f"sqlite:///{stale / 'marketplace.db'}")
    open_home(tmp_path / "home").close()


def test_a_new_machine_is_stopped_by_a_checkpoint_given_to_the_restore(
    tmp_path, stale, monkeypatch
):
    monkeypatch.setenv("FEDWORTH_STATE", str(tmp_path / "a new machine"))
    with pytest.raises(BehindError, match="handed-in"):
        restore(stale, tmp_path / "new", since=[tmp_path / "kept"])


def test_a_database_that_is_rolled_back_under_a_server_stops_it(tmp_path):
    with serving(tmp_path, guarded=True) as served:
        stock(served)
        roll_back = logs.back_up(served.home, guarded=True)
        served.operator.deposit("Acme", 1)
        back_up(served.home.folder, tmp_path / "newer")
        roll_back()
        with pytest.raises(BehindError):
            deposit(served.home)
        with pytest.raises(ApiError, match="signs nothing"):
            served.operator.deposit("Acme", 2)
        assert httpx.get(f"{served.address}/readyz", trust_env=False, timeout=60).status_code == 503
    # A newer backup mends it, and nobody's alarm has been raised.
    restore(tmp_path / "newer", tmp_path / "mended" / "home")
    with serving(tmp_path / "mended", guarded=True) as served:
        assert served.operator.deposit("Acme", 2).balance == 100_003


def test_a_participant_stops_a_server_that_lost_both_marks(tmp_path, monkeypatch):
    with serving(tmp_path, guarded=True) as served:
        key = stock(served)
        back_up(served.home.folder, tmp_path / "stale")
        served.operator.deposit("Acme", 1)
        with Client(served.address, key) as buyer:
            buyer.account()
        lost = {"checkpoint": latest(served.home)}

    def hand_in(body):
        headers = {"Authorization": f"Bearer {key}"}
        url = f"{served.address}/v1/log/checkpoints"
        return httpx.post(url, headers=headers, json=body, trust_env=False, timeout=60)

    with monkeypatch.context() as patch:
        patch.setenv("FEDWORTH_STATE", str(tmp_path / "a new machine"))
        restore(tmp_path / "stale", tmp_path / "new" / "home")
        with serving(tmp_path / "new", guarded=True) as served:
            forged = {"checkpoint": lost["checkpoint"].replace("\n6\n", "\n9\n")}
            assert hand_in(forged).status_code == 422
            assert hand_in({"checkpoint": latest(served.home)}).json() == {"holds": True}
            served.market.check_published()

            patch.undo()
            with Client(served.address, key) as buyer, pytest.raises(ForkError):
                buyer.account()
            with pytest.raises(BehindError, match="handed-in"):
                deposit(served.home)

            patch.setenv("FEDWORTH_STATE", str(tmp_path / "a new machine"))
            rotate_key(served.home.folder, accept_loss=True)
            assert hand_in(lost).status_code == 422
            deposit(served.home)
            assert audited(served.home).rotations == 1
