"""An operator who holds the real key, and signs entries that the marketplace would refuse."""

from types import SimpleNamespace

import pytest

from fedworth import proofs
from fedworth_marketplace import audit
from fedworth_marketplace.db.records import Account
from fedworth_marketplace.ledger.entries import (
    Paid,
    PaymentDue,
    Returned,
    Reversed,
    Withdrawal,
    write_entry,
)
from tests.support import money
from tests.support.logs import sign_anything


def history(stall):
    """Ada's 48.75 is paid and Ben's 29.25 pending. Cyd has 19.50 and Acme 890.00."""
    ada, ben, cyd = stall.contributors
    past = SimpleNamespace(ada=ada, ben=ben, cyd=cyd, buyer=stall.buyer.id)
    past.spent = stall.log_size() - 1
    stall.order()
    stall.play([5, 3, 2])
    past.payout = money.statement(stall, cyd)[0].entry
    past.escrow = "escrow:" + stall.order(1500)
    past.deposit, past.reversed = stall.deposit(500), stall.deposit(700)
    past.reversal = money.reverse(stall, past.reversed).entry
    for contributor in (ada, ben):
        money.register(stall, contributor)
    made = money.close(stall)
    past.paid, past.pending = made[ada].id, made[ben].id
    money.mark(stall, past.paid, "paid")
    return past


def reversal(entry, source, target, amount):
    return Reversed(
        reverses=entry, source=source, target=target, amount=amount, reason_sha256="0" * 64
    )


def due(payment, contributor, amount):
    return PaymentDue(payment=payment, batch="batch_00", contributor=contributor, amount=amount)


def lies(p):
    undo = "does not undo exactly"
    return [
        (reversal(p.deposit, p.buyer, "outside", 501), undo),
        (reversal(p.deposit, p.cyd, "outside", 500), undo),
        (reversal(p.deposit, p.buyer, "fees", 500), undo),
        (reversal(p.reversed, p.buyer, "outside", 700), "already has been"),
        (reversal(p.reversal, "outside", p.buyer, 700), "cannot be reversed"),
        (reversal(p.payout, p.cyd, "fees", 1950), "cannot be reversed"),
        (reversal(10_000, p.buyer, "outside", 500), "cannot be reversed"),
        (reversal(p.spent, p.buyer, "outside", 100_000), "overdraws buyer_.* by 110.00 USD"),
        (Withdrawal(account=p.buyer, amount=89_001), "overdraws buyer_.* by 0.01 USD"),
        (Withdrawal(account=p.ben, amount=2925), "overdraws contributor_"),
        (Withdrawal(account="fees", amount=251), "overdraws fees"),
        (Withdrawal.model_construct(account=p.escrow, amount=1500), "malformed"),
        (Withdrawal.model_construct(account=p.pending, amount=2925), "malformed"),
        (Withdrawal.model_construct(account="fees", amount=-5), "malformed"),
        (due("payment_00", p.cyd, 1949), "whole balance"),
        (due("payment_00", p.ben, 2925), "whole balance"),
        (due(p.paid, p.cyd, 1950), "already is a payment"),
        (Paid(payment=p.paid, contributor=p.ada, amount=4875), "already marked"),
        (Returned(payment=p.paid, contributor=p.ada, amount=4875), "already marked"),
        (Paid(payment="payment_00", contributor=p.cyd, amount=1950), "in no batch"),
        (Paid(payment=p.pending, contributor=p.ben, amount=2900), "misstates"),
        (Returned(payment=p.pending, contributor=p.cyd, amount=2925), "misstates"),
    ]


def test_each_lie_is_caught_at_its_entry(stall, tmp_path):
    past = history(stall)
    money.assert_the_books_agree(stall, tmp_path)
    honest = (tmp_path / "export" / "entries.jsonl").read_bytes().splitlines()
    for lie, why in lies(past):
        forge(tmp_path / "export", honest, lie, stall.market.signer)
        with pytest.raises(audit.WrongEntryError, match=why) as caught:
            audit.verify(tmp_path / "export", stall.verifier_key)
        assert caught.value.index == len(honest)

    truth = Paid(payment=past.pending, contributor=past.ben, amount=2925)
    forge(tmp_path / "export", honest, truth, stall.market.signer)
    assert past.pending not in audit.verify(tmp_path / "export", stall.verifier_key).balances


def forge(folder, honest, event, signer):
    lines = [*honest, write_entry(event, len(honest), proofs.leaf_hash(honest[-1]))]
    tree = proofs.Frontier()
    for line in lines:
        tree.append(proofs.leaf_hash(line))
    (folder / "entries.jsonl").write_bytes(b"".join(line + b"\n" for line in lines))
    note = proofs.sign_checkpoint(tree.size, tree.root(), signer)
    (folder / "checkpoint").write_bytes(note.encode())


def test_a_balance_raised_in_the_database_is_caught_once_it_is_spent(stall, tmp_path):
    with stall.market.write() as books:
        books.session.get_one(Account, stall.buyer.id).balance += 1
    sign_anything(stall.market)
    entry = money.withdraw(stall, stall.buyer.id, 100_001)
    audit.export(stall.market.engine, tmp_path / "export")
    with pytest.raises(audit.WrongEntryError, match="overdraws") as caught:
        audit.verify(tmp_path / "export", stall.verifier_key)
    assert caught.value.index == entry
