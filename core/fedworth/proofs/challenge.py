"""What nodes give in a challenge: a nonce that they cannot choose, and a signature on their rounds.

A node fixes its nonces when it agrees to a job, by signing the end of a hash chain (Lamport, 1981),
its anchor. It reveals one more link for each commitment to evidence that the log holds. So no node
can see the others' nonces and then pick its own.
"""

import hashlib
import hmac
from collections.abc import Iterable

from cryptography.hazmat.primitives.asymmetric import ec

from fedworth.errors import VerificationError
from fedworth.proofs.participation import Participation, holds, sign

MAX_COMMITMENTS = 2**13
"""Of one job. A drop is the only cause for another, and a job has fewer players."""


def challenge_nonce(key: ec.EllipticCurvePrivateKey, terms_hash: bytes, number: int) -> bytes:
    """For a job's commitment of this number, from 1. Number 0 is the anchor."""
    secret = key.private_numbers().private_value.to_bytes(32)
    first = hmac.digest(secret, b"fedworth challenge chain v1\n" + terms_hash, "sha256")
    return _hashed(first, MAX_COMMITMENTS - number)


def verify_nonce(participation: Participation, nonce: bytes, number: int) -> None:
    if _hashed(nonce, number) != participation.anchor:
        raise VerificationError("A node's nonce does not lead to the anchor that it signed.")


def challenge_seed(commitment_hash: bytes, nonces: Iterable[bytes]) -> bytes:
    joined = commitment_hash + b"".join(sorted(nonces))
    return hashlib.sha256(b"fedworth challenge seed v1\n" + joined).digest()


def sign_rounds(key: ec.EllipticCurvePrivateKey, head: bytes) -> bytes:
    """`head` is the last hash in the chain of a node's requests and replies."""
    return sign(key, b"fedworth transcript v1\n" + head)


def verify_rounds(participation: Participation, head: bytes, signature: bytes) -> None:
    if not holds(participation.public_key, signature, b"fedworth transcript v1\n" + head):
        raise VerificationError("A node did not sign these requests and replies.")


def _hashed(link: bytes, times: int) -> bytes:
    for _ in range(times):
        link = hashlib.sha256(link).digest()
    return link
