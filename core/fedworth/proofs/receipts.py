"""A contributor's proof of one payout, which holds nobody else's value."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from fedworth.errors import VerificationError
from fedworth.proofs.chain import KeyChain
from fedworth.proofs.entries import decode_entry
from fedworth.proofs.inclusion import open_proof
from fedworth.proofs.notes import Checkpoint, VerifierKey
from fedworth.proofs.weighing import LeftOut, Stderr, Sum, Weighing
from fedworth.steady import RULE_ID, Basis

FORMAT = "fedworth-receipt/1"
_UNREADABLE = "The receipt's entry is not a payout that this fedworth can read."


@dataclass(frozen=True)
class Receipt:
    """What a verified receipt says, and as `text` the receipt itself, to keep.

    `amount` is the part `weight / positive_sum` of the `pot`, both in minor units. `value` is the
    measured one, with its `stderr` from the sampling of coalitions and its `validation_stderr`
    (None if unbounded). These and the weights are in units of 1e-12. `entry` is the payout's index
    in the log.

    Under `proportional`, the weight is the value if that is positive. Under `steady`, `basis` has
    the steps from the one to the other. `shared_by` is over 1 if the contributor was merged with
    copies: `basis` is then the group's, and values, errors, weight and amount are an equal part.

    `ask` is the least that it would take. With `left_out`, its weight is positive but it is neither
    paid nor in a delivered model: `pot` is then 0, and `left_out` has what it would have got.

    `challenged` counts the coalitions whose scores an auditor can replay, while the buyer's
    validation set is kept. With 0, the scores rest on the operator's word.
    """

    valuation: str
    contributor: str
    time: str
    value: int
    stderr: int | None
    positive_sum: int
    pot: int
    amount: int
    currency: str
    decimals: int
    entry: int
    checkpoint: Checkpoint
    text: str = field(repr=False)
    shared_by: int = 1
    validation_stderr: int | None = 0
    weight: int = 0
    basis: Basis | None = None
    ask: int = 0
    left_out: LeftOut | None = None
    challenged: int = 0


class _Payout(BaseModel):
    kind: Literal["payout"]
    valuation: str
    contributor: str
    value: int
    stderr: Stderr
    validation_stderr: Stderr = 0
    positive_sum: Sum
    pot: int
    amount: int
    shared_by: Annotated[int, Field(gt=0)] = 1
    weighing: Weighing | None = None
    ask: Annotated[int, Field(ge=0)] = 0
    left_out: LeftOut | None = None
    challenged: int = 0


def write_receipt(
    payout: tuple[bytes, str], founding: tuple[bytes, str], handovers: Sequence[str]
) -> str:
    """From two entries, each with its tlog-proof. The founding entry gives the currency."""
    proven = {
        name: {"entry": entry.decode(), "proof": proof}
        for name, (entry, proof) in {"payout": payout, "founding": founding}.items()
    }
    return json.dumps({"format": FORMAT, **proven, "handovers": list(handovers)}, indent=2) + "\n"


def verify_receipt(receipt: str | bytes, key: str) -> Receipt:
    """Check a receipt with nothing but the marketplace's first verifier key.

    1. Each key signed its successor, and the key of its time signed the checkpoint.
    2. The payout and the founding entry are in that checkpoint's log.
    3. Under `steady`, the weight follows from the value, the errors, the rows and the two sums.
    4. The amount is the weight's share of the pot, rounded down or up.
    5. It is 0, or at least the ask. If the contributor was left out, the stated cause holds.

    Raises VerificationError if any of that fails, and InputError if `key` is no verifier key.
    """
    first = VerifierKey.parse(key)
    payout, founding, handovers = parts_of(receipt)
    keys = KeyChain(first).extended(handovers)
    index, checkpoint = open_proof(payout[1], payout[0], keys)
    if open_proof(founding[1], founding[0], keys) != (0, checkpoint):
        raise VerificationError("The receipt's two entries are not from one log.")

    match decode_entry(founding[0]), decode_entry(payout[0]):
        case (
            {"event": {"kind": "founded", "currency": str(currency), "decimals": int(decimals)}},
            {"version": 1, "time": str(time), "event": event},
        ):
            paid = _read_payout(event)
        case _:
            raise VerificationError(_UNREADABLE)
    basis = _checked_basis(paid)
    _check_amount(paid.amount, paid.value, int(paid.positive_sum), paid.pot)
    _check_ask(paid)
    return Receipt(
        valuation=paid.valuation,
        contributor=paid.contributor,
        time=time,
        value=(paid.weighing or paid).value,
        stderr=paid.stderr,
        positive_sum=int(paid.positive_sum),
        pot=paid.pot,
        amount=paid.amount,
        currency=currency,
        decimals=decimals,
        entry=index,
        checkpoint=checkpoint,
        text=write_receipt(payout, founding, handovers),
        shared_by=paid.shared_by,
        validation_stderr=paid.validation_stderr,
        weight=max(paid.value, 0),
        basis=basis,
        ask=paid.ask,
        left_out=paid.left_out,
        challenged=paid.challenged,
    )


def parts_of(receipt: str | bytes) -> tuple[tuple[bytes, str], tuple[bytes, str], list[str]]:
    """The arguments of `write_receipt`, unverified."""
    try:
        content = json.loads(receipt)
        # JSON can spell text that UTF-8 cannot, and that no signer could have signed.
        json.dumps(content, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise VerificationError(
            f"This is not a whole receipt: its JSON breaks off at line {error.lineno}. "
            "Copy the file again, unedited."
        ) from None
    except (ValueError, RecursionError):
        content = None
    match content:
        case {
            "format": str(name),
            "payout": {"entry": str(payout), "proof": str(payout_proof)},
            "founding": {"entry": str(founding), "proof": str(founding_proof)},
            "handovers": list(notes),
        } if name == FORMAT and all(isinstance(note, str) for note in notes):
            return (payout.encode(), payout_proof), (founding.encode(), founding_proof), notes
    raise VerificationError(f"This is not a whole receipt of the format {FORMAT}.")


def _read_payout(event: object) -> _Payout:
    try:
        # A node must be able to check the receipts of a later server, which may add fields.
        return _Payout.model_validate(event, strict=True, extra="ignore")
    except ValidationError:
        raise VerificationError(_UNREADABLE) from None


def _checked_basis(paid: _Payout) -> Basis | None:
    if paid.weighing is None or paid.weighing.rule != RULE_ID:
        return None
    basis = paid.weighing.basis(paid.stderr, paid.validation_stderr, paid.shared_by)
    if basis is None:
        raise VerificationError("The receipt lacks the sums that its weight follows from.")
    if paid.value != (due := basis.weight // paid.shared_by):
        raise VerificationError(
            f"The receipt pays on a weight of {paid.value:,}, but its value, errors and rows give "
            f"{due:,}."
        )
    return basis


def _check_ask(paid: _Payout) -> None:
    if 0 < paid.amount < paid.ask:
        raise VerificationError(
            f"The receipt pays {paid.amount:,} minor units, under its ask of {paid.ask:,}."
        )
    if (left_out := paid.left_out) is None:
        return
    _check_amount(left_out.amount, paid.value, int(paid.positive_sum), left_out.pot)
    enough = left_out.amount >= max(paid.ask, 1)
    holds = {
        "ask": not enough and paid.ask > 0,
        "rounding": not enough and paid.ask == 0,
        "copy": enough and paid.shared_by > 1,
        "conditions": enough,
    }
    if paid.pot or not holds[left_out.cause]:
        raise VerificationError("The receipt's own numbers are no cause to leave it out.")


def _check_amount(amount: int, weight: int, weight_sum: int, pot: int) -> None:
    if weight > weight_sum or pot < 0:
        raise VerificationError("The receipt misstates the pot or the sum of positive values.")
    share, remainder = divmod(pot * weight, weight_sum) if weight > 0 else (0, 0)
    # Who gets a unit that is left over depends on the others' values, which only an audit sees.
    due = (share, share + 1) if remainder else (share,)
    if amount not in due:
        raise VerificationError(
            f"The receipt pays {amount:,} minor units, but its value's share of the pot is "
            f"{' or '.join(f'{each:,}' for each in due)}."
        )
