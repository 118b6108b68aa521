"""The bytes of a log entry: RFC 8785 JSON, so that one content has one hash."""

import json
from collections.abc import Mapping
from typing import Any

import rfc8785

from fedworth.errors import InputError, VerificationError

MAX_ENTRY_BYTES = 65_535
"""In bytes. C2SP's entry bundles give a length two bytes."""


def canonical_json(content: Mapping[str, Any]) -> bytes:
    try:
        return rfc8785.dumps(dict(content))
    except (rfc8785.CanonicalizationError, UnicodeError) as error:
        raise InputError(f"This cannot be written to the log: {error}.") from error


def encode_entry(content: Mapping[str, Any]) -> bytes:
    entry = canonical_json(content)
    if len(entry) > MAX_ENTRY_BYTES:
        raise InputError(
            f"A log entry holds at most {MAX_ENTRY_BYTES:,} bytes, and this needs {len(entry):,}."
        )
    return entry


def decode_entry(entry: bytes) -> dict[str, Any]:
    """Read an entry. Raises VerificationError unless `encode_entry` gives exactly these bytes."""
    if len(entry) > MAX_ENTRY_BYTES:
        raise VerificationError(f"It is longer than {MAX_ENTRY_BYTES:,} bytes.")
    try:
        content = json.loads(entry)
        # Comparing the bytes also refuses repeated keys, which readers resolve differently.
        if isinstance(content, dict) and canonical_json(content) == entry:
            return content
    except (ValueError, RecursionError):
        pass
    raise VerificationError("It is not a JSON object in the canonical form of RFC 8785.")
