"""What can be checked without trusting anyone. Pure functions: no files, no network."""

from fedworth.proofs.chain import KeyChain, sign_handover
from fedworth.proofs.entries import MAX_ENTRY_BYTES, canonical_json, decode_entry, encode_entry
from fedworth.proofs.inclusion import open_proof, write_proof
from fedworth.proofs.invitation import Invitation, pin_certificate
from fedworth.proofs.merkle import (
    Frontier,
    consistency_proof,
    hashes_to_store,
    inclusion_proof,
    leaf_hash,
    root_hash,
    verify_consistency,
    verify_inclusion,
)
from fedworth.proofs.notes import (
    Checkpoint,
    Signer,
    VerifierKey,
    open_checkpoint,
    read_checkpoint,
    sign_checkpoint,
)
from fedworth.proofs.participation import (
    Participation,
    derive_seed,
    hash_terms,
    normalise_node_key,
    sign_participation,
    verify_participation,
)
from fedworth.proofs.receipts import Receipt, verify_receipt, write_receipt
from fedworth.proofs.sealing import is_encrypted, seal_key, unseal_key

__all__ = [
    "MAX_ENTRY_BYTES",
    "Checkpoint",
    "Frontier",
    "Invitation",
    "KeyChain",
    "Participation",
    "Receipt",
    "Signer",
    "VerifierKey",
    "canonical_json",
    "consistency_proof",
    "decode_entry",
    "derive_seed",
    "encode_entry",
    "hash_terms",
    "hashes_to_store",
    "inclusion_proof",
    "is_encrypted",
    "leaf_hash",
    "normalise_node_key",
    "open_checkpoint",
    "open_proof",
    "pin_certificate",
    "read_checkpoint",
    "root_hash",
    "seal_key",
    "sign_checkpoint",
    "sign_handover",
    "sign_participation",
    "unseal_key",
    "verify_consistency",
    "verify_inclusion",
    "verify_participation",
    "verify_receipt",
    "write_proof",
    "write_receipt",
]
