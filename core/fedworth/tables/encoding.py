"""Rows as model inputs. One encoding serves every coalition."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedworth.errors import InputError
from fedworth.tables.binning import Binning
from fedworth.tables.cells.spelling import listed
from fedworth.tables.images import Pixels, brightness
from fedworth.tables.limits import MAX_ENCODED
from fedworth.tables.rows import Rows
from fedworth.tables.schema import Schema
from fedworth.tables.words import LENGTH

CLIP = 5.0
_BLOCK = 2**18  # features at a time, so that no step needs a copy of them all


@dataclass(frozen=True)
class Encoding:
    """`means` and `scales` have an entry for each number and date, or each channel.

    `bounded` marks the encoding of `from_bounds`, and no other can be constructed with it.
    """

    schema: Schema
    means: tuple[float, ...]
    scales: tuple[float, ...]
    standardise: bool = True
    label_mean: float = 0.0
    label_scale: float = 1.0
    bounded: bool = False
    binning: Binning | None = None
    """For trees, which train on bins and not on `features`."""

    def __post_init__(self) -> None:
        image = self.schema.image
        count = image.channels if image else sum(c.is_number for c in self.schema.columns)
        if not len(self.means) == len(self.scales) == count:
            raise InputError(
                f"The encoding has {len(self.means)} means and {len(self.scales)} scales, "
                f"but its schema needs {count} of each."
            )
        if not all(scale > 0 for scale in (*self.scales, self.label_scale)):
            raise InputError("The encoding's scales must be positive.")
        if self.bounded:
            stated = self.means, self.scales, self.standardise, self.label_mean, self.label_scale
            if stated != _by_bounds(self.schema):
                raise InputError("The encoding is marked as bounded, but not by its schema.")

    @classmethod
    def from_bounds(cls, schema: Schema) -> Self:
        """From the schema alone: each number, and a numeric label, is clipped to its bounds and
        mapped onto −1 to 1. So is a pixel, from black to white.
        """
        return cls(schema, *_by_bounds(schema), bounded=True)

    @classmethod
    def fit(cls, schema: Schema, validation_rows: Rows, *, standardise: bool = True) -> Self:
        """`standardise=False` leaves features as they are. A numeric label is always scaled."""
        _check_schema(validation_rows, schema)
        measure = _pixel_moments if schema.image else _moments
        moments = [
            measure(values) if standardise else (0.0, 1.0)
            for at, values in enumerate(validation_rows.values.swapaxes(0, 1))
            if schema.image or schema.columns[at].is_number
        ]
        label = (0.0, 1.0) if schema.classes else _moments(_labels(validation_rows))
        means = tuple(mean for mean, _ in moments)
        scales = tuple(scale for _, scale in moments)
        return cls(schema, means, scales, standardise, *label)

    @property
    def width(self) -> int:
        return self.schema.width

    @property
    def largest_norm(self) -> float:
        """No encoded row is longer (Euclidean, with no intercept), whatever its file holds."""
        sparse = self.schema.sparse
        if not self.standardise or any(column.kind == "sparse" for column in sparse):
            return math.inf
        texts = sum(column.kind == "text" for column in self.schema.columns)
        numbers = self.width if self.schema.image else len(self.means)
        return math.sqrt(texts + numbers * self.clip**2 + len(sparse) * LENGTH**2)

    @property
    def clip(self) -> float:
        """How far from 0 a standardised number may lie."""
        return 1.0 if self.bounded else CLIP

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Of `features`: `age` for a number, and `pain=typical` for each level."""
        return tuple(
            name
            for column in self.schema.columns
            if not column.is_sparse
            for name in [f"{column.name}={level}" for level in column.levels] or [column.name]
        )

    def features(self, rows: Rows, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        """[rows, width] of `dtype`, with no intercept; or float32 [rows, channels, height, width].

        Numbers are standardised in float64, and rounded to `dtype` after that. Sparse features
        are left out. They follow these in a model's inputs, as `rows.sparse` holds them.
        """
        _check_schema(rows, self.schema)
        if len(rows) * (width := self.schema.dense_width) > MAX_ENCODED:
            raise InputError(
                f"{len(rows):,} rows of {width:,} features are over the limit of "
                f"{MAX_ENCODED:,} numbers. Use fewer rows, columns or levels."
            )
        if self.schema.image:
            return self._of_images(rows.values)
        features = np.zeros((len(rows), width), dtype)
        step = max(_BLOCK // max(width, 1), 256)
        for first in range(0, len(rows), step):
            self._fill(features[first : first + step], rows.values[first : first + step])
        return features

    def _of_images(self, pixels: Pixels) -> NDArray[np.float32]:
        features = brightness(pixels)
        if self.standardise:
            with np.errstate(over="ignore"):  # whatever overflows is clipped
                features -= np.array(self.means)[:, None, None]
                features /= np.array(self.scales)[:, None, None]
            features.clip(-self.clip, self.clip, out=features)
        return features

    @cached_property
    def _places(self) -> tuple[NDArray[np.int64], NDArray[np.bool_], NDArray[np.bool_]]:
        """Each column's first feature, whether it is a number, and whether it is text."""
        columns = self.schema.columns
        starts = np.cumsum([0, *(0 if c.is_sparse else c.width for c in columns[:-1])])
        is_number, is_text = np.array([(c.is_number, c.kind == "text") for c in columns]).T
        return starts, is_number, is_text

    def _fill(self, features: NDArray[Any], values: NDArray[np.float64]) -> None:
        starts, is_number, is_text = self._places
        numbers = values[:, is_number]
        if self.standardise:
            with np.errstate(over="ignore"):  # whatever overflows is clipped
                numbers = np.clip((numbers - self.means) / self.scales, -self.clip, self.clip)
        features[:, starts[is_number]] = np.where(np.isnan(numbers), 0.0, numbers)

        places = values[:, is_text] + starts[is_text]
        places += np.arange(len(features))[:, None] * features.shape[1]
        features.reshape(-1)[places[~np.isnan(places)].astype(np.intp)] = 1.0

    def targets(self, rows: Rows) -> NDArray[Any]:
        """[rows] of int64 class indices, or of the standardised label in float64."""
        _check_schema(rows, self.schema)
        if self.schema.classes:
            return _labels(rows).copy()
        labels: NDArray[np.float64] = _labels(rows)
        if not self.bounded:
            return (labels - self.label_mean) / self.label_scale
        with np.errstate(over="ignore"):  # whatever overflows is clipped
            return np.clip((labels - self.label_mean) / self.label_scale, -1.0, 1.0)

    def to_json(self) -> dict[str, Any]:
        # What a released node or reader does not know is left out where it is not needed.
        later: dict[str, Any] = {"bounded": True} if self.bounded else {}
        if self.binning:
            later["bins"] = [list(map(float, cuts)) for cuts in self.binning.cuts]
        return {
            "schema": self.schema.to_json(),
            "standardise": self.standardise,
            "means": list(self.means),
            "scales": list(self.scales),
            "label_mean": self.label_mean,
            "label_scale": self.label_scale,
        } | later

    @classmethod
    def from_json(cls, document: object) -> Self:
        from fedworth.tables.documents import EncodingDocument

        given = EncodingDocument.checked(document, "The encoding")
        schema = Schema.from_json(given.schema_)
        return cls(
            schema,
            tuple(given.means),
            tuple(given.scales),
            given.standardise,
            given.label_mean,
            given.label_scale,
            given.bounded,
            None if given.bins is None else Binning(schema, tuple(map(tuple, given.bins))),
        )


def _by_bounds(schema: Schema) -> tuple[tuple[float, ...], tuple[float, ...], bool, float, float]:
    """An encoding's fields after its schema: the middle and half the range of all bounds."""
    if schema.sparse:
        raise InputError(f"An encoding from bounds cannot hold {schema.sparse_named}.")
    named = {column.name: column.bounds for column in schema.columns if column.is_number}
    named[schema.label] = (-1.0, 1.0) if schema.classes else schema.label_bounds
    if lacking := [name for name, bounds in named.items() if bounds is None]:
        raise InputError(
            f"The schema has no bounds for {listed(lacking)}. Give a column 'least' and 'most', "
            "and a numeric label 'label_least' and 'label_most'."
        )
    pixels = [(0.0, 1.0)] * (schema.image.channels if schema.image else 0)
    bounds = [*pixels, *filter(None, named.values())]
    *means, label_mean = ((least + most) / 2 for least, most in bounds)
    *scales, label_scale = ((most - least) / 2 for least, most in bounds)
    return tuple(means), tuple(scales), True, label_mean, label_scale


def _moments(values: NDArray[np.float64]) -> tuple[float, float]:
    """The mean and population deviation of the values that are not missing."""
    # Sorted, so that the order of the rows cannot change the last bits.
    present = np.sort(values[~np.isnan(values)])
    if len(present) == 0:
        return 0.0, 1.0
    # Compared directly: rounding gives a column of 0.1s a deviation of 1e-17, not 0.
    if present[0] == present[-1]:
        return float(present[0]), 1.0
    return float(present.mean()), float(present.std()) or 1.0


def _pixel_moments(channel: Pixels) -> tuple[float, float]:
    """Of `[rows, height, width]`, a few images at a time, so that no float copy of all is made."""
    if channel.min() == channel.max():
        return float(brightness(channel[:1]).max()), 1.0
    parts = np.array_split(channel, min(len(channel), 1 + channel.size // 2**20))
    mean = sum(brightness(part).sum(dtype=np.float64) for part in parts) / channel.size
    squares = sum(np.square(brightness(part) - np.float64(mean)).sum() for part in parts)
    return float(mean), float(np.sqrt(squares / channel.size)) or 1.0


def _labels(rows: Rows) -> NDArray[Any]:
    if len(rows.labels) != len(rows):
        raise InputError("These rows were read without their labels.")
    return rows.labels


def _check_schema(rows: Rows, schema: Schema) -> None:
    if rows.schema != schema:
        raise InputError("These rows were conformed to another schema than the encoding's.")
