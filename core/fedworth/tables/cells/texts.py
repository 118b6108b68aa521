"""Many texts in one Arrow array, so that a rule is applied to all of them at once.

Patterns are RE2's. Importing pyarrow takes a while, so this module is imported on first use.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedworth.tables.cells.spelling import clean, printable

_MAY_BE_UNCLEAN = r"[^ -~]|  "
_BLOCK = 2**18  # bytes that fit the processor's cache


def strings(texts: list[str]) -> Any:
    """As an Arrow array."""
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeEncodeError:
        return pa.array(map(printable, texts), pa.large_string())


def flags(mask: Any) -> NDArray[np.bool_]:
    return np.asarray(mask.to_numpy(zero_copy_only=False))


@dataclass(frozen=True, eq=False)
class Texts:
    array: Any
    """Of `large_string`, with no nulls. It may be in chunks, which saves a copy of a large file."""

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        return cls(strings(list(texts)))

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, at: int) -> str:
        return str(self.array[at].as_py())

    def __iter__(self) -> Iterator[str]:
        texts: list[str] = self.array.to_pylist()
        return iter(texts)

    def at(self, chosen: NDArray[Any]) -> Self:
        """The texts at these indices, or under this mask."""
        if chosen.dtype != bool:
            return type(self)(self._whole().take(chosen)) if len(chosen) else self.of([])
        return self if chosen.all() else type(self)(self.array.filter(chosen))

    def coded(self) -> tuple[Self, NDArray[np.int32]]:
        """The distinct texts as they first appear, and each text's place among them."""
        encoded = self._whole().dictionary_encode()
        return type(self)(encoded.dictionary), encoded.indices.to_numpy()

    def cleaned(self) -> Self:
        if self.within("!", "~"):
            return self
        trimmed = type(self)(pc.ascii_trim(self.array, " "))
        return trimmed.changed(_MAY_BE_UNCLEAN, clean)

    def changed(self, pattern: str, change: Callable[[str], str]) -> Self:
        """With `change` applied to each text in which the pattern is found."""
        if not (found := self.holding(pattern)).any():
            return self
        new = strings(list(map(change, self.at(found))))
        return type(self)(pc.replace_with_mask(self._whole(), found, new))

    def replaced(self, old: str, new: str) -> Self:
        return type(self)(pc.replace_substring(self.array, old, new)) if self.has(old) else self

    def without(self, pattern: str) -> Self:
        return type(self)(pc.replace_substring_regex(self.array, pattern, ""))

    def has(self, character: str) -> bool:
        """Whether any text has this ASCII character."""
        return any(ord(character) in block for block in self._blocks())

    def within(self, first: str, last: str) -> bool:
        """Whether all characters lie in this range of ASCII."""
        return all(ord(first) <= b.min() and b.max() <= ord(last) for b in self._blocks())

    def holding(self, pattern: str) -> NDArray[np.bool_]:
        return flags(pc.match_substring_regex(self.array, pattern))

    def matching(self, pattern: str | re.Pattern[str]) -> NDArray[np.bool_]:
        """Which texts the pattern matches whole."""
        return self.holding(f"^(?:{pattern if isinstance(pattern, str) else pattern.pattern})$")

    def equal(self, text: str) -> NDArray[np.bool_]:
        return flags(pc.equal(self.array, strings([text])[0]))

    def among(self, texts: Iterable[str]) -> NDArray[np.bool_]:
        return flags(pc.is_in(self.array, strings(list(texts))))

    def lowered(self) -> Self:
        return type(self)(pc.utf8_lower(self.array))

    def floats(self) -> NDArray[np.float64]:
        """Raises `ValueError` unless all are numbers, as Python writes them."""
        return np.asarray(self.array.cast(pa.float64()).to_numpy())

    def microseconds(self, *, zoned: bool) -> NDArray[np.int64]:
        """Since 1970, of texts in ISO 8601. Raises `ValueError` if one is not in the calendar."""
        whole = pc.replace_substring_regex(self.array, r"(\.\d{6})\d+", r"\1")
        moments = whole.cast(pa.timestamp("us", "UTC" if zoned else None))
        return np.asarray(moments.cast(pa.int64()).to_numpy())

    def _whole(self) -> Any:
        return self.array.combine_chunks() if hasattr(self.array, "chunks") else self.array

    def _blocks(self) -> Iterator[NDArray[np.uint8]]:
        """The bytes of all the texts. No block is empty."""
        for chunk in filter(len, getattr(self.array, "chunks", [self.array])):
            _, offsets, data = chunk.buffers()
            ends = np.frombuffer(offsets, np.int64)[chunk.offset :]
            held = np.frombuffer(data or b"", np.uint8)[ends[0] : ends[len(chunk)]]
            yield from (held[at : at + _BLOCK] for at in range(0, len(held), _BLOCK))
