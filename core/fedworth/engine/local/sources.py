"""Local data: from files to encoded rows, their owners and a validation set."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedworth.engine.local.folds import Folds
from fedworth.engine.local.originals import (
    OwnRows,
    Wanted,
    feature_columns,
    in_own_names,
    read_originals,
    stand_in,
    stand_in_schema,
)
from fedworth.errors import InputError
from fedworth.files import FileOptions
from fedworth.tables import (
    Images,
    Rows,
    Schema,
    Table,
    conform,
    infer_schema,
    table_from,
)
from fedworth.tables.cells.spelling import fold, listed
from fedworth.tables.images import Size, check_scaled, label_of
from fedworth.tables.levels import spelling_notes
from fedworth.tables.rows import check_kind
from fedworth.tables.sources import Source, as_table

Owner: TypeAlias = str | ArrayLike | None
"""The name of a column, or an owner for each row of all the sources in turn."""

HELD_OUT = 5
"""One row in this many."""


@dataclass(frozen=True)
class Pooled:
    schema: Schema
    parts: tuple[Rows, ...]
    """The rows to be valued, source by source."""
    owners: NDArray[np.int64]
    """Each of those rows' place in `names`."""
    names: tuple[str, ...]
    validation: Rows
    notes: tuple[str, ...]
    held_out: tuple[str, ...] = ()
    """Each validation row's owner, where those rows were taken from the owners."""
    base: Rows | None = None
    """The buyer's own training rows."""
    folds: Folds | None = None
    """Where rows are both valued and scored on."""
    places: NDArray[np.int64] | None = None
    """Where the players are the rows of one table: the place of each in it."""
    test: Rows | None = None
    own: OwnRows | None = None

    @property
    def by_rows(self) -> bool:
        return len(self.names) == len(self.owners)


