"""What the HTTP API answers. The server returns these classes, and the SDK parses into them.

Amounts are integers in minor units. A class's docstring is its description in the OpenAPI
document. So that servers and SDKs of different releases understand each other, unknown fields are
ignored, roles and states are plain text, and a new field needs a default.
"""

from typing import Generic, TypeVar

from pydantic import BaseModel

ItemT = TypeVar("ItemT")


class Page(BaseModel, Generic[ItemT]):
    items: list[ItemT]
    next: str | None
