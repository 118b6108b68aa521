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


class MoneyCalls(Watcher):
    def deposit(self, buyer: str, amount: int, *, idempotency_key: str | None = None) -> Deposit:
        """Operator. Record money that a buyer has paid in.

        Args:
            buyer: Its name or id.
            amount: What it paid.
            idempotency_key: See `Client`.
        """
        request = {"buyer": buyer, "amount": whole(amount)}
        return self._move_money(Deposit, "/deposits", idempotency_key, json=request)

    def withdraw(
        self, account: str, amount: int, *, idempotency_key: str | None = None
    ) -> Withdrawal:
        """Operator. Record money that is paid out of an account.

        Args:
            account: A buyer's or a contributor's name or id, or `fees`.
            amount: What is paid out.
            idempotency_key: See `Client`.

        Raises:
            ApiError: 402 if the account holds less, and 409 if several have that name.
        """
        request = {"account": account, "amount": whole(amount)}
        return self._move_money(Withdrawal, "/withdrawals", idempotency_key, json=request)

    def reverse(self, entry: int, reason: str, *, idempotency_key: str | None = None) -> Reversal:
        """Operator. Undo a deposit, a withdrawal or a payment's mark.

        Args:
            entry: Its index in the log.
            reason: The account's owner sees this. The log holds only its salted hash.
            idempotency_key: See `Client`.

        Raises:
            ApiError: 402 if that would overdraw an account, and 409 if the entry is of another kind
                or already reversed.
        """
        request = {"entry": entry, "reason": reason}
        return self._move_money(Reversal, "/reversals", idempotency_key, json=request)

    def statement(self, account: str | None = None, *, after: int = 0) -> list[StatementLine]:
        """Every movement of an account's money, oldest first.

        Args:
            account: For the operator: a name, an id or `fees`. By default, your own.
            after: Leave out the log's entries up to this index.
        """
        query = given(account=account)
        return list(self._server.every(StatementLine, "/statement", str(after), **query))

    def statement_csv(self, account: str | None = None, *, after: int = 0) -> bytes:
        """The statement as CSV, with amounts in major units.

        Args:
            account: For the operator: a name, an id or `fees`. By default, your own.
            after: Leave out the log's entries up to this index.
        """
        query = given(account=account, after=after)
        return self._server.send("GET", "/statement.csv", params=query)

    def payment_details(self) -> PaymentDetails:
        """Contributor, with its own key. Where you are paid.

        Raises:
            ApiError: 404 if you have not set them.
        """
        return self._server.ask(PaymentDetails, "GET", "/payment-details")

    def set_payment_details(self, payee: str, destination: str) -> PaymentDetails:
        """Contributor, with its own key. Say where to pay you.

        Args:
            payee: The account's holder.
            destination: Free text, such as an IBAN.
        """
        request = {"payee": payee, "destination": destination}
        return self._server.ask(PaymentDetails, "PUT", "/payment-details", json=request)

    def close_period(self, *, idempotency_key: str | None = None) -> Batch:
        """Operator. Make a batch of the balances of all contributors with payment details.

        Raises:
            ApiError: 409 if there is nothing to pay.
        """
        return self._move_money(Batch, "/batches", idempotency_key)

    def batches(self) -> list[Batch]:
        """Operator. Batches of payments, newest first."""
        return list(self._server.every(Batch, "/batches"))

    def batch(self, batch: str) -> Batch:
        """Operator. One batch, with each payment's state."""
        return self._server.ask(Batch, "GET", path_of("batches", batch))

    def batch_csv(self, batch: str) -> bytes:
        """Operator. A batch's pending payments as CSV, with amounts in major units."""
        return self._server.send("GET", path_of("batches", batch) + "/pending.csv")

    def mark_payment(
        self,
        payment: str,
        state: Literal["paid", "returned"],
        *,
        idempotency_key: str | None = None,
    ) -> Payment:
        """Operator. Record what became of a payment.

        Args:
            payment: Its id.
            state: A `returned` payment goes back to its contributor's balance.
            idempotency_key: See `Client`.

        Raises:
            ApiError: 409 if it is already marked.
        """
        path = path_of("payments", payment) + "/marks"
        return self._move_money(Payment, path, idempotency_key, json={"state": state})

    def _move_money(
        self, kind: type[AnswerT], path: str, idempotency_key: str | None, **parts: Any
    ) -> AnswerT:
        """POST with an idempotency key, which the error names if the outcome is unknown."""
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
