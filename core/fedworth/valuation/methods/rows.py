"""What the methods that read single rows share. The engine computes, and they keep the record."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from fedworth.errors import InputError, VerificationError
from fedworth.valuation.arrays import Floats, Game, Ints
from fedworth.valuation.methods.method import ClosedForm, Drawn, Method


def most_parts(rows: int) -> int:
    """Sixteen give error bars that are right to about a fifth. Many rows have room for eight."""
    return 16 if rows <= 500_000 else 8


class Parts(NamedTuple):
    """Independent terms, whose mean is the values, dealt into a few parts."""

    sums: Floats
    """`[parts, players]`"""
    counts: Ints
    """`[parts]`: the terms in each."""


@runtime_checkable
class RowGame(Protocol):
    """A game whose rows are in this process. Each row's value goes to the player that owns it."""

    def neighbours(self, k: int, seed: int) -> Parts:
        """A term is the Shapley values for one validation row."""

    def out_of_bag(self, repeats: int, score: str, seed: int) -> Parts:
        """A term is each row's score under one model that was trained without it."""


class RowMethod(ClosedForm):
    local_only = True
    takes_base: ClassVar[bool] = True
    """Whether the buyer's own rows can be in every model."""
    chance: ClassVar[str]
    """What its error bars allow for."""

    @property
    def trainings(self) -> int:
        """Of the valuation's model. They are not of coalitions, so the evidence holds none."""
        return 0

    @abstractmethod
    def parts(self, game: RowGame, seed: int) -> Parts: ...

    def record(self, game: Game, n: int, seed: int) -> dict[str, Ints]:
        if not isinstance(game, RowGame):
            raise InputError(
                f"The method `{self.name}` reads single rows, and a game gives only utilities. "
                "Call `fedworth.value` with the data, or choose another method."
            )
        sums, counts = self.parts(game, seed)
        # Evidence holds natural numbers, so each sum is kept as its bits, without the last.
        return {"sums": (sums.view(np.uint64) >> 1).view(np.int64), "counts": counts}

    def values(self, drawn: Drawn, n: int) -> Floats:
        sums, counts = _recorded(drawn, n)
        return np.asarray(sums.sum(0) / counts.sum())

    def repeats(self, drawn: Drawn, n: int) -> Floats | None:
        sums, counts = _recorded(drawn, n)
        if len(counts) < 2:
            return None
        # Parts differ in size, so each is held against its own share of the values.
        values = sums.sum(0) / counts.sum()
        sums -= np.outer(counts, values)
        sums /= counts.mean()
        return np.asarray(np.add(sums, values, out=sums))


def own_trainings(method: Method) -> int:
    """Those that a method takes besides the coalitions of its evidence."""
    return method.trainings if isinstance(method, RowMethod) else 0


def _recorded(drawn: Drawn, n: int) -> Parts:
    counts = drawn("counts", (None,), 2**53)  # type: ignore[arg-type]
    sums = (drawn("sums", (len(counts), n), 2**63).view(np.uint64) << 1).view(np.float64)
    if not (counts.all() and np.isfinite(sums).all()):
        raise VerificationError("The evidence has an empty part, or a sum that is not finite.")
    return Parts(sums, counts)


def takes_distances(method: Method) -> bool:
    """Whether it reads the encoded rows themselves, with no model."""
    return isinstance(method, RowMethod) and not own_trainings(method)
