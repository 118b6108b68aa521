"""The rules for payments, reversals and recoveries, which refer to entries of any age."""

import sqlite3
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from fedworth.errors import VerificationError
from fedworth_marketplace.ledger import entries


class Movements:
    """Remembers every order, payout and payment, and every entry that can still be reversed.

    That grows with the log, so it is kept in a nameless SQLite database, which spills from a
    small cache into a temporary file. The audit's memory stays bounded.
    """

    def __init__(self) -> None:
        self._past = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._past.close)
        self._past.executescript(
            "PRAGMA cache_size = -512;"
            "CREATE TABLE reversible (entry INTEGER PRIMARY KEY, source, target, amount);"
            "CREATE TABLE payments (id PRIMARY KEY, contributor, amount, batch, event);"
            "CREATE INDEX batches ON payments (batch);"
            "CREATE TABLE details (contributor PRIMARY KEY, sha256);"
            "CREATE TABLE unconfirmed (sha256 PRIMARY KEY);"
            "CREATE TABLE ordered (valuation PRIMARY KEY);"
            "CREATE TABLE credits (valuation, contributor, amount);"
            "CREATE INDEX credited ON credits (valuation);"
        )

    @contextmanager
    def trial(self) -> Iterator[None]:
        """What is checked in this block is forgotten at its end."""
        self._past.execute("SAVEPOINT trial")
        try:
            yield
        finally:
            self._past.execute("ROLLBACK TO trial")
            self._past.execute("RELEASE trial")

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

    def set_details(self, changed: entries.DetailsChanged) -> None:
        if changed.replaces:
            self._past.execute("REPLACE INTO unconfirmed VALUES (?)", (changed.details_sha256,))
        elif self._details(changed.contributor):
            raise VerificationError(f"It replaces the details of {changed.contributor} unsaid.")
        self._past.execute(
            "REPLACE INTO details VALUES (?, ?)", (changed.contributor, changed.details_sha256)
        )

    def confirm_details(self, confirmed: entries.DetailsConfirmed) -> None:
        sha256 = confirmed.details_sha256
        if self._details(confirmed.contributor) != sha256 or not self.is_held(sha256):
            raise VerificationError(
                f"Those are not the latest details of {confirmed.contributor}, or were not held."
            )
        self._past.execute("DELETE FROM unconfirmed WHERE sha256 = ?", (sha256,))

    def is_held(self, details_sha256: str | None) -> bool:
        query = "SELECT 1 FROM unconfirmed WHERE sha256 = ?"
        return self._past.execute(query, (details_sha256,)).fetchone() is not None

    def order(self, valuation: str) -> None:
        self._past.execute("INSERT INTO ordered VALUES (?)", (valuation,))

    def knows(self, valuation: str) -> bool:
        query = "SELECT 1 FROM ordered WHERE valuation = ?"
        return self._past.execute(query, (valuation,)).fetchone() is not None

    def credit(self, valuation: str, contributor: str, amount: int) -> None:
        self._past.execute("INSERT INTO credits VALUES (?, ?, ?)", (valuation, contributor, amount))

    def credited(self, valuation: str, *contributors: str) -> int:
        """What these have had for the valuation, together."""
        query = "SELECT contributor, amount FROM credits WHERE valuation = ?"
        found = self._past.execute(query, (valuation,))
        return sum(amount for contributor, amount in found if contributor in contributors)

    def batch(self, batch_id: str) -> list[entries.PaymentDue]:
        found = self._past.execute("SELECT event FROM payments WHERE batch = ?", (batch_id,))
        return [entries.PaymentDue.model_validate_json(event) for (event,) in found]

    def _open(self, due: entries.PaymentDue, balances: Mapping[str, int]) -> None:
        if self._payment(due.payment):
            raise VerificationError(f"There already is a payment {due.payment}.")
        if due.amount != balances.get(due.contributor, 0):
            raise VerificationError(f"A payment is the whole balance of {due.contributor}.")
        if self._details(due.contributor) not in (None, due.details_sha256):
            raise VerificationError(
                f"A payment goes to the details that were last logged for {due.contributor}."
            )
        self._past.execute(
            "INSERT INTO payments VALUES (?, ?, ?, ?, ?)",
            (due.payment, due.contributor, due.amount, due.batch, due.model_dump_json()),
        )

    def _mark(self, mark: entries.Mark, balances: Mapping[str, int]) -> None:
        if not balances.get(mark.payment):
            raise VerificationError(f"{mark.payment} is in no batch, or is already marked.")
        if self._payment(mark.payment) != (mark.contributor, mark.amount):
            raise VerificationError(f"It misstates the contributor or amount of {mark.payment}.")
        query = "SELECT event FROM payments WHERE id = ?"
        (due,) = self._past.execute(query, (mark.payment,)).fetchone()
        sha256 = entries.PaymentDue.model_validate_json(due).details_sha256
        if isinstance(mark, entries.Paid) and self.is_held(sha256):
            raise VerificationError(f"The details of {mark.payment} are not confirmed.")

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

    def _details(self, contributor: str) -> str | None:
        query = "SELECT sha256 FROM details WHERE contributor = ?"
        found = self._past.execute(query, (contributor,)).fetchone()
        return str(found[0]) if found else None

    def _payment(self, payment: str) -> object:
        query = "SELECT contributor, amount FROM payments WHERE id = ?"
        return self._past.execute(query, (payment,)).fetchone()
