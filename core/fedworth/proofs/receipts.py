"""A contributor's proof of one payout, which holds nobody else's value."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from fedworth.errors import VerificationError
from fedworth.proofs.chain import KeyChain
from fedworth.proofs.entries import decode_entry
from fedworth.proofs.inclusion import open_proof
from fedworth.proofs.notes import Checkpoint, VerifierKey

FORMAT = "fedworth-receipt/1"
_SUM = re.compile(r"[0-9]{1,40}")


@dataclass(frozen=True)
class Receipt:
    """What a verified receipt says, and as `text` the receipt itself, to keep.

    `amount` and `pot` are in minor units. `value`, `stderr` (None if unknown) and `positive_sum`
    are in units of 1e-12. `entry` is the payout's index in the log. `shared_by` is over 1 if
    the contributor was merged with copies; `value` and `amount` are then its equal part.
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
    3. The amount is the value's share of the pot, rounded down or up. If the payout rule gave
       weights other than the values, it is the weight's share.

    Raises VerificationError if any of that fails, and InputError if `key` is no verifier key.
    """
    first = VerifierKey.parse(key)
    payout, founding, handovers = _read(receipt)
    keys = KeyChain(first).extended(handovers)
    index, checkpoint = open_proof(payout[1], payout[0], keys)
    if open_proof(founding[1], founding[0], keys) != (0, checkpoint):
        raise VerificationError("The receipt's two entries are not from one log.")

    match decode_entry(founding[0]), decode_entry(payout[0]):
        case (
            {"event": {"kind": "founded", "currency": str(currency), "decimals": int(decimals)}},
            {
                "version": 1,
                "time": str(time),
                "event": {
                    "kind": "payout",
                    "valuation": str(valuation),
                    "contributor": str(contributor),
                    "value": int(value),
                    "stderr": int() | None as stderr,
                    "positive_sum": str(positive_sum),
                    "pot": int(pot),
                    "amount": int(amount),
                    **rest,
                },
            },
        ) if _SUM.fullmatch(positive_sum) and isinstance(
            shared_by := rest.get("shared_by", 1), int
        ):
            _check_amount(
                amount, rest.get("weight", value), rest.get("weight_sum", positive_sum), pot
            )
            return Receipt(
                valuation=valuation,
                contributor=contributor,
                time=time,
                value=value,
                stderr=stderr,
                positive_sum=int(positive_sum),
                pot=pot,
                amount=amount,
                currency=currency,
                decimals=decimals,
                entry=index,
                checkpoint=checkpoint,
                text=write_receipt(payout, founding, handovers),
                shared_by=shared_by,
            )
    raise VerificationError("The receipt's entry is not a payout that this fedworth can read.")


def _read(receipt: str | bytes) -> tuple[tuple[bytes, str], tuple[bytes, str], list[str]]:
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


def _check_amount(amount: int, weight: object, weight_sum: object, pot: int) -> None:
    if not (isinstance(weight, int) and isinstance(weight_sum, str) and _SUM.fullmatch(weight_sum)):
        raise VerificationError("The receipt's weight is malformed.")
    if weight > int(weight_sum) or pot < 0:
        raise VerificationError("The receipt misstates the pot or the sum of positive values.")
    share, remainder = divmod(pot * weight, int(weight_sum)) if weight > 0 else (0, 0)
    # Who gets a unit that is left over depends on the others' values, which only an audit sees.
    due = (share, share + 1) if remainder else (share,)
    if amount not in due:
        raise VerificationError(
            f"The receipt pays {amount:,} minor units, but its value's share of the pot is "
            f"{' or '.join(f'{each:,}' for each in due)}."
        )
