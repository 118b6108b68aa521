"""Who plays, and who is paid for each player."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fedworth.errors import InputError
from fedworth.parameters import whole
from fedworth.valuation.arrays import Floats, Ints
from fedworth.valuation.methods.method import Method
from fedworth.valuation.methods.registry import METHODS

MAX_PLAYERS = 5000
MAX_ROW_PLAYERS = 2_000_000
"""For what values all rows at once."""


@dataclass(frozen=True, eq=False)
class Players:
    n: int
    classes: Ints | None = None
    """Class-wise only: each player's class, as a column of the game's scores."""
    owners: Ints | None = None
    """Each player's owner, numbered from 0. None where each player is its own."""

    @classmethod
    def of(
        cls, method: Method, n: int, classes: ArrayLike | None, owners: ArrayLike | None
    ) -> "Players":
        n = whole("n_players", n)
        if n > (most := MAX_ROW_PLAYERS if method.reads_rows else MAX_PLAYERS):
            raise InputError(
                f"{n:,} players are more than the {most:,} that can be valued. "
                "Group rows by their owner, or value a sample of them."
            )
        if method.by_class and classes is None:
            raise InputError(
                f"The method `{method.name}` needs `classes`: the class of each player."
            )
        if not method.by_class and classes is not None:
            takers = " or ".join(f"`{name}`" for name, kind in METHODS.items() if kind.by_class)
            raise InputError(f"`classes` is for the method {takers}, not `{method.name}`.")
        players = cls(n, _numbers("classes", classes, n), _numbers("owners", owners, n))
        if players.owners is not None and _has_gaps(players.owners):
            raise InputError("`owners` must be numbered from 0 without gaps.")
        return players

    def by_class(self) -> dict[int, Ints]:
        """The players of each class that has any."""
        assert self.classes is not None
        return {int(y): np.flatnonzero(self.classes == y) for y in np.unique(self.classes)}

    def by_owner(self, numbers: Floats) -> Floats:
        """`[..., players]`, summed to `[..., owners]`."""
        if self.owners is None or self._own:
            return numbers
        order = np.argsort(self.owners, kind="stable")
        starts = np.searchsorted(self.owners[order], np.arange(self.owners.max() + 1))
        return np.add.reduceat(numbers[..., order], starts, axis=-1)

    @cached_property
    def _own(self) -> bool:
        """Whether each player is its own owner."""
        return np.array_equal(np.asarray(self.owners), np.arange(self.n))


def _has_gaps(owners: Ints) -> bool:
    return bool(owners.max() >= len(owners) or not np.bincount(owners).all())


def _numbers(name: str, given: ArrayLike | None, n: int) -> Ints | None:
    if given is None:
        return None
    with suppress(ValueError):
        numbers = np.asarray(given)
        if numbers.shape == (n,) and numbers.dtype.kind in "iu" and numbers.min() >= 0:
            return numbers.astype(np.int64)
    raise InputError(f"`{name}` must hold a whole number from 0 for each of the {n} players.")
