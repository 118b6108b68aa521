"""Money that the operator has paid out: to a buyer, to a contributor, or its fees to itself."""

from fedworth_marketplace.db import idempotency
from fedworth_marketplace.ledger.entries import Withdrawal
from fedworth_marketplace.market import Books
from fedworth_marketplace.money import accounts


def withdraw(
    books: Books, operator_id: str, account_id: str, amount: int, *, idempotency_key: str
) -> int:
    """Debit an account. Returns the index of the withdrawal's entry in the log."""
    accounts.check_amount(amount, "A withdrawal", books.currency)
    event = Withdrawal(account=account_id, amount=amount)

    def act() -> str:
        remedy = "Money in escrow or in a pending payment cannot be withdrawn. Withdraw less."
        accounts.require_funds(books.session, event.transfer(), books.currency, remedy)
        return str(books.record(event))

    return int(idempotency.once(books, operator_id, idempotency_key, event.model_dump(), act))
