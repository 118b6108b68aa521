"""A schema, and what holds one, as JSON. Import this late, since pydantic is slow to load."""

from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, StrictBool, StrictInt, StrictStr, ValidationError

from fedworth.errors import InputError
from fedworth.tables.cells.spelling import listed, quoted
from fedworth.tables.limits import MAX_COLUMNS

# Whole numbers count: canonical JSON writes 1.0 as 1.
_Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Numbers = Annotated[list[_Number], Field(max_length=MAX_COLUMNS, fail_fast=True)]
_Texts = Annotated[list[StrictStr], Field(fail_fast=True)]


class Document(BaseModel, extra="forbid"):
    @classmethod
    def checked(cls, value: object, what: str) -> Self:
        """Raises `InputError`, which starts with `what` and names the key at fault."""
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            # A misspelt key is also a missing one, and the spelling is the cause.
            fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        keys = [field.alias or key for key, field in cls.model_fields.items()]
        if not fault["loc"]:
            raise InputError(f"{what} must be an object with the keys {listed(keys)}.")
        key = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            meant = get_close_matches(key[:40].lower(), keys, 1)
            remedy = f"Did you mean {listed(meant)}?" if meant else f"Use {listed(keys)}."
            raise InputError(f"{what} has the unknown key {quoted(key)}. {remedy}")
        if fault["type"] == "missing":
            raise InputError(f"{what} lacks the key {quoted(key)}. Add it.")
        raise InputError(f"{what}, key {quoted(key)}: {fault['msg']}.")


class ColumnDocument(Document):
    name: StrictStr
    kind: StrictStr
    levels: _Texts = []
    least: _Number | StrictStr | None = None
    most: _Number | StrictStr | None = None
    size: StrictInt | None = None


class ImageDocument(Document):
    channels: Any
    height: Any
    width: Any
    white: Any = 1


class SchemaDocument(Document):
    columns: list[Any] = Field([], max_length=MAX_COLUMNS)
    image: Any = None
    label: StrictStr
    classes: _Texts
    label_least: _Number | None = None
    label_most: _Number | None = None


class EncodingDocument(Document):
    schema_: Any = Field(alias="schema")
    standardise: StrictBool
    means: _Numbers
    scales: _Numbers
    label_mean: _Number
    label_scale: _Number
    bounded: StrictBool = False
    bins: list[_Numbers] | None = Field(None, max_length=MAX_COLUMNS)


class ProjectionDocument(Document):
    backbone: Any
    schema_: Any = Field(alias="schema")
    axes: list[_Numbers] = Field(fail_fast=True)
    mean: _Numbers
