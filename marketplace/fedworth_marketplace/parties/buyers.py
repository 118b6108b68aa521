"""Buyers, and the money that the operator has received from them."""

from fedworth_marketplace.db import idempotency
from fedworth_marketplace.db.records import Principal
from fedworth_marketplace.ledger.entries import Deposit
from fedworth_marketplace.market import Books
from fedworth_marketplace.money import accounts
from fedworth_marketplace.parties import principals
from fedworth_marketplace.parties.principals import Role


def create(books: Books, name: str) -> tuple[Principal, str]:
    """A new buyer and its API key. Only the key's hash is kept."""
    buyer = principals.create(books.session, Role.BUYER, name)
    return buyer, principals.issue_key(books.session, buyer.id)


def deposit(
    books: Books, operator_id: str, buyer_id: str, amount: int, *, idempotency_key: str
) -> int:
    """Credit a buyer. Returns the index of the deposit's entry in the log."""
    accounts.check_amount(amount, "A deposit", books.currency)
    event = Deposit(buyer=principals.get(books.session, Role.BUYER, buyer_id).id, amount=amount)
    request = event.model_dump()
    return int(
        idempotency.once(
            books, operator_id, idempotency_key, request, lambda: str(books.record(event))
        )
    )
