"""The proof that an entry is in a log, as a C2SP tlog-proof file."""

import re
from collections.abc import Iterable

from fedworth.errors import VerificationError
from fedworth.proofs.chain import KeyChain
from fedworth.proofs.merkle import leaf_hash, verify_inclusion
from fedworth.proofs.notes import Checkpoint, from_base64, to_base64

_TITLE = "c2sp.org/tlog-proof@v1"
_PROOF = re.compile(
    re.escape(_TITLE)
    # Nothing signs this line, and it is for other applications, so it is passed over.
    + r"(?:\nextra (?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)?"
    + r"\nindex (0|[1-9][0-9]{0,19})\n((?:[A-Za-z0-9+/]{43}=\n)*)\n(.+)",
    re.S,
)


def write_proof(index: int, path: Iterable[bytes], checkpoint: str) -> str:
    return "\n".join([_TITLE, f"index {index}", *map(to_base64, path), "", checkpoint])


def open_proof(proof: str, entry: bytes, keys: KeyChain) -> tuple[int, Checkpoint]:
    """The entry's index, and the checkpoint that covers it. Raises VerificationError."""
    parts = _PROOF.fullmatch(proof)
    if parts is None:
        raise VerificationError(f"The proof is not in the form of {_TITLE}.")
    index, path = int(parts[1]), [from_base64(line) for line in parts[2].split()]
    try:
        checkpoint = keys.open(parts[3])
    except VerificationError as error:
        raise VerificationError(f"The proof's checkpoint does not hold. {error}") from error
    verify_inclusion(leaf_hash(entry), index, checkpoint.size, path, checkpoint.root)
    return index, checkpoint
