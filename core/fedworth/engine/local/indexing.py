"""A result as a frame that lines up with the user's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedworth.errors import InputError
from fedworth.tables.frames import as_frame
from fedworth.tables.sources import Source


@dataclass(frozen=True, eq=False)
class Indexing:
    backend: Any = "pandas"
    rows: Any = None
    """Where rows are the players: the user's index of each, or its place from 0."""

    @classmethod
    def of(cls, source: Source, places: NDArray[np.int64] | None) -> Self:
        frames = map(as_frame, source.values() if isinstance(source, Mapping) else [source])
        if (frame := next((each for each in frames if each is not None), None)) is None:
            return cls(rows=places)
        index = getattr(frame.to_native(), "index", None)
        return cls(
            frame.implementation, places if places is None or index is None else index[places]
        )

    def frame(self, players: Sequence[str], columns: Mapping[str, Any]) -> Any:
        import narwhals.stable.v2 as nw

        if self.backend == "pandas" and not find_spec("pandas"):
            raise InputError("`to_frame` needs pandas. Install it, or read the result's arrays.")
        name, keys = ("player", list(players)) if self.rows is None else ("row", self.rows)
        if not nw.Implementation.from_backend(self.backend).is_pandas_like():
            return nw.from_dict({name: keys, **columns}, backend=self.backend).to_native()
        frame = nw.from_dict(columns, backend=self.backend).to_native()
        frame.index = keys
        return frame.rename_axis(name) if self.rows is None else frame
