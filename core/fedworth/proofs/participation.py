"""A node's signed agreement to a valuation's terms, and the seed that follows from all of them."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fedworth.errors import InputError, VerificationError
from fedworth.proofs.merkle import leaf_hash

NONCE_BYTES = 32
MAX_COMMITMENT_BYTES = 64
SEED_BITS = 53
MAX_ASK = 2**53 - 1
_DIGITS = re.compile("0|[1-9][0-9]{0,15}")


@dataclass(frozen=True)
class Participation:
    """`public_key` is the node's, in PEM. `commitment` is a salted hash of its data. `ask` is in
    minor units, and None if the node states none. `anchor` fixes its nonces for a challenge, and
    is None if the terms have none, or the node is too old to know of them."""

    public_key: str
    nonce: bytes
    commitment: bytes
    signature: bytes
    ask: int | None = None
    anchor: bytes | None = None

    def to_json(self) -> dict[str, str]:
        later = {} if self.ask is None else {"ask": str(self.ask)}
        later |= {} if self.anchor is None else {"anchor": self.anchor.hex()}
        return {
            "public_key": self.public_key,
            "nonce": self.nonce.hex(),
            "commitment": self.commitment.hex(),
            "signature": self.signature.hex(),
        } | later

    @classmethod
    def from_json(cls, content: Mapping[str, object]) -> Self:
        ask = str(content["ask"]) if "ask" in content else None
        if ask is not None and (not _DIGITS.fullmatch(ask) or int(ask) > MAX_ASK):
            raise VerificationError(f"An ask is a whole number of minor units up to {MAX_ASK}.")
        try:
            return cls(
                public_key=normalise_node_key(str(content["public_key"])),
                nonce=bytes.fromhex(str(content["nonce"])),
                commitment=bytes.fromhex(str(content["commitment"])),
                signature=bytes.fromhex(str(content["signature"])),
                ask=None if ask is None else int(ask),
                anchor=bytes.fromhex(str(content["anchor"])) if "anchor" in content else None,
            )
        except (KeyError, ValueError):
            raise VerificationError(
                "A participation needs a PEM public key and, in hexadecimal, "
                "a nonce, a commitment and a signature."
            ) from None


def hash_terms(terms: bytes) -> bytes:
    """The hash that nodes sign: the leaf hash of the terms' entry in the log."""
    return leaf_hash(terms)


def sign_participation(
    private_key: ec.EllipticCurvePrivateKey,
    terms_hash: bytes,
    commitment: bytes,
    ask: int | None = None,
    anchor: bytes | None = None,
) -> Participation:
    """Agree to the terms, with a fresh nonce."""
    if not 0 < len(commitment) <= MAX_COMMITMENT_BYTES:
        raise InputError(f"A commitment has 1 to {MAX_COMMITMENT_BYTES} bytes.")
    nonce = secrets.token_bytes(NONCE_BYTES)
    signature = sign(private_key, _message(terms_hash, nonce, commitment, ask, anchor))
    return Participation(_pem(private_key.public_key()), nonce, commitment, signature, ask, anchor)


def verify_participation(participation: Participation, terms_hash: bytes) -> None:
    """Raise VerificationError unless the node signed these terms, and all that it states."""
    nonce, commitment, anchor = participation.nonce, participation.commitment, participation.anchor
    # The fixed lengths keep bytes from being moved between the parts.
    fixed = {len(nonce), len(nonce if anchor is None else anchor)} == {NONCE_BYTES}
    if not fixed or not 0 < len(commitment) <= MAX_COMMITMENT_BYTES:
        raise VerificationError("A node's nonce or commitment has the wrong length.")
    message = _message(terms_hash, nonce, commitment, participation.ask, anchor)
    if not holds(participation.public_key, participation.signature, message):
        raise VerificationError("A node's signature does not hold for these terms.")


def sign(private_key: ec.EllipticCurvePrivateKey, message: bytes) -> bytes:
    """The same key signs Flower's timestamps, so each kind of message needs a prefix."""
    return private_key.sign(message, ec.ECDSA(hashes.SHA256()))


def holds(public_key: str, signature: bytes, message: bytes) -> bool:
    try:
        _load(public_key).verify(signature, message, ec.ECDSA(hashes.SHA256()))
    except (InvalidSignature, InputError):
        return False
    return True


def derive_seed(terms_hash: bytes, nonces: Iterable[bytes]) -> int:
    """A seed below 2**53 that neither the buyer nor any one node chose. Order doesn't matter."""
    digest = hashlib.sha256(b"fedworth seed v1\n" + terms_hash + b"".join(sorted(nonces))).digest()
    return int.from_bytes(digest) >> (8 * len(digest) - SEED_BITS)


def normalise_node_key(public_key: str) -> str:
    """The one PEM spelling of a P-256 public key, which is also Flower's."""
    return _pem(_load(public_key))


def _message(
    terms_hash: bytes, nonce: bytes, commitment: bytes, ask: int | None, anchor: bytes | None
) -> bytes:
    """The version in the prefix tells which of the optional parts follow."""
    version = 1 + (ask is not None) + 2 * (anchor is not None)
    optional = (b"" if ask is None else ask.to_bytes(8)) + (anchor or b"")
    return b"fedworth participation v%d\n" % version + terms_hash + nonce + optional + commitment


def _load(public_key: str) -> ec.EllipticCurvePublicKey:
    try:
        key = serialization.load_pem_public_key(public_key.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey) or not isinstance(key.curve, ec.SECP256R1):
        raise InputError("A node's key must be an ECDSA P-256 public key in PEM.")
    return key


def _pem(key: ec.EllipticCurvePublicKey) -> str:
    return key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    ).decode()
