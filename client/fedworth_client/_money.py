"""The client's calls about money."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, TypeVar

from fedworth.api.money import (
    Batch,
    Deposit,
    Line,
    Payment,
    PaymentDetails,
    Reversal,
    StatementPage,
    Withdrawal,
)
from fedworth_client._connection import ApiError, UnreachableError
from fedworth_client._requests import day_of, given, key_or_new, path_of, period_of, whole
from fedworth_client._watching import Watcher

AnswerT = TypeVar("AnswerT")


@dataclass(frozen=True)
class StatementLine(Line):
    """One movement of an account's money. The OpenAPI document calls it `Line`."""


class Statement(list[StatementLine]):
    """A period's lines, and its balances. A server of the first release states none."""

    opening_balance: int | None = None
    closing_balance: int | None = None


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

    def statement(
        self,
        account: str | None = None,
        *,
        after: int = 0,
        start: date | str | None = None,
        end: date | str | None = None,
    ) -> Statement:
        """The movements of an account's money, oldest first.

        Args:
            account: For the operator: a name, an id or `fees`. By default, your own.
            after: Leave out the log's entries up to this index. The balances stay the period's.
            start: The period's first day, in UTC.
            end: Its last day, which is included.

        Returns:
            A list that also has the period's `opening_balance` and `closing_balance`.
        """
        period, found = self._filters(period_of(start, end)), Statement()
        cursor: str | None = str(after)
        while cursor is not None:
            query = given(account=account, after=cursor, **period)
            page = self._server.ask(StatementPage, "GET", "/statement", params=query)
            found += (StatementLine(**vars(line)) for line in page.items)
            found.opening_balance, found.closing_balance = (
                page.opening_balance,
                page.closing_balance,
            )
            cursor = page.next
        return found

    def statement_csv(
        self,
        account: str | None = None,
        *,
        after: int = 0,
        start: date | str | None = None,
        end: date | str | None = None,
    ) -> bytes:
        """The statement as CSV, with amounts in major units.

        Args:
            account: For the operator: a name, an id or `fees`. By default, your own.
            after: Leave out the log's entries up to this index.
            start: The period's first day, in UTC. A period's file has rows for its balances.
            end: Its last day, which is included.
        """
        query = given(account=account, after=after, **self._filters(period_of(start, end)))
        return self._server.send("GET", "/statement.csv", params=query)

    def payment_details(self) -> PaymentDetails:
        """Contributor, with its own key. Where you are paid.

        Raises:
            ApiError: 404 if you have not set them.
        """
        return self._server.ask(PaymentDetails, "GET", "/payment-details")

    def set_payment_details(self, payee: str, destination: str) -> PaymentDetails:
        """Contributor, with its own key. Say where to pay you.

        Payments to details that replace others are held until the operator confirms them.

        Args:
            payee: The account's holder.
            destination: An IBAN, or other text, which stays unchecked.

        Raises:
            ApiError: 422 for an IBAN that is wrong.
        """
        request = {"payee": payee, "destination": destination}
        return self._server.ask(PaymentDetails, "PUT", "/payment-details", json=request)

    def payees(self) -> list[PaymentDetails]:
        """Operator. Every contributor's payment details, by its name."""
        return list(self._server.every(PaymentDetails, "/payees"))

    def confirm_payment_details(self, entry: int) -> PaymentDetails:
        """Operator. Release the payments that are held for changed details.

        Ask the contributor first, since anyone with its key can change them.

        Args:
            entry: The details' `entry`, or a held payment's `details_entry`.

        Raises:
            ApiError: 409 if they have been replaced since.
        """
        path, request = "/payees/confirmations", {"entry": entry}
        return self._server.ask(PaymentDetails, "POST", path, json=request, repeatable=True)

    def close_period(self, *, idempotency_key: str | None = None) -> Batch:
        """Operator. Make a batch of the balances of all contributors with payment details.

        Payments to unconfirmed details are in its `held`, and not in its `payments`.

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

    def batch_csv(self, batch: str, *, without_sepa: bool = False) -> bytes:
        """Operator. A batch's pending payments as CSV, with amounts in major units.

        Args:
            batch: Its id.
            without_sepa: Leave out those that are in the SEPA file.
        """
        query = given(without_sepa=without_sepa or None)
        return self._server.send("GET", path_of("batches", batch) + "/pending.csv", params=query)

    def batch_sepa(
        self, batch: str, *, payer: str, iban: str, bic: str, day: date | str | None = None
    ) -> bytes:
        """Operator. The pending payments whose `sepa` is true, as a pain.001.001.09 file.

        Args:
            batch: Its id.
            payer: The holder of your own bank account.
            iban: That account.
            bic: Its bank.
            day: When the bank should pay. By default, today.

        Raises:
            ApiError: 409 if there are none, or the marketplace does not count in euros.
        """
        request = given(payer=payer, iban=iban, bic=bic, day=day_of(day))
        path = path_of("batches", batch) + "/sepa"
        return self._server.send("POST", path, json=request, repeatable=True)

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
            ApiError: 409 if it is already marked, or is held and so cannot have been paid.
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
