"""What every table of a pool must hold. No invalid schema can be constructed."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, cast, get_args

from fedworth.errors import InputError
from fedworth.tables.bounds import Bounds, bounds_from_json, bounds_to_json, check_bounds
from fedworth.tables.cells.spelling import clean, fold, listed, quoted
from fedworth.tables.limits import (
    MAX_CLASSES,
    MAX_COLUMNS,
    MAX_LEVELS,
    MAX_NAME_LENGTH,
    MAX_SIDE,
    MAX_SPARSE_WIDTH,
    MAX_WIDTH,
)

Kind = Literal["number", "date", "text", "words", "sparse"]
WORDS_SIZE = 2**18
"""The features of free text, unless a schema says. Stored schemas and models depend on it."""
_SCHEMA_OPTIONS = re.compile(r", or ignore the column \(--ignore\)| \([^()]*--image-size\)")


@contextmanager
def schema_is_given() -> Iterator[None]:
    """It settles the columns and the images' size, so no error suggests an option for those."""
    try:
        yield
    except InputError as error:
        error.args = (_SCHEMA_OPTIONS.sub("", str(error)),)
        raise


class SparseShape(tuple[int, ...]):
    """The shape of a row of which some features are sparse."""


@dataclass(frozen=True)
class Column:
    """A text column has levels. A date is encoded as a number, of days.

    `words` are free text, hashed to `size` features. A `sparse` column is a matrix of that width.

    `bounds` are public, and only `Encoding.from_bounds` uses them. A value may lie outside.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    bounds: Bounds | None = None
    size: int | None = None

    def __post_init__(self) -> None:
        what = f"Column {quoted(self.name)} of the schema"
        if self.kind not in get_args(Kind):
            raise InputError(
                f"{what} has the kind {quoted(self.kind)}. Use one of {listed(get_args(Kind))}."
            )
        if self.kind == "text" and not self.levels:
            raise InputError(
                f"{what} is text, so it needs levels: the values that it can hold. For sentences, "
                "give it the kind 'words'."
            )
        is_ = f"{what} is {_CALLED[self.kind]}"
        if self.kind != "text" and self.levels:
            raise InputError(f"{is_}, so it cannot have levels. Remove them.")
        if self.bounds and not self.is_number:
            raise InputError(f"{is_}, so it cannot have 'least' and 'most'. Remove them.")
        if self.kind == "words" and self.size is None:
            object.__setattr__(self, "size", WORDS_SIZE)
        if self.size is not None and not self.is_sparse:
            raise InputError(f"{is_}, so it cannot have a size. Remove it.")
        if self.is_sparse and not 0 < (self.size or 0) <= MAX_SPARSE_WIDTH:
            raise InputError(f"{is_}, so it needs a size from 1 to {MAX_SPARSE_WIDTH:,}.")
        if self.bounds:
            check_bounds(self.bounds, what, dates=self.kind == "date")
        _check_names(self.levels, f"{what}: its levels", MAX_LEVELS)

    @property
    def width(self) -> int:
        return self.size or len(self.levels) or 1

    @property
    def is_number(self) -> bool:
        return self.kind in ("number", "date")

    @property
    def is_sparse(self) -> bool:
        return self.kind in ("words", "sparse")


_CALLED = {
    "number": "a number",
    "date": "a date",
    "text": "text",
    "words": "free text",
    "sparse": "a sparse matrix",
}


@dataclass(frozen=True)
class ImageFormat:
    """`white` is the value of a white pixel in floats, 1 or 255. In uint8 it is always 255."""

    channels: int
    height: int
    width: int
    white: int = 1

    def __post_init__(self) -> None:
        sides = (range(1, MAX_SIDE + 1), f"a whole number from 1 to {MAX_SIDE:,}")
        allowed = {"channels": ((1, 3), "1 or 3"), "height": sides, "width": sides}
        for key, (values, words) in (allowed | {"white": ((1, 255), "1 or 255")}).items():
            if type(value := getattr(self, key)) is not int or value not in values:
                raise InputError(f"The schema's image: '{key}' must be {words}.")

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width


@dataclass(frozen=True)
class Schema:
    """The feature columns in order, or an image, and the label. No classes means a numeric label.

    `notes` says what inference left out or doubted. It is neither compared nor stored.
    """

    columns: tuple[Column, ...]
    label: str
    classes: tuple[str, ...]
    notes: tuple[str, ...] = field(default=(), compare=False)
    image: ImageFormat | None = None
    label_bounds: Bounds | None = None

    def __post_init__(self) -> None:
        if self.columns and self.image:
            raise InputError("A schema has columns or an image, not both.")
        if not self.columns and not self.image:
            raise InputError("The schema needs at least one column besides the label.")
        names = [*(column.name for column in self.columns), self.label]
        if any(fold(name) == fold(self.label) for name in names[:-1]):
            raise InputError(
                f"The schema has {quoted(self.label)} as its label and as a column. "
                "Remove the column."
            )
        _check_names(names, "The schema's columns and label", MAX_COLUMNS, fold)
        if len(self.classes) == 1:
            raise InputError("The schema needs two classes or more, or none for a numeric label.")
        _check_names(self.classes, "The schema's classes", MAX_CLASSES)
        if self.label_bounds and self.classes:
            raise InputError(
                "The schema has classes, so its label cannot have bounds. Remove them."
            )
        if self.label_bounds:
            check_bounds(self.label_bounds, "The schema's label", dates=False)
        if self.columns and self.dense_width > MAX_WIDTH:
            raise InputError(
                f"The schema's numbers and levels come to {self.dense_width:,} features. "
                f"The limit is {MAX_WIDTH:,}: leave out a text column with many levels."
            )
        if (sparse := self.width - self.dense_width) > MAX_SPARSE_WIDTH:
            raise InputError(
                f"The schema's free text and sparse matrices come to {sparse:,} features. "
                f"The limit is {MAX_SPARSE_WIDTH:,}: leave a column out, or lower its size."
            )

    @property
    def sparse(self) -> tuple[Column, ...]:
        """The columns whose features follow all others, in their order: free text comes first."""
        return tuple(c for kind in ("words", "sparse") for c in self.columns if c.kind == kind)

    @property
    def sparse_named(self) -> str:
        """Those columns, for a message."""
        return " or ".join(f"{_CALLED[c.kind]} ({quoted(c.name)})" for c in self.sparse[:3])

    @property
    def dense_width(self) -> int:
        return self.width - sum(column.width for column in self.sparse)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one encoded row."""
        shape = self.image.shape if self.image else (sum(c.width for c in self.columns),)
        return SparseShape(shape) if self.sparse else shape

    @property
    def image_size(self) -> tuple[int, int] | None:
        return self.image.size if self.image else None

    def to_json(self) -> dict[str, Any]:
        columns = [
            {"name": column.name, "kind": column.kind}
            | ({"levels": list(column.levels)} if column.levels else {})
            | bounds_to_json(column.bounds, dates=column.kind == "date")
            | ({"size": column.size} if _states_size(column) else {})
            for column in self.columns
        ]
        inputs = {"image": asdict(self.image)} if self.image else {"columns": columns}
        bounds = bounds_to_json(self.label_bounds, dates=False, prefix="label_")
        return {**inputs, "label": self.label, "classes": list(self.classes), **bounds}

    @classmethod
    def from_json(cls, document: object) -> Self:
        from fedworth.tables.documents import ImageDocument, SchemaDocument

        given, image = SchemaDocument.checked(document, "The schema"), None
        if given.image is not None:
            image = ImageFormat(**vars(ImageDocument.checked(given.image, "The schema's image")))
        return cls(
            tuple(_column(entry, position) for position, entry in enumerate(given.columns, 1)),
            given.label,
            tuple(given.classes),
            image=image,
            label_bounds=bounds_from_json(vars(given), "The schema", dates=False, prefix="label_"),
        )


