"""The audit's rules for payments and reversals, which refer to entries of any age."""

import sqlite3
import weakref
from collections.abc import Mapping

from fedworth.errors import VerificationError
from fedworth_marketplace.ledger import entries


class Movements:
    """Remembers every payment, and every entry that can still be reversed.

    That grows with the log, so it is kept in a nameless SQLite database, which spills from a
    small cache into a temporary file. The audit's memory stays bounded.
    """

    def __init__(self) -> None:
        self._past = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._past.close)
        self._past.executescript(
            "PRAGMA cache_size = -512;"
            "CREATE TABLE reversible (entry INTEGER PRIMARY KEY, source, target, amount);"
            "CREATE TABLE payments (id PRIMARY KEY, contributor, amount);"
        )

    def check(self, index: int, event: entries.Movement, balances: Mapping[str, int]) -> None:
        """Raises VerificationError if the event breaks a rule. `balances` are those before it."""
        match event:
            case entries.PaymentDue():
                self._open(event, balances)
            case entries.Paid() | entries.Returned():
                self._mark(event, balances)
            case entries.Reversed():
                self._reverse(event)
        if isinstance(event, entries.Reversible):
            undone = event.transfer().undone()
            self._past.execute(
                "INSERT INTO reversible VALUES (?, ?, ?, ?)",
                (index, undone.source, undone.target, undone.amount),
            )

    def _open(self, due: entries.PaymentDue, balances: Mapping[str, int]) -> None:
        if self._payment(due.payment):
            raise VerificationError(f"There already is a payment {due.payment}.")
        if due.amount != balances.get(due.contributor, 0):
            raise VerificationError(f"A payment is the whole balance of {due.contributor}.")
        self._past.execute(
            "INSERT INTO payments VALUES (?, ?, ?)", (due.payment, due.contributor, due.amount)
        )

    def _mark(self, mark: entries.Mark, balances: Mapping[str, int]) -> None:
        if not balances.get(mark.payment):
            raise VerificationError(f"{mark.payment} is in no batch, or is already marked.")
        if self._payment(mark.payment) != (mark.contributor, mark.amount):
            raise VerificationError(f"It misstates the contributor or amount of {mark.payment}.")

    def _reverse(self, reversal: entries.Reversed) -> None:
        entry = (reversal.reverses,)
        undone = self._past.execute(
            "SELECT source, target, amount FROM reversible WHERE entry = ?", entry
        ).fetchone()
        if undone is None:
            raise VerificationError(
                f"Entry {reversal.reverses} cannot be reversed, or already has been."
            )
        if undone != (reversal.source, reversal.target, reversal.amount):
            raise VerificationError(f"It does not undo exactly entry {reversal.reverses}.")
        self._past.execute("DELETE FROM reversible WHERE entry = ?", entry)

    def _payment(self, payment: str) -> object:
        query = "SELECT contributor, amount FROM payments WHERE id = ?"
        return self._past.execute(query, (payment,)).fetchone()
