"""Nothing is signed or sent to the bank on the word of a table that was edited."""

import hashlib

import pytest

from fedworth import proofs
from fedworth.errors import VerificationError
from fedworth_marketplace import audit
from fedworth_marketplace.errors import DamagedError
from fedworth_marketplace.ledger import entries, log
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.money import payments
from fedworth_marketplace.valuations import jobs
from tests.support import money
from tests.support.databases import unprotect
from tests.support.market import Stall, begin, outcome_of


def run(stall, statement):
    with stall.market.engine.begin() as connection:
        assert connection.exec_driver_sql(statement).rowcount


def exported(stall, folder):
    audit.export(stall.market.engine, folder / "export")
    return audit.verify(folder / "export", stall.verifier_key)


@pytest.fixture
def closed(stall):
    """Ada's payment of 48.75 is pending, and Ben's of 29.25 is paid."""
    stall.order()
    stall.play([5, 3, 2])
    ada, ben, _ = stall.contributors
    money.register(stall, ada, "Ada Clinic", "XX11")
    money.register(stall, ben)
    made = money.close(stall)
    stall.payment, stall.paid = made[ada], money.mark(stall, made[ben].id, "paid")
    unprotect(stall.market.engine)
    return stall


def test_an_edited_payment_reaches_neither_the_bank_nor_the_log(closed, tmp_path):
    payment, size = closed.payment, closed.log_size()
    for column, forged, honest in (
        ("amount", 944753, 4875),
        ("amount", 1, 4875),
        ("destination", "'XX66'", "'XX11'"),
        ("payee", "'Mallory'", "'Ada Clinic'"),
    ):
        run(closed, f"UPDATE payments SET {column} = {forged} WHERE id = '{payment.id}'")
        with pytest.raises(DamagedError, match=payment.id):
            payments.to_pay(closed.market, payment.batch_id)
        with pytest.raises(DamagedError, match=payment.id):
            money.mark(closed, payment.id, "paid")
        with pytest.raises(VerificationError, match=f"{payment.id}.*'Ada' .*`{column}`"):
            audit.verify_live(closed.market.engine, closed.verifier_key)
        run(closed, f"UPDATE payments SET {column} = {honest} WHERE id = '{payment.id}'")
    assert [each.amount for each in payments.to_pay(closed.market, payment.batch_id)] == [4875]

    assert exported(closed, tmp_path).entries == size
    opened = f"{payment.salt}\nAda Clinic\nXX11".encode()
    logged = (tmp_path / "export" / "entries.jsonl").read_text()
    assert logged.count(hashlib.sha256(opened).hexdigest()) == 2

    # Without its mark's postings, every table says that Ben is still to be paid.
    run(closed, f"DELETE FROM postings WHERE entry = {closed.paid.entry}")
    run(closed, f"UPDATE accounts SET balance = 2925 WHERE id = '{closed.paid.payment.id}'")
    with pytest.raises(DamagedError, match=f"whether {closed.paid.payment.id} is pending"):
        payments.to_pay(closed.market, payment.batch_id)
    with pytest.raises(DamagedError, match="already marked"):
        money.mark(closed, closed.paid.payment.id, "paid")


def settle(stall):
    job, _ = stall.running
    stored = stall.valuation(job.id).seed
    jobs.settle(stall.market, job.id, outcome_of(job, stored, [1, 2, 3]), lease=job.lease)


def pay_again(stall):
    money.mark(stall, stall.payment.id, "returned")
    size = stall.log_size()
    try:
        money.close(stall)
    finally:
        assert stall.log_size() == size


def reverse_twice(stall):
    money.reverse(stall, deposit := stall.deposit(5))
    run(stall, "DELETE FROM reversals")
    money.reverse(stall, deposit)


FEES = "UPDATE accounts SET balance = 9000 WHERE id = 'fees'"
EDITS = {
    "overdraws fees": (FEES, lambda stall: money.withdraw(stall, "fees", 9000)),
    "details that were last logged": ("UPDATE payment_details SET destination = 'X'", pay_again),
    "last logged for": ("UPDATE payment_details SET salt = NULL", pay_again),
    "already has been": (FEES, reverse_twice),
    "its weight follows from": ("UPDATE seats SET row_count = 999 WHERE place = 0", settle),
    "is not its roster's": ("UPDATE valuations SET seed = 9007199254740991", settle),
}


@pytest.mark.parametrize("why", EDITS)
def test_an_entry_that_would_fail_the_audit_is_not_signed(tmp_path, why):
    stall = Stall(tmp_path, payout_rule="steady", fee_basis_points=250)
    stall.order()
    stall.play([5, 3, 2])
    money.register(stall, stall.contributors[0])
    (stall.payment,) = money.close(stall).values()
    stall.order()
    stall.running = begin(stall.market, stall.keys)
    unprotect(stall.market.engine)
    edit, act = EDITS[why]
    run(stall, edit)
    with pytest.raises(DamagedError, match=why):
        act(stall)
    stall.deposit(1)
    assert exported(stall, tmp_path).settled == 1


def restarted(stall):
    stall.market = Marketplace(stall.market.engine, stall.market.signer, stall.market.currency)


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        ("UPDATE log_hashes SET digest = zeroblob(32) WHERE level = 2", "hashes do not follow"),
        ("UPDATE log_entries SET content = 'x' WHERE position = 2", "Entry 2 does not have"),
        ("UPDATE checkpoints SET note = replace(note, '5', '6')", "checkpoint does not hold"),
    ],
)
def test_a_log_that_was_edited_is_not_extended(tmp_path, edit, why):
    stall = Stall(tmp_path)
    unprotect(stall.market.engine)
    run(stall, edit)
    restarted(stall)
    with pytest.raises(DamagedError, match=why):
        stall.deposit(1)
    assert (stall.log_size(), stall.balance()) == (5, 100_000)


def test_trade_goes_on_after_a_wrong_entry_that_the_first_release_signed(tmp_path):
    stall = Stall(tmp_path)
    wrong = entries.Paid(payment="payment_00", contributor=stall.contributors[0], amount=5)
    with stall.market.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE charter SET log_size = 6")
    with stall.market.read() as session:
        log.append(session, 5, wrong)
        log.sign(session, 6, proofs.root_hash(6, log.hashes(session)), stall.market.signer)
    restarted(stall)
    assert stall.deposit(1) == 6