def _states_size(column: Column) -> bool:
    """Without the key, a reader of the first release names the kind as what it does not know."""
    return column.is_sparse and (column.kind, column.size) != ("words", WORDS_SIZE)


def _column(document: object, position: int) -> Column:
    from fedworth.tables.documents import ColumnDocument

    name = document.get("name") if isinstance(document, Mapping) else None
    what = f"Column {quoted(name) if isinstance(name, str) else position} of the schema"
    given = ColumnDocument.checked(document, what)
    # The kind first: a wrong one is the cause of whatever else looks wrong.
    column = Column(given.name, cast(Kind, given.kind), tuple(given.levels), size=given.size)
    dates = given.kind == "date" or (not column.is_number and isinstance(given.least, str))
    return replace(column, bounds=bounds_from_json(vars(given), what, dates=dates))


def _check_names(
    names: Sequence[str], what: str, most: int, same: Callable[[str], str] = clean
) -> None:
    if len(names) > most:
        raise InputError(f"{what} number {len(names):,}. The limit is {most:,}.")
    seen: dict[str, str] = {}
    for name in names:
        if len(name) > MAX_NAME_LENGTH or not clean(name):
            raise InputError(
                f"{what} hold {quoted(name)}. Each needs 1 to {MAX_NAME_LENGTH} characters."
            )
        if any(char < " " or "\ud800" <= char <= "\udfff" for char in name):
            raise InputError(f"{what} hold {quoted(name)}. Remove its unprintable characters.")
        if (key := same(name)) in seen:
            raise InputError(
                f"{what} hold both {quoted(seen[key])} and {quoted(name)}, "
                "which files cannot tell apart. Keep one."
            )
        seen[key] = name
