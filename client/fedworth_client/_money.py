"""The client's calls about money."""

from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from fedworth.api.money import Batch, Deposit, Line, Payment, PaymentDetails, Reversal, Withdrawal
from fedworth_client._connection import ApiError, UnreachableError
from fedworth_client._requests import given, key_or_new, path_of, whole
from fedworth_client._watching import Watcher

AnswerT = TypeVar("AnswerT")


@dataclass(frozen=True)
class StatementLine(Line):
    """One movement of an account's money. The OpenAPI document calls it `Line`."""


class Bookkeeper(Watcher):
    def deposit(self, buyer: str, amount: int, *, idempotency_key: str | None = None) -> Deposit:
        """Operator. Record money that a buyer has paid in."""
        request = {"buyer": buyer, "amount": whole(amount)}
        return self._move(Deposit, "/deposits", idempotency_key, json=request)

    def withdraw(
        self, account: str, amount: int, *, idempotency_key: str | None = None
    ) -> Withdrawal:
        """Operator. Record money paid out of a buyer's or a contributor's balance, or `fees`."""
        request = {"account": account, "amount": whole(amount)}
        return self._move(Withdrawal, "/withdrawals", idempotency_key, json=request)

    def reverse(self, entry: int, reason: str, *, idempotency_key: str | None = None) -> Reversal:
        """Operator. Undo a deposit, a withdrawal or a payment's mark, by its index in the log."""
        request = {"entry": entry, "reason": reason}
        return self._move(Reversal, "/reversals", idempotency_key, json=request)

    def statement(self, account: str | None = None, *, after: int = 0) -> list[StatementLine]:
        """Your own, oldest first, from past the entry `after`. The operator may name an account."""
        query = given(account=account)
        return list(self._server.every(StatementLine, "/statement", str(after), **query))

    def statement_csv(self, account: str | None = None, *, after: int = 0) -> bytes:
        """The same as `statement`, with amounts in major units."""
        query = given(account=account, after=after)
        return self._server.send("GET", "/statement.csv", params=query)

    def payment_details(self) -> PaymentDetails:
        """Contributor, with its own key."""
        return self._server.ask(PaymentDetails, "GET", "/payment-details")

    def set_payment_details(self, payee: str, destination: str) -> PaymentDetails:
        """Contributor, with its own key. `destination` is free text, such as an IBAN."""
        request = {"payee": payee, "destination": destination}
        return self._server.ask(PaymentDetails, "PUT", "/payment-details", json=request)

    def close_period(self, *, idempotency_key: str | None = None) -> Batch:
        """Operator. Set aside the balance of each contributor with payment details."""
        return self._move(Batch, "/batches", idempotency_key)

    def batches(self) -> list[Batch]:
        """Operator. Newest first."""
        return list(self._server.every(Batch, "/batches"))

    def batch(self, batch: str) -> Batch:
        """Operator."""
        return self._server.ask(Batch, "GET", path_of("batches", batch))

    def batch_csv(self, batch: str) -> bytes:
        """Operator. The payments that are still pending, with amounts in major units."""
        return self._server.send("GET", path_of("batches", batch) + "/pending.csv")

    def mark_payment(
        self,
        payment: str,
        state: Literal["paid", "returned"],
        *,
        idempotency_key: str | None = None,
    ) -> Payment:
        """Operator. A returned payment goes back to its contributor's balance."""
        path = path_of("payments", payment) + "/marks"
        return self._move(Payment, path, idempotency_key, json={"state": state})

    def _move(
        self, kind: type[AnswerT], path: str, idempotency_key: str | None, **parts: Any
    ) -> AnswerT:
        key = key_or_new(idempotency_key)
        headers = {"Idempotency-Key": key}
        remedy = f"The money may have moved, so repeat this with the idempotency key {key}."
        try:
            return self._server.ask(kind, "POST", path, headers=headers, repeatable=True, **parts)
        except UnreachableError as error:
            raise UnreachableError(f"{error} {remedy}") from error
        except ApiError as error:
            if error.status < 500:
                raise
            raise ApiError(error.status, f"{error} {remedy}", error.retry_after) from error
