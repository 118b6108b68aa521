"""Images as their owner keeps them: a table of labels and owners, with pixels for each row."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import IO, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedworth.errors import InputError
from fedworth.parameters import whole
from fedworth.tables.cells.spelling import fold, listed, quoted
from fedworth.tables.limits import MAX_ENCODED, MAX_IMAGES, MAX_SIDE
from fedworth.tables.schema import ImageFormat
from fedworth.tables.table import Table

Pixels: TypeAlias = NDArray[Any]
"""`[rows, channels, height, width]` of uint8 or float32."""
Size = tuple[int, int]
"""Height and width."""

LABEL = "y"
LABEL_NAMES = (LABEL, "label", "labels", "target", "targets", "class")

# Floats have no scale of their own. The brightest pixel suggests one, and a file is refused only
# if it is far from its schema's, so that noise or a dark image is not.
_SUGGESTS_255 = 8
_EXCLUDES_1 = 32


@dataclass(frozen=True)
class Picture:
    """A file such as a PNG, not yet read. `place` is what messages call it."""

    place: str
    open: Callable[[], IO[bytes]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Images(Table):
    pixels: Pixels = field(repr=False)
    files: tuple[str, ...] = field(default=(), repr=False)
    """Each row's path within its folder. Empty for arrays."""

    def take(self, indices: ArrayLike) -> Self:
        rows = self.rows_at(indices)
        files = tuple(self.files[row] for row in rows) if self.files else ()
        return replace(super().take(rows), pixels=self.pixels[rows], files=files)

    def row_names(self) -> list[str]:
        return list(self.files) or super().row_names()

    def labelled_as(self, label: str) -> Self:
        """A folder's classes have no name, and the usual names for labels stand for each other."""
        usual = [column for column in self.columns if fold(column) in LABEL_NAMES]
        if self.has(label) or len(usual) != 1 or not (self.files or fold(label) in LABEL_NAMES):
            return self
        return replace(self, columns=tuple(label if c in usual else c for c in self.columns))

    def require(self, *columns: str) -> None:
        if columns and not self.columns:
            remedy = "Give each class a folder" if self.files else "Add an array `y` of them"
            raise InputError(f"{self.name} holds images but no labels. {remedy}.")
        super().require(*columns)

    def place(self, row: int, column: str) -> str:
        if self.files:
            return f"{self.name}, {self.files[row]}"
        return f"{self.name}, image {self.lines[row]}, array {quoted(column)}"


def parse_size(size: object) -> Size:
    """From one side, or from a height and a width."""
    sides = size if isinstance(size, list | tuple) and len(size) == 2 else (size, size)
    height, width = (whole("image_size", side, most=MAX_SIDE) for side in sides)
    return height, width


def label_of(table: Table, label: str | None) -> str:
    """Only images have a default."""
    if label is None and not isinstance(table, Images):
        raise InputError(
            f"Name the column to predict (--label). {table.name} has {listed(table.columns, 40)}."
        )
    return LABEL if label is None else label


def check_scaled(table: Table, size: Size | None) -> None:
    """So that a size that a user asks for is never passed over."""
    if size and not (isinstance(table, Images) and table.pixels.shape[2:] == size):
        raise InputError(
            f"{table.name} holds no picture files, and only those are scaled. "
            "Leave out the size (--image-size)."
        )


def check_shape(name: str, rows: int, channels: int, height: int, width: int) -> None:
    """Before any memory is taken for the pixels."""
    if not rows * height * width:
        raise InputError(f"{name} has no images, or they have no pixels.")
    if rows > MAX_IMAGES:
        raise InputError(f"{name} has {rows:,} images. The limit is {MAX_IMAGES:,}.")
    if max(height, width) > MAX_SIDE:
        raise InputError(
            f"{name} has images of {height:,}×{width:,} pixels. The limit is {MAX_SIDE:,} a side: "
            "scale them down (for picture files, --image-size)."
        )
    if (numbers := math.prod((rows, channels, height, width))) > MAX_ENCODED:
        raise InputError(
            f"{name} has {rows:,} images of {height}×{width} pixels, or {numbers:,} numbers. "
            f"The limit is {MAX_ENCODED:,}: use fewer or smaller images."
        )


def format_of(first: Images, *others: Images) -> ImageFormat:
    """The size of the first, in colour if any is."""
    every = (first, *others)
    floats = [each.pixels for each in every if each.pixels.dtype != np.uint8]
    white = 255 if floats and floats[0].max() > _SUGGESTS_255 else 1
    height, width = first.pixels.shape[2:]
    return ImageFormat(max(each.pixels.shape[1] for each in every), height, width, white)


def pixels_in(images: Images, wanted: ImageFormat) -> Pixels:
    """The pixels with the format's channels, and floats on the scale where 1 is white."""
    pixels, name = images.pixels, images.name
    if (size := pixels.shape[2:]) != wanted.size:
        raise InputError(
            f"{name} has images of {size[0]}×{size[1]} pixels, and they must be "
            f"{wanted.height}×{wanted.width}. Scale them (for picture files, --image-size)."
        )
    if pixels.shape[1] > wanted.channels:
        if (pixels[:, 1:] != pixels[:, :1]).any():
            raise InputError(f"{name} has colour images, and they must be grey. Convert them.")
        pixels = pixels[:, :1]
    if pixels.dtype != np.uint8:
        brightest = float(pixels.max())
        if brightest > _EXCLUDES_1 if wanted.white == 1 else 0 < brightest <= 1:
            raise InputError(
                f"{name} has pixels up to {brightest:g}, and as floats they must be on a scale "
                f"from 0 to {wanted.white}. Rescale them, or save them as uint8."
            )
        pixels = pixels if wanted.white == 1 else pixels / np.float32(wanted.white)
    return np.broadcast_to(pixels, (len(pixels), *wanted.shape))


def brightness(pixels: Pixels) -> NDArray[np.float32]:
    """A copy in floats, where 1 is white."""
    floats = pixels.astype(np.float32, order="C")
    if pixels.dtype == np.uint8:
        floats /= 255
    return floats
