"""What a user's own estimator or scorer needs of local data, beyond the encoded rows."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedworth.errors import InputError
from fedworth.learning.own.originals import Originals
from fedworth.tables import Column, Schema, Table
from fedworth.tables.cells.identifiers import named_like_id
from fedworth.tables.cells.spelling import fold, listed, quoted
from fedworth.tables.limits import MAX_MAGNITUDE
from fedworth.tables.sources import Source
from fedworth.tables.table import Cells, Written

Read = tuple[Source, Table]


@dataclass(frozen=True)
class Wanted:
    frame: bool
    stand_in: bool
    """Whether nothing trains on the encoded rows, so that no column need be fit to encode."""
    weight: str | None
    """The column of sample weights."""


@dataclass(frozen=True, eq=False)
class OwnRows:
    """In the order of the encoded rows."""

    valued: Originals
    scored: Originals
    base: Originals
    test: Originals


def feature_columns(
    tables: Sequence[Table], left_out: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Those that all the tables have, and a note of any other."""
    if unknown := [name for name in left_out if not any(table.has(name) for table in tables)]:
        tables[0].require(*unknown)
    keys = set(map(fold, left_out))
    offered = [name for name in tables[0].columns if fold(name) not in keys]
    names = [name for name in offered if all(table.has(name) for table in tables)]
    if not names:
        raise InputError("The data has no column to learn from that all of its parts have.")
    keys |= set(map(fold, names))
    others = [
        *{fold(c): c for table in tables for c in table.columns if fold(c) not in keys}.values()
    ]
    return names, [f"Left out, since not all the data has it: {listed(others)}."] * bool(others)


def id_notes(names: Sequence[str]) -> list[str]:
    return [
        f"The estimator is given the column {listed([name])}. If it is an id, ignore it."
        for name in names
        if named_like_id(name)
    ]


def stand_in(table: Table, names: Sequence[str], label: str) -> Table:
    """With a number for each cell, which equal cells share, and a first column of zeros.

    These tell rows apart for pay, for finding copies and for resuming.
    """
    label = next((name for name in table.columns if fold(name) == fold(label)), label)
    cells = np.zeros(len(table)), *(_as_numbers(table.cells_of(name)) for name in names)
    columns = (*map(_stand_in_name, range(len(cells))), label)
    return replace(table, columns=columns, cells=(*cells, table.cells_of(label)))


def stand_in_schema(of_label: Schema, count: int) -> Schema:
    columns = tuple(Column(_stand_in_name(at), "number") for at in range(count + 1))
    return replace(of_label, columns=columns)


def in_own_names(note: str, names: Sequence[str]) -> str:
    """A note on a stand-in, as one on the column that it stands for."""
    return re.sub(r"'stand-in (\d+)'", lambda found: quoted(names[int(found[1]) - 1]), note)


def _stand_in_name(at: int) -> str:
    return f"stand-in {at}"


def _as_numbers(cells: Cells) -> NDArray[np.float64]:
    if isinstance(cells, Written):
        texts, numbers = np.isnan(cells.plain) & (cells.uses > 0), cells.plain.copy()
        hashes = (zlib.crc32(text.encode()) or np.nan for text in cells.texts.at(texts))
        numbers[texts] = np.fromiter(hashes, np.float64) / 2**32
        cells = numbers[cells.codes]
    return cells.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)


def read_originals(
    reads: Sequence[Read], schema: Schema, names: Sequence[str], weight: str | None, valued: int
) -> Originals:
    """Of all the sources in turn. The first `valued` must have the column of weights."""
    # Narwhals takes a while to import, and few calls need it.
    from fedworth.learning.own.frames import Columns, own_cells

    tables, label = [table for _, table in reads], schema.label
    own: dict[str, object] = {}
    for source, table in reads if schema.classes else ():
        classes, codes = table.coded(label)
        if any(fold(name) not in own for name in classes):
            cells, firsts = own_cells(source, table, label), np.unique(codes, return_index=True)
            own = {fold(classes[code]): cells[row] for code, row in zip(*firsts, strict=True)} | own
    labels = np.array([own[fold(name)] for name in schema.classes])
    if len(set(labels.tolist())) < len(labels):
        raise InputError(
            f"The label {quoted(label)} has the classes {listed(schema.classes)}, some of which "
            "are equal in Python. Give it one type in all the data."
        )
    numbers = None if schema.classes else np.concatenate([t.numbers(label) for t in tables])
    weights = None
    if weight is not None:
        weights = np.concatenate([_weights(t, weight, at < valued) for at, t in enumerate(tables)])
    columns = Columns.of(reads, names) if names else None
    return Originals(
        np.arange(sum(map(len, tables))),
        labels,
        numbers,
        weights,
        columns.frame(reads) if columns else None,
        columns,
    )


def _weights(table: Table, name: str, needed: bool) -> NDArray[np.float64]:
    if not needed and not table.has(name):
        return np.ones(len(table))
    weights = table.numbers(name)
    if (wrong := ~(weights >= 0)).any():
        raise table.fault(int(wrong.argmax()), name, "a sample weight is a number of 0 or more.")
    return weights