def gather(
    sources: Sequence[Source],
    validation: Source | None,
    *,
    label: str | None,
    owner: Owner,
    ignore: Sequence[str],
    regression: bool,
    seed: int,
    image_size: Size | None = None,
    base: Source | None = None,
    cross_fit: bool = False,
    free_text: Sequence[str] | None = (),
    test: Source | None = None,
    wanted: Wanted | None = None,
    **options: Unpack[FileOptions],
) -> Pooled:
    """`cross_fit` holds no row out, where rows are the players and there is no `validation`.

    `free_text` names the columns of sentences. With None they are found.
    """
    if not sources:
        raise InputError("There is no data to value. Give at least one file.")
    names = ["the data"] if len(sources) == 1 else [str(n + 1) for n in range(len(sources))]
    for source in sources:
        _check_source(source)
    tables = [
        as_table(s, name, image_size, **options) for s, name in zip(sources, names, strict=True)
    ]
    label = label_of(tables[0], label)
    if isinstance(owner, str) and fold(owner) == fold(label):
        raise InputError(f"The column `{label}` cannot be both the label and the owner.")
    _check_alike(tables, image_size)
    tables = [table.labelled_as(label) for table in tables]
    owners = _owners(sources, tables, owner)
    notes = [note for table in tables for note in table.notes]
    if isinstance(owner, str) and len(distinct := set(owners)) < len(owners):
        notes += [note for table in tables for note in spelling_notes(table, owner, [*distinct])]
    ignore = [*ignore, *([owner] if isinstance(owner, str) else [])]
    if (weight := wanted.weight if wanted else None) is not None:
        if fold(weight) == fold(label):
            raise InputError(f"The column `{label}` cannot be both the label and the weight.")
        ignore.append(weight)
    reads, held = list(zip(sources, tables, strict=True)), np.zeros(len(owners), bool)
    of_one_table = owner is None and len(tables) == 1

    held_out: tuple[str, ...] = ()
    if validation is None and len(owners) < HELD_OUT:
        raise InputError(
            f"{len(owners)} rows are too few to hold out a fifth. Give a validation set."
        )
    cross_fit = cross_fit and validation is None and len(set(owners)) == len(owners)
    if cross_fit:
        held_tables = []
    elif validation is None:
        held = _hold_out(tables, owners, None if regression else label, seed)
        parts = np.split(held, np.cumsum([len(table) for table in tables])[:-1])
        held_tables = [table.take(part) for table, part in zip(tables, parts, strict=True)]
        tables = [table.take(~part) for table, part in zip(tables, parts, strict=True)]
        if not of_one_table and (lost := sorted(set(owners[held]) - set(owners[~held]))):
            notes.append(f"Not valued, because all their rows were held out: {listed(lost)}.")
        held_out, owners = tuple(owners[held].tolist()), owners[~held]
    else:
        held_tables = [as_table(validation, "the validation set", image_size, **options)]
        _check_alike([tables[0], *held_tables], image_size)
        notes += held_tables[0].notes
        reads.append((validation, held_tables[0].labelled_as(label)))
    tables, held_tables = ([t for t in some if len(t)] for some in (tables, held_tables))

    own = [] if base is None else [as_table(base, "the base", image_size, **options)]
    _check_alike([tables[0], *own], image_size)
    own = [table.labelled_as(label) for table in own]
    notes += [note for table in own for note in table.notes]

    tests = [] if test is None else [as_table(test, "the test set", image_size, **options)]
    _check_alike([tables[0], *tests], None)
    notes += [note for table in tests for note in table.notes]
    reads += [(base, t) for t in own] + [(test, t.labelled_as(label)) for t in tests]

    columns: list[str] = []
    if wanted and wanted.frame and not isinstance(tables[0], Images) and not tables[0].matrices:
        for _, table in reads:
            table.require(label)
        columns, left_out = feature_columns([table for _, table in reads], [label, *ignore])
        notes += left_out * wanted.stand_in
    scored, others = (tables, own) if cross_fit else (held_tables, [*tables, *own])
    groups = [tables, held_tables, own, tests]
    if stands_in := wanted and wanted.stand_in and columns:
        scored, others = ([stand_in(t, [], label) for t in some] for some in (scored, others))
        schema = stand_in_schema(_schema(scored, others, label, [], regression, ()), len(columns))
        groups = [[stand_in(t, columns, label) for t in some] for some in groups]
    else:
        schema = _schema(scored, others, label, ignore, regression, free_text)
    rows, held_rows, own_rows, test_rows = (
        [conform(t, schema, ignore=ignore) for t in some] for some in groups
    )
    of_rows = [note for part in rows + own_rows + test_rows for note in part.notes]
    notes += [*schema.notes, *(in_own_names(n, columns) if stands_in else n for n in of_rows)]
    first_seen = {name: number for number, name in enumerate(dict.fromkeys(owners.tolist()))}
    folds = None
    if cross_fit:
        folds = Folds.dealt(np.concatenate([part.labels for part in rows]), seed)
        held_rows = [folds.scored_of(rows)]
    originals = None
    if wanted:
        every = read_originals(reads, schema, columns, weight, len(sources))
        sizes = [len(held), 0 if validation is None else len(held_rows[0]), sum(map(len, own))]
        given, beside, in_base, in_test = map(every.take, np.split(every.places, np.cumsum(sizes)))
        if validation is None:
            beside = given.take(folds.scored if folds else held)
        originals = OwnRows(given.take(~held), beside, in_base, in_test)
    return Pooled(
        schema,
        tuple(rows),
        np.array([first_seen[name] for name in owners.tolist()]),
        tuple(first_seen),
        Rows.joined(held_rows),
        tuple(dict.fromkeys(notes)),
        held_out,
        own_rows[0] if own_rows else None,
        folds,
        np.flatnonzero(~held) if of_one_table and not getattr(tables[0], "files", ()) else None,
        test_rows[0] if test_rows else None,
        originals,
    )


def _check_source(source: object) -> None:
    """In a list, sources are named by number, and "2 must be a DataFrame" would be a riddle."""
    kinds = str, os.PathLike, Mapping, list, tuple
    if not isinstance(source, kinds) and len(getattr(source, "shape", ())) < 2:
        raise InputError(
            "`data` is a path, a DataFrame, a mapping of columns or an array, or a list of those, "
            f"not {type(source).__name__}."
            + ' Give rows and labels as {"x": rows, "y": labels}.'
            * hasattr(source, "shape")
        )


