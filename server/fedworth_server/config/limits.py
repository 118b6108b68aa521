"""What a server allows. Each limit is a setting, and `GET /v1/marketplace` states them."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MIB = 2**20
KEYLESS_BODY_BYTES = 16 * 2**10
BODY_BYTES = 64 * 2**10
OPERATOR_BODY_BYTES = 8 * MIB
"""A pool's schema can be this long."""
UPLOADS_AT_ONCE = 2
"""By one buyer."""
READERS = 2
"""Buyers whose files are read at once."""
STALL_SECONDS = 30

_Count = Annotated[int, Field(gt=0, lt=2**53)]


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True)

    requests_per_second: _Count = 100
    """For each account and each node and, without a known key, for each address."""
    max_upload_mib: _Count = 257
    """Of an order. The default has room for the largest validation set and the largest start."""
    max_read_seconds: Annotated[int, Field(gt=0, le=86_400)] = 60
    """Of a processor's time, to read one order's validation set and base."""
    max_read_mib: Annotated[int, Field(ge=256, lt=2**40)] = 4096
    """Of memory, for the same."""
    max_open_valuations: _Count = 50
    """Queued or running, for each buyer."""
    max_refunds_per_day: _Count = 10
    """Of jobs that nodes worked on, for each buyer. A guarantee must not be free computing."""
    max_players: _Count = 10_000
    max_trainings: _Count = 1_000_000
    max_weights: _Count = 2**24
