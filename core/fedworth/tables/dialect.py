"""How a file is written: what its owner says of that, and what the reader finds out."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from fedworth.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """What is None is inferred from the file. The first three are a user's `FileOptions`."""

    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    delimiter: str | None = None
    titles: int | None = None
    """How many rows that are not empty lie above the table."""
    sheet_columns: list[int] | None = None
    """Those that a sheet with no header uses, since they are numbered in turn."""
    pixels: str | None = None
    """The type in which images are held, which sets their scale."""
    marks: Mapping[str, str | None] | None = None
    """Each column's decimal mark. With None for a column, `1,234` and `1.234` are errors."""
    day_first: Mapping[str, bool | None] | None = None
    """Likewise, whether each column of dates writes 31/01 or 01/31."""

    def __post_init__(self) -> None:
        if not isinstance(self.header, Hashable) or self.header not in {None, True, False}:
            raise InputError(f"`header` is True, False or None, not {self.header!r}.")
        for name in ("encoding", "sheet"):
            if not isinstance(value := getattr(self, name), str | None):
                raise InputError(f"`{name}` is a name, as text, not {value!r}.")

    @property
    def fixed(self) -> bool:
        """Whether nothing may be inferred, so that no row sways how another is read."""
        return self.marks is not None
