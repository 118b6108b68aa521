"""The operator's money operations on a `Stall`, each as one transaction."""

import uuid

from sqlalchemy import func, select

from fedworth_marketplace import audit
from fedworth_marketplace.db.records import Account, Posting
from fedworth_marketplace.money import details, payments, reversals, statements, withdrawals


def operate(stall, operation, *arguments, key=None):
    with stall.market.write() as books:
        key = key or uuid.uuid4().hex
        return operation(books, stall.operator.id, *arguments, idempotency_key=key)


def withdraw(stall, account, amount, key=None):
    return operate(stall, withdrawals.withdraw, account, amount, key=key)


def reverse(stall, entry, reason="A mistake.", key=None):
    return operate(stall, reversals.reverse, entry, reason, key=key)


def mark(stall, payment, state, key=None):
    return operate(stall, payments.mark, payment, payments.State(state), key=key)


def register(stall, contributor, payee="Payee", destination="XX00 1234"):
    with stall.market.write() as books:
        return details.register(books, contributor, payee, destination)


def confirm(stall, entry):
    with stall.market.write() as books:
        return details.confirm(books, entry)


def close(stall, key=None):
    """The new batch's payments, by contributor."""
    batch = operate(stall, payments.close_period, key=key)
    with stall.market.read() as session:
        made = payments.payments_of(session, batch)
    return {each.payment.contributor_id: each.payment for each in made}


def statement(stall, account, after=0, limit=None):
    with stall.market.read() as session:
        return statements.lines(session, account, range(after + 1, 2**53), limit)


def balances(stall):
    with stall.market.read() as session:
        return {each.id: each.balance for each in session.scalars(select(Account)) if each.balance}


def assert_the_books_agree(stall, folder):
    """Balances, postings and the audited log are three accounts of the same money."""
    with stall.market.read() as session:
        sums = select(Posting.account_id, func.sum(Posting.amount)).group_by(Posting.account_id)
        posted = {account: total for account, total in session.execute(sums) if total}
    audit.export(stall.market.engine, folder / "export")
    replayed = audit.verify(folder / "export", stall.verifier_key).balances
    assert replayed == posted == balances(stall)
    assert sum(posted.values()) == 0
