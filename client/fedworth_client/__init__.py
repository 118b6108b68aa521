"""Talk to a marketplace: as its operator, an auditor, a buyer, a contributor or a node.

Amounts are integers in the currency's minor units, such as cents.
"""

from fedworth.api.accounts import Account, ApiKey, Marketplace, NewKey
from fedworth.api.money import (
    Batch,
    CarriedOver,
    Deposit,
    Payment,
    PaymentDetails,
    Reversal,
    Withdrawal,
)
from fedworth.api.pools import Invitation, InvitationStatus, Membership, Node, Pool
from fedworth.api.valuations import Quote, QuotedFile, Refusal, Result, Share, Valuation
from fedworth.proofs import Checkpoint, Receipt, verify_receipt
from fedworth_client._client import Client
from fedworth_client._connection import ApiError, UnreachableError
from fedworth_client._joining import join
from fedworth_client._memory import ForkError
from fedworth_client._money import Statement, StatementLine
from fedworth_client._watching import Audit

__all__ = [
    "Account",
    "ApiError",
    "ApiKey",
    "Audit",
    "Batch",
    "CarriedOver",
    "Checkpoint",
    "Client",
    "Deposit",
    "ForkError",
    "Invitation",
    "InvitationStatus",
    "Marketplace",
    "Membership",
    "NewKey",
    "Node",
    "Payment",
    "PaymentDetails",
    "Pool",
    "Quote",
    "QuotedFile",
    "Receipt",
    "Refusal",
    "Result",
    "Reversal",
    "Share",
    "Statement",
    "StatementLine",
    "UnreachableError",
    "Valuation",
    "Withdrawal",
    "join",
    "verify_receipt",
]
