"""A schema from a sample, for people who would rather not write one."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from fedworth.errors import InputError
from fedworth.tables.bounds import suggest_bounds
from fedworth.tables.cells.amounts import AMOUNT
from fedworth.tables.cells.dates import AS_HOURS, TIME_OF_DAY, are_dates
from fedworth.tables.cells.identifiers import (
    FEW,
    counts_rows,
    is_id,
    named_like_id,
    nearly_all_differ,
)
from fedworth.tables.cells.numerals import are_numerals, read_number
from fedworth.tables.cells.spelling import (
    MISSING_AMONG_NUMBERS,
    fold,
    in_order,
    is_missing_number,
    listed,
    quoted,
)
from fedworth.tables.images import Images, format_of
from fedworth.tables.levels import spelling_notes
from fedworth.tables.limits import MAX_CLASSES, MAX_LEVELS, MAX_NAME_LENGTH
from fedworth.tables.rows import check_kind
from fedworth.tables.schema import Column, Kind, Schema
from fedworth.tables.table import Table, Written
from fedworth.tables.words import is_free_text

_SAMPLE = 10_000
# Measurements that are not plain numbers: $1,200, 71.5 kg, 120/80.
_QUANTITY = re.compile(
    r"[-+(]?[$€£¥] ?-?\d[\d.,]*\)?|[-+]?\d[\d.,]* ?[^\d.,]\D{0,8}[23]?|\d{1,3}(?:[/:]\d{1,3}){1,2}"
)


def infer_schema(
    table: Table,
    *,
    label: str,
    ignore: Iterable[str] = (),
    others: Sequence[Table] = (),
    regression: bool = False,
    free_text: Sequence[str] | None = None,
) -> Schema:
    """Columns, levels and images' size are `table`'s. Classes are also those of the `others`.

    A column to `ignore` must be in one of the tables, so that a misspelling is not passed over.
    `free_text` names all the columns of the kind `words`. By default they are found.
    """
    ignore = [ignore] if isinstance(ignore, str) else list(ignore)
    for other in others:
        check_kind(other, images=isinstance(table, Images))
    table, *others = (each.labelled_as(label) for each in (table, *others))
    table.require(label, *(name for name in ignore if not any(t.has(name) for t in others)))
    free_text = [free_text] if isinstance(free_text, str) else free_text
    table.require(*free_text or ())
    named = None if free_text is None else {fold(name) for name in free_text}
    label = next(name for name in table.columns if fold(name) == fold(label))
    left_out = {fold(name) for name in (label, *ignore)}

    notes: list[str] = []
    images = [each for each in (table, *others) if isinstance(each, Images)]
    wanted = [] if images else [name for name in table.columns if fold(name) not in left_out]
    columns = tuple(column for name in wanted if (column := _column(table, name, named, notes)))
    if not columns and not images:
        raise InputError(
            " ".join([f"{table.name} has no column to learn from besides the label.", *notes])
        )
    bounds = suggest_bounds(table.numbers(label), dates=False) if regression else None
    classes = () if regression else _classes(table, others, label, notes)
    image = format_of(*images) if images else None
    return Schema(columns, label, classes, tuple(notes), image, bounds)


def _column(table: Table, name: str, free_text: set[str] | None, notes: list[str]) -> Column | None:
    """None, with a note, for a column that nothing can be learned from."""
    where = f"{table.name}: column {quoted(name)}"
    if free_text and fold(name) in free_text:
        return Column(name, "words")
    if (matrix := table.matrices.get(fold(name))) is not None:
        return Column(name, "sparse", size=matrix.shape[1])
    kind = _kind(table, name)
    if kind is None:
        notes.append(f"{where} has no values, so it was left out.")
        return None
    could_be_id = kind == "text" or (kind == "number" and named_like_id(name))
    counts = _counts(_sample_if_varied(table, name), name) if could_be_id else Counter()
    sentences = kind == "text" and not named_like_id(name) and is_free_text(counts)
    if sentences and free_text is None:
        notes.append(f"{where} was taken as free text. If it names people, ignore it (--ignore).")
        return Column(name, "words")
    if could_be_id and _identifies(name, kind, counts):
        notes.append(
            f"{where} holds free text, and was left out. The models `auto`, `logistic` and `ridge` "
            "can use it."
            if sentences
            else f"{where} looks like an id, so it was left out."
        )
        return None
    if kind == "text":
        levels = _levels(table, name, _counts(table, name) if len(counts) > MAX_LEVELS else counts)
        notes += spelling_notes(table, name, levels)
        if len(levels) > 2 and all(map(_looks_measured, levels)):
            notes.append(
                f"{where} holds values like {quoted(levels[0])}, which were kept as levels with no "
                "order. To keep their order, write plain numbers."
            )
        if pair := _lookalikes(levels):
            notes.append(f"{where} has both {listed(pair)}. If they are one level, correct one.")
        return Column(name, kind, levels)
    numbers = table.dates(name) if kind == "date" else table.numbers(name)
    if kind == "number" and (named_like_id(name) or counts_rows(numbers)):
        notes.append(f"{where} was kept as a measurement. If it is an id, ignore it (--ignore).")
    return Column(name, kind, bounds=suggest_bounds(numbers, dates=kind == "date"))


def _kind(table: Table, name: str) -> Kind | None:
    """What most cells are, so that a stray one is an error and not a change of kind."""
    cells = table.cells_of(name)
    if not isinstance(cells, Written):
        return None if np.isnan(cells).all() else "number"
    uses = cells.uses
    if 2 * uses[np.isnan(cells.plain)].sum() < len(cells.codes):
        return "number"
    present = (uses > 0) & ~cells.texts.lowered().among(MISSING_AMONG_NUMBERS)
    if not present.any():
        return "text" if len(_counts(table, name)) > 1 else None
    texts, places = cells.texts.at(present).coded()
    counts, numerals = np.bincount(places, uses[present]), are_numerals(texts)
    # A measurement stays one even if most rows say "not taken".
    varied = numerals.sum() > max(FEW, len(texts)) / 2
    if varied or 2 * counts[numerals].sum() >= counts.sum():
        return "number"
    amounts = texts.matching(AMOUNT)
    varied = (numerals | amounts).sum() > max(FEW, len(texts)) / 2
    if amounts.any() and (varied or _reads_as_numbers(table, name)):
        return "number"
    return "date" if 2 * counts[are_dates(texts)].sum() >= counts.sum() else "text"


def _reads_as_numbers(table: Table, name: str) -> bool:
    try:
        table.numbers(name)
    except InputError:
        return False
    return True


def _looks_measured(text: str) -> bool:
    return bool(_QUANTITY.fullmatch(text) or TIME_OF_DAY.fullmatch(text))


def _sample_if_varied(table: Table, name: str) -> Table:
    """A sample, where nearly all of very many cells differ. It tells an id as well as they do."""
    if len(table) < 2 * _SAMPLE:
        return table
    cells = table.cells_of(name)
    distinct = (
        cells.texts.at(cells.uses > 0).coded()[0]
        if isinstance(cells, Written)
        else np.unique(cells)
    )
    varied = nearly_all_differ(len(distinct), len(table))
    return table.take(np.arange(0, len(table), len(table) // _SAMPLE)) if varied else table


def _counts(table: Table, name: str, *, optional: bool = True) -> Counter[str]:
    """How many rows hold each text. Missing cells are not counted."""
    counts = table.counts(name)
    if counts.pop("", 0) and not optional:
        raise table.gap(_first_row(table, name, lambda text: not text)[0], name)
    return counts


def _first_row(table: Table, name: str, test: Callable[[str], object]) -> tuple[int, str]:
    texts, codes = table.coded(name, optional=True)
    row = int(np.array([bool(test(text)) for text in texts])[codes].argmax())
    return row, texts[codes[row]]


def _mostly(counts: Counter[str], test: Callable[[str], object]) -> bool:
    return 2 * sum(count for text, count in counts.items() if test(text)) >= counts.total()


def _identifies(name: str, kind: Kind, counts: Counter[str]) -> bool:
    distinct, cells = len(counts), counts.total()
    if kind == "number":
        return not any(map(_is_fraction, counts)) and is_id(name, distinct, cells)
    if is_id(name, distinct, cells):
        return True
    return _one_for_each_row(counts) and not _mostly(counts, _QUANTITY.fullmatch)


def _one_for_each_row(counts: Counter[str]) -> bool:
    return len(counts) > FEW / 2 and nearly_all_differ(len(counts), counts.total())


def _is_fraction(text: str) -> bool:
    number = read_number(text)
    return number is not None and not number.is_integer()


def _levels(table: Table, name: str, counts: Counter[str]) -> tuple[str, ...]:
    varied = len(counts) > FEW or _one_for_each_row(counts)
    if varied and _mostly(counts, _QUANTITY.fullmatch):
        row, text = _first_row(table, name, _QUANTITY.fullmatch)
        problem = (
            f"{quoted(text)} looks like a measurement. Write one plain number in each "
            "cell, with no unit, or ignore the column (--ignore)."
        )
        if _mostly(counts, TIME_OF_DAY.fullmatch):
            problem = f"{quoted(text)} looks like a time of day. {AS_HOURS}"
        raise table.fault(row, name, problem)
    if len(counts) > MAX_LEVELS:
        raise InputError(
            f"{table.name}: column {quoted(name)} has {len(counts):,} different texts. "
            f"The limit is {MAX_LEVELS:,}: group them, or ignore the column (--ignore)."
        )
    if (longest := max(map(len, counts))) > MAX_NAME_LENGTH:
        problem = f"the text is over {MAX_NAME_LENGTH} characters. Ignore the column (--ignore)."
        row, _ = _first_row(table, name, lambda text: len(text) == longest)
        raise table.fault(row, name, problem)
    return in_order(counts)


def _lookalikes(texts: Sequence[str]) -> tuple[str, ...]:
    """Two texts that differ only by stray punctuation at their ends, if there are such."""
    seen: dict[str, str] = {}
    for text in texts:
        if (first := seen.setdefault(fold(text).strip(".,;:!'\"`"), text)) != text:
            return first, text
    return ()


def _classes(
    table: Table, others: Sequence[Table], label: str, notes: list[str]
) -> tuple[str, ...]:
    spelled: dict[str, str] = {}
    counts = Counter[str]()
    for source in (table, *others):
        own = _counts(source, label, optional=False)
        _check_no_dash_among_numbers(source, label, set(own))
        for text, count in own.items():
            counts[spelled.setdefault(fold(text), text)] += count
    classes = in_order(counts)
    what = f"{table.name}: the label {quoted(label)}"
    if len(classes) < 2:
        raise InputError(f"{what} has only the class {listed(classes)}. It needs two or more.")
    if _looks_continuous(counts):
        raise InputError(
            f"{what} holds {len(classes):,} different numbers, so it looks like a measurement. "
            "Ask for regression (--regression), or if these are classes, give them names."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{what} has {len(classes):,} classes. The limit is {MAX_CLASSES:,}. "
            "Check that it is the right column."
        )
    notes += spelling_notes(table, label, classes)
    if pair := _lookalikes(classes):
        notes.append(f"{what} has both {listed(pair)}. If they are one class, correct one.")
    elif lacking := in_order(set(classes) - set(table.counts(label))):
        notes.append(f"{what} is never {listed(lacking)} here, though it is in other rows.")
    return classes


def _check_no_dash_among_numbers(table: Table, label: str, distinct: set[str]) -> None:
    """Beside "+" a dash is a class. Beside 0 and 1 it is a gap."""
    gaps = {text for text in distinct if is_missing_number(text) and not text.isalpha()}
    if gaps and all(read_number(text) is not None for text in distinct - gaps) and distinct - gaps:
        raise table.gap(_first_row(table, label, gaps.__contains__)[0], label)


def _looks_continuous(counts: Counter[str]) -> bool:
    numbers = [number for text in counts if (number := read_number(text)) is not None]
    if 2 * len(numbers) <= len(counts):
        return False
    mostly_single = 2 * len(counts) > counts.total()
    if not all(number.is_integer() for number in numbers):
        return mostly_single or len(numbers) > FEW / 2
    if len(numbers) <= FEW:
        return mostly_single and len(numbers) > FEW / 2
    # Many classes are numbered without gaps, and each has several rows. Ages and counts are not.
    return max(numbers) - min(numbers) >= len(numbers) or min(counts.values()) == 1