def _check_alike(tables: list[Table], image_size: Size | None) -> None:
    for table in tables:
        check_kind(table, images=isinstance(tables[0], Images))
        check_scaled(table, image_size)


def _owners(sources: Sequence[Source], tables: list[Table], owner: Owner) -> NDArray[Any]:
    """Each row's owner: as given; else its file, of several; else the row itself."""
    if owner is not None:
        if not isinstance(owner, str):
            tables, owner = [_owner_column(owner, sum(map(len, tables)))], "owner"
        texts = [text for table in tables for text in table.texts(owner)]
        spelling = {fold(text): text for text in reversed(texts)}
        return np.array([spelling[fold(text)] for text in texts], dtype=object)
    if len(tables) == 1:
        return np.array(tables[0].row_names(), dtype=object)
    stems = [
        _stem(Path(source)) if isinstance(source, str | os.PathLike) else table.name
        for source, table in zip(sources, tables, strict=True)
    ]
    if twice := [stem for stem, count in Counter(stems).items() if count > 1]:
        raise InputError(
            f"Files are named as players by their stem, and several have the stem {listed(twice)}. "
            "Rename them, or name the column of owners (--owner)."
        )
    return np.repeat(np.array(stems, dtype=object), [len(table) for table in tables])


def _owner_column(owners: ArrayLike, rows: int) -> Table:
    if (shape := np.asarray(owners, dtype=object).shape) != (rows,):
        raise InputError(
            f"`owner` is a column's name, or holds an owner for each of the {rows:,} rows. "
            f"This one has the shape {shape}."
        )
    return table_from({"owner": owners}, name="the owners")


def _stem(path: Path) -> str:
    return path.absolute().name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem


def _hold_out(
    tables: list[Table], owners: NDArray[Any], label: str | None, seed: int
) -> NDArray[np.bool_]:
    """Every fifth row, once rows are sorted by class and owner and shuffled within those."""
    keys: list[NDArray[Any]] = [np.random.default_rng(seed).random(len(owners))]
    if len(set(owners)) < len(owners):
        keys.append(np.unique(owners, return_inverse=True)[1])
    if label is not None:
        labels = [fold(text) for table in tables for text in table.texts(label)]
        keys.append(np.unique(labels, return_inverse=True)[1])
    held = np.zeros(len(owners), bool)
    held[np.lexsort(keys)[HELD_OUT // 2 :: HELD_OUT]] = True
    return held


def _schema(
    held: list[Table],
    others: list[Table],
    label: str,
    ignore: Sequence[str],
    regression: bool,
    free_text: Sequence[str] | None,
) -> Schema:
    def infer(table: Table) -> Schema:
        return infer_schema(
            table,
            label=label,
            ignore=ignore,
            others=others,
            regression=regression,
            free_text=free_text,
        )

    if len(held) == 1:
        return infer(held[0])
    if isinstance(held[0], Images):
        # No one file's held-out images are the validation set, so what they lack needs no note.
        others = [*held[1:], *others]
        return replace(infer(held[0]), notes=())
    # A column that most files have is needed of all. One that few have is an extra.
    spellings = {fold(name): name for table in reversed(held) for name in table.columns}
    ordered = dict.fromkeys(fold(name) for table in held for name in table.columns)
    left_out = {fold(name) for name in ignore}
    columns = [
        spellings[key]
        for key in ordered
        if key not in left_out and 2 * sum(table.has(key) for table in held) > len(held)
    ]
    joined = {name: _joined(held, name) for name in columns}
    try:
        return infer(table_from(joined, name="the held-out rows"))
    except InputError:
        # A file's own table can say in which of its rows the fault is.
        for table in held:
            infer(table)
        raise


def _joined(tables: list[Table], name: str) -> Any:
    """A column's cells. Of a sparse matrix, a schema needs only the width."""
    if (matrix := tables[0].matrices.get(fold(name))) is not None:
        return type(matrix)((sum(map(len, tables)), matrix.shape[1]))
    return [text for table in tables for text in table.optional_texts(name)]
