import threading

import pytest
from sqlalchemy import event

from fedworth.errors import VerificationError
from fedworth_marketplace import audit
from tests.support.databases import unprotect
from tests.support.logs import rotate


@pytest.fixture
def traded(stall):
    stall.order()
    stall.play([0.3, 0.1, -0.2])
    rotate(stall.market)
    stall.order(500, base=b"x,y\n4,b\n")
    return stall


def live(stall, since=None):
    return audit.verify_live(stall.market.engine, stall.verifier_key, since)


def test_it_gives_the_verdict_of_an_export(traded, tmp_path):
    audit.export(traded.market.engine, tmp_path / "export")
    offline = audit.verify(tmp_path / "export", traded.verifier_key)
    assert live(traded, tmp_path / "export" / "checkpoint") == offline
    assert offline.balances[traded.buyer.id] == 89_500


SWAP = "UPDATE valuation_files SET content = 'x'"
TAMPERING = [
    ("accounts", "UPDATE accounts SET balance = balance + 1 WHERE id = 'fees'", "fees 2.51 USD"),
    ("accounts", "INSERT INTO accounts VALUES ('buyer_00', 7)", "buyer_00 0.07 USD"),
    ("postings", "UPDATE postings SET amount = -amount WHERE entry = 4", "Entry 4 .*postings"),
    ("postings", "DELETE FROM postings WHERE account_id = 'fees'", "postings are not"),
    ("postings", "INSERT INTO postings VALUES (1, 'fees', 0)", "Entry 1 .*postings"),
    ("log_hashes", "DELETE FROM log_hashes WHERE level = 2 AND position = 1", "Entry 7 .*level 2"),
    ("log_hashes", "UPDATE log_hashes SET digest = 'x' WHERE level = 1", "Entry 1 .*level 1"),
    ("log_hashes", "INSERT INTO log_hashes VALUES (9, 0, 'x')", "hashes that belong to no"),
    ("log_entries", "UPDATE log_entries SET content = '{}' WHERE position = 2", "Entry 2 "),
    ("rotations", "DELETE FROM rotations", "list of key rotations"),
    ("checkpoints", "UPDATE checkpoints SET size = 2 WHERE size = 1", "checkpoint of 2 entries"),
    ("checkpoints", "DELETE FROM checkpoints WHERE size > 5", "nobody signed it"),
    ("charter", "UPDATE charter SET decimals = 0", "misstates"),
    ("valuation_files", f"{SWAP} WHERE kind = 'evidence'", "evidence with the logged"),
    (
        "valuation_files",
        f"{SWAP} WHERE kind = 'validation'",
        "entry 5, .*validation .*another file",
    ),
    ("valuation_files", f"{SWAP} WHERE kind = 'base'", "base .*another file"),
]
# Other tables refer to the rows of these two, so they cannot be emptied.
MENDING = {
    "accounts": [
        "DELETE FROM accounts WHERE id NOT IN (SELECT id FROM honest)",
        "UPDATE accounts SET balance = (SELECT balance FROM honest WHERE id = accounts.id)",
    ],
    "log_entries": [
        "UPDATE log_entries SET content = (SELECT content FROM honest WHERE position = 2) "
        "WHERE position = 2"
    ],
}


def test_a_database_that_departs_from_its_log_is_caught(traded):
    engine = traded.market.engine
    unprotect(engine)

    def run(*statements):
        with engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    for table, statement, why in TAMPERING:
        run(f"CREATE TABLE honest AS SELECT * FROM {table}", statement)
        with pytest.raises(VerificationError, match=why):
            live(traded)
        run(
            *MENDING.get(
                table, [f"DELETE FROM {table}", f"INSERT INTO {table} SELECT * FROM honest"]
            )
        )
        run("DROP TABLE honest")
    assert live(traded).settled == 1


def test_it_reads_one_snapshot_while_others_write(traded):
    before, auditor = live(traded), threading.current_thread()

    @event.listens_for(traded.market.engine, "after_cursor_execute")
    def deposit_after_each_query(connection, cursor, statement, *_):
        if threading.current_thread() is auditor and statement.startswith("SELECT"):
            writer = threading.Thread(target=traded.deposit, args=(1,))
            writer.start()
            writer.join()

    assert live(traded) == before
    event.remove(traded.market.engine, "after_cursor_execute", deposit_after_each_query)
    assert live(traded).entries > before.entries + 5
