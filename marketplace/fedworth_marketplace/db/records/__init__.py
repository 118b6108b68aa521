"""The database's tables. A change to them needs a revision in `fedworth_migrations`."""

from fedworth_marketplace.db.records.base import Record, new_id, now
from fedworth_marketplace.db.records.jobs import Participant, ValuationFile, ValuationRecord
from fedworth_marketplace.db.records.ledger import (
    Account,
    Charter,
    LogEntry,
    LogHash,
    Posting,
    Rotation,
    SignedCheckpoint,
)
from fedworth_marketplace.db.records.money import (
    Batch,
    DetailsEntry,
    Payment,
    PaymentDetails,
    Reversal,
)
from fedworth_marketplace.db.records.parties import (
    ApiKey,
    HandledRequest,
    Invitation,
    Node,
    Pool,
    Principal,
    SignIn,
)

__all__ = [
    "Account",
    "ApiKey",
    "Batch",
    "Charter",
    "DetailsEntry",
    "HandledRequest",
    "Invitation",
    "LogEntry",
    "LogHash",
    "Node",
    "Participant",
    "Payment",
    "PaymentDetails",
    "Pool",
    "Posting",
    "Principal",
    "Record",
    "Reversal",
    "Rotation",
    "SignIn",
    "SignedCheckpoint",
    "ValuationFile",
    "ValuationRecord",
    "new_id",
    "now",
]
