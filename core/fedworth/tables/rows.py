"""A table held to a schema: checked, lined up, and free of how it was written."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedworth.errors import InputError
from fedworth.tables.cells.spelling import counted, fold, listed, quoted
from fedworth.tables.images import Images, brightness, pixels_in
from fedworth.tables.levels import places, spelling_notes
from fedworth.tables.schema import Column, Schema
from fedworth.tables.sparse import fingerprints, row_hashes, side_by_side, stacked
from fedworth.tables.table import Table
from fedworth.tables.words import hashed

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Rows:
    """Read-only rows in the order of their table.

    values: float64 [rows, the schema's columns]. A number, days since 1970, or the index of a
        level. NaN where the cell is missing or its level is not in the schema. For a sparse
        column, only a fingerprint of the cell.
        For images, [rows, channels, height, width] of uint8, or of float32 where 1 is white.
    labels: [rows] of int64 class indices, or of float64 for regression. Empty if unlabelled.
    sparse: [rows, features] of the schema's `sparse` columns, if it has any.
    """

    schema: Schema
    values: NDArray[Any] = field(repr=False)
    labels: NDArray[Any] = field(repr=False)
    notes: tuple[str, ...] = ()
    sparse: "csr_array | None" = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return replace(parts[0], notes=())
        values = [part.values for part in parts]
        if len({each.dtype for each in values}) > 1:
            values = list(map(brightness, values))
        labels = np.concatenate([part.labels for part in parts])
        sparse = stacked([part.sparse for part in parts])
        return cls(parts[0].schema, np.concatenate(values), labels, sparse=sparse)

    def take(self, indices: ArrayLike | slice) -> Self:
        """The rows at these indices, under this mask, or in this slice, which copies nothing."""
        rows = indices if isinstance(indices, slice) else np.asarray(indices)
        if not isinstance(rows, slice) and not rows.size:
            rows = slice(0)
        labels = self.labels[rows] if len(self.labels) else self.labels
        sparse = None if self.sparse is None else self.sparse[rows]
        return replace(self, values=self.values[rows], labels=labels, sparse=sparse)

    def distinct(self, owners: NDArray[np.int64]) -> NDArray[np.int64]:
        """How many different rows each owner has. `owners` numbers each row's from 0."""
        held = np.sort(owners * len(self) + self._contents)
        return np.bincount(held[np.diff(held, prepend=-1) > 0] // len(self))

    @cached_property
    def _contents(self) -> NDArray[np.int64]:
        """For each row a number below their count, which equal rows with equal labels share."""
        cells = np.ascontiguousarray(self.values + 0).reshape(len(self), -1)  # and −0 is 0
        labels = np.unique(self.labels, return_inverse=True)[1]
        return _codes(_codes(cells) * len(self) + labels)

    def without_rare_levels(self, fewest: int) -> tuple[Self, dict[str, dict[str, int]]]:
        """These rows, with each level that fewer than `fewest` of them hold made missing.

        Such a level encodes as all zeros. Also returns what was zeroed, for the owner's eyes only:
        by column and level, the number of rows that held it.
        """
        values = self.values
        zeroed: dict[str, dict[str, int]] = {}
        for at, column in enumerate(self.schema.columns):
            if not column.levels:
                continue
            held = self.values[:, at]
            counts = np.bincount(held[~np.isnan(held)].astype(np.intp))
            if rare := np.flatnonzero((counts > 0) & (counts < fewest)).tolist():
                values = values if zeroed else values.copy()
                values[np.isin(held, rare), at] = np.nan
                zeroed[column.name] = {column.levels[level]: int(counts[level]) for level in rare}
        values.flags.writeable = False
        return replace(self, values=values) if zeroed else self, zeroed

    def digest(self) -> bytes:
        """SHA-256 of the content. Spelling and the order of rows and columns play no part."""
        return self._digest

    @cached_property
    def _digest(self) -> bytes:
        schema = self.schema
        if schema.image:
            return self._digest_of_images()
        order = sorted(range(len(schema.columns)), key=lambda i: fold(schema.columns[i].name))
        meaning = [
            [fold(column.name), column.kind, *map(fold, column.levels)]
            for column in (schema.columns[i] for i in order)
        ]
        content = self.values[:, order]
        if len(self.labels):
            meaning.append([fold(schema.label), "label", *map(fold, schema.classes)])
            content = np.column_stack([content, self.labels])
        # One bit pattern for zero and one for missing; no cell can be infinite.
        content = np.ascontiguousarray(content, "<f8")
        content += 0.0
        content[np.isnan(content)] = np.inf
        digest = hashlib.sha256(b"fedworth rows v1\n" + json.dumps(meaning).encode() + b"\n")
        rows = content.view(f"S{content.shape[1] * 8}").ravel()
        if self.sparse is not None:
            # A fingerprint is too short to commit to.
            whole = side_by_side(self.sparse, content)
            digest.update(b"".join(sorted(row_hashes(whole))))
        rows.sort()
        digest.update(rows.data)
        return digest.digest()

    def _digest_of_images(self) -> bytes:
        meaning = [self.schema.shape, [*map(fold, self.schema.classes)]]
        digest = hashlib.sha256(b"fedworth images v1\n" + json.dumps(meaning).encode() + b"\n")
        labels = self.labels.astype("<f8")
        hashes = (
            hashlib.sha256(
                brightness(image).astype("<f4").tobytes() + labels[row : row + 1].tobytes()
            )
            for row, image in enumerate(self.values)
        )
        digest.update(b"".join(sorted(each.digest() for each in hashes)))
        return digest.digest()


def conform(
    table: Table, schema: Schema, *, labelled: bool = True, ignore: Iterable[str] = ()
) -> Rows:
    """Every row of the table, or an error that names the first cell at fault in a column.

    Columns that the schema lacks get a note, unless they are in `ignore`.
    """
    check_kind(table, images=schema.image is not None)
    table = table.labelled_as(schema.label)
    needed = [column.name for column in schema.columns]
    table.require(*needed, *([schema.label] if labelled else []))
    if len(table) == 0:
        raise InputError(f"{table.name} has no rows.")

    notes = []
    known = {fold(name) for name in (*needed, schema.label, *ignore)}
    if extra := [name for name in table.columns if fold(name) not in known]:
        notes.append(f"{table.name}: ignored {counted(len(extra), 'column')}: {listed(extra)}.")
    sparse = {column: _sparse(table, column, notes) for column in schema.sparse}
    if isinstance(table, Images) and schema.image:
        values = pixels_in(table, schema.image)
    else:
        values = np.empty((len(table), len(schema.columns)), order="F")
        for at, column in enumerate(schema.columns):
            values[:, at] = (
                fingerprints(sparse[column]) if column.is_sparse else _values(table, column, notes)
            )
    labels = _labels(table, schema, notes) if labelled else np.empty(0, dtype=np.int64)
    values.flags.writeable = labels.flags.writeable = False
    features = side_by_side(*sparse.values()) if sparse else None
    return Rows(schema, values, labels, tuple(notes), features)


def check_kind(table: Table, *, images: bool) -> None:
    if images and not isinstance(table, Images):
        raise InputError(
            f"{table.name} is a table, and images are needed: an .npz file or a folder per class."
        )
    if not images and isinstance(table, Images):
        raise InputError(f"{table.name} holds images, and a table is needed, such as a CSV file.")


def _sparse(table: Table, column: Column, notes: list[str]) -> "csr_array":
    where = f"{table.name}: column {quoted(column.name)}"
    if column.kind == "words":
        matrix = hashed(table, column.name, column.width)
    elif (given := table.matrices.get(fold(column.name))) is None:
        raise InputError(f"{where} must be a SciPy sparse matrix, given in Python.")
    elif (matrix := given).shape[1] != column.width:
        raise InputError(
            f"{where} is a sparse matrix of {matrix.shape[1]:,} columns, and must have "
            f"{column.width:,}. Make all matrices with one fitted vectoriser."
        )
    if not matrix.nnz:
        notes.append(f"{where} has no values.")
    return matrix


def _values(table: Table, column: Column, notes: list[str]) -> NDArray[np.float64]:
    if column.kind == "text":
        spellings, codes = table.spellings(column.name)
        texts, indices = [tidy for _, tidy in spellings], places(spellings, column.levels)
        notes += spelling_notes(table, column.name, column.levels)
        values = indices.take(codes)
        unknown = np.isnan(indices) & np.array(list(map(bool, texts)))
        if unknown.any():
            unseen = np.flatnonzero(unknown[codes])
            row = int(unseen[0])
            notes.append(
                f"{table.place(row, column.name)}: {quoted(texts[codes[row]])} is not one "
                f"of the schema's levels, so it counts as missing "
                f"({counted(len(unseen), 'such cell')} in this column)."
            )
            return values
    else:
        values = table.dates(column.name) if column.kind == "date" else table.numbers(column.name)
    if np.isnan(values).all():
        notes.append(f"{table.name}: column {quoted(column.name)} has no values.")
    return values


def _labels(table: Table, schema: Schema, notes: list[str]) -> NDArray[Any]:
    if not schema.classes:
        numbers = table.numbers(schema.label)
        if (missing := np.isnan(numbers)).any():
            raise table.gap(int(missing.argmax()), schema.label)
        return numbers.copy()
    spellings, codes = table.spellings(schema.label)
    indices = places(spellings, schema.classes).take(codes)
    if (unknown := np.isnan(indices)).any():
        row = int(unknown.argmax())
        if not (text := spellings[codes[row]].tidy):
            raise table.gap(row, schema.label)
        problem = f"{quoted(text)} is not a class. Use one of {listed(schema.classes)}."
        raise table.fault(row, schema.label, problem)
    notes += spelling_notes(table, schema.label, schema.classes)
    return indices.astype(np.int64)


def _codes(rows: NDArray[Any]) -> NDArray[np.int64]:
    """Numbers from 0 that rows with the same bytes share. By hashing, which beats sorting them."""
    import pyarrow as pa

    kind = pa.binary(rows[0].nbytes)
    whole = pa.Array.from_buffers(kind, len(rows), [None, pa.py_buffer(rows)])
    return np.asarray(whole.dictionary_encode().indices, np.int64)
