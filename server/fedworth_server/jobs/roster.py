"""The game that a roster makes: who plays, for whom, and with what weight."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fedworth.engine import PlayerCells, resemblance
from fedworth.engine.copies import find_copies
from fedworth.learning import Data, Holding
from fedworth.learning.sites import weight_under
from fedworth.learning.sketch import Sketch
from fedworth.proofs import Participation
from fedworth.valuation import sharing
from fedworth_marketplace.valuations import rosters


@dataclass(frozen=True)
class Acceptance:
    """A node that accepted, with its rows in all or, class-wise, those of each class."""

    contributor: str
    participation: Participation
    cells: tuple[tuple[int, int], ...]
    models: frozenset[str]
    """Those of the order's that it serves."""
    distinct: int
    """How many of its rows differ, or all of them if it does not tell."""
    sketch: Sketch | None = field(default=None, compare=False, repr=False)
    """Where copies are looked for. It is never stored."""

    @property
    def key(self) -> str:
        return self.participation.public_key

    def holds_the_same(self, other: "Acceptance") -> bool:
        same_rows = self.participation.commitment == other.participation.commitment
        return same_rows and self.cells == other.cells


@dataclass(frozen=True)
class Roster:
    agreed: dict[str, list[Acceptance]]
    """By contributor, in the order of the log."""
    dropped: frozenset[str] = frozenset()
    copies: sharing.Groups = ()
    """As they are logged, whoever is dropped."""

    @classmethod
    def from_log(cls, logged: rosters.LoggedRoster) -> Self:
        agreed = {player.contributor: _acceptances(player) for player in logged.players}
        return cls(agreed, logged.dropped, logged.copies)

    def for_log(self) -> list[rosters.Player]:
        return [
            rosters.Player(
                owner,
                self.rows(owner),
                self.signed(owner),
                [s.cells for s in acceptances],
                sorted(self.models(owner)),
                [s.distinct for s in acceptances],
            )
            for owner, acceptances in self.agreed.items()
        ]

    def merged(self, validation: Data) -> Self:
        """With the groups of copies that the acceptances' sketches show, if they have any."""
        sketches = self._sketches(self.agreed)
        owners = list(sketches)
        found = find_copies(list(sketches.values()), validation) if owners else []
        return replace(self, copies=[[owners[place] for place in group] for group in found])

    def resembled(self, validation: Data) -> str | None:
        """The owner whom the validation set resembles far more than the pool, by the sketches."""
        sketches = self._sketches(self.owners)
        place = resemblance.resembled(list(sketches.values()), validation)
        return None if place is None else list(sketches)[place]

    def without(self, contributors: Iterable[str]) -> Self:
        return replace(self, dropped=self.dropped.union(contributors))

    @property
    def members(self) -> list[str]:
        """Those who get a value."""
        return [owner for owner in self.agreed if owner not in self.dropped]

    @property
    def groups(self) -> sharing.Groups:
        return sharing.among(self.copies, self.members)

    @property
    def owners(self) -> list[str]:
        """Of the game: the members, but only the first of each group."""
        return sharing.representatives(self.members, self.groups)

    @property
    def acceptances(self) -> list[Acceptance]:
        """The game's sites."""
        return [acceptance for owner in self.owners for acceptance in self.agreed[owner]]

    def signed(self, owner: str) -> list[Participation]:
        return [acceptance.participation for acceptance in self.agreed[owner]]

    def rows(self, owner: str) -> int:
        return sum(rows for acceptance in self.agreed[owner] for _, rows in acceptance.cells)

    def distinct_rows(self, owner: str) -> int:
        return sum(acceptance.distinct for acceptance in self.agreed[owner])

    def models(self, owner: str) -> frozenset[str]:
        return frozenset.intersection(*(each.models for each in self.agreed[owner]))

    def serving(self, model: str) -> list[str]:
        """The members all of whose nodes serve this model."""
        return [owner for owner in self.members if model in self.models(owner)]

    def total_rows(self, cap: int | None) -> int:
        """N. A drop leaves it as it is, so that the others' coalitions keep their models."""
        at_first = sharing.representatives(list(self.agreed), self.copies)
        return sum(round(self.rows(owner) * self._weight(owner, cap)) for owner in at_first)

    def sites(
        self, names: Mapping[str, str], *, by_row: bool, cap: int | None = None
    ) -> tuple[PlayerCells, list[Holding]]:
        """The game's players, and what each of `acceptances` holds of them."""
        numbers = {owner: number for number, owner in enumerate(self.owners)}
        acceptances = self.acceptances
        own = [
            [(y, 1) for y, n in s.cells for _ in range(n)] if by_row else s.cells
            for s in acceptances
        ]
        cells = [
            [(numbers[s.contributor], y) for y, _ in held]
            for s, held in zip(acceptances, own, strict=True)
        ]
        every = tuple(cell for held in cells for cell in held)
        players, holdings = PlayerCells(every) if by_row else PlayerCells.of(every), []
        for site, end in enumerate(accumulate(map(len, cells))):
            owner, rows = acceptances[site].contributor, [count for _, count in own[site]]
            holding = players.holding(
                names.get(owner, owner), cells[site], rows, self._weight(owner, cap)
            )
            # Rows have the same cells, so they are told apart by their places.
            holdings.append(
                replace(holding, players=tuple(range(end - len(rows), end))) if by_row else holding
            )
        return players, holdings

    def kept(self, *, by_row: bool) -> NDArray[np.bool_]:
        """For each player that any game of this roster can have, whether it is in this one."""
        owners = set(self.owners)
        counts = [
            self.rows(owner)
            if by_row
            else len({y for acceptance in acceptances for y, _ in acceptance.cells})
            for owner, acceptances in self.agreed.items()
        ]
        return np.repeat([owner in owners for owner in self.agreed], counts)

    def _sketches(self, owners: Iterable[str]) -> dict[str, Sketch]:
        return {
            owner: np.sum(sent, axis=0)
            for owner in owners
            if (sent := [each.sketch for each in self.agreed[owner] if each.sketch is not None])
        }

    def _weight(self, owner: str, cap: int | None) -> float:
        """A copy that steps in for a dropped one counts for no more rows than that one did."""
        first = next((group[0] for group in self.copies if owner in group), owner)
        return weight_under(min(self.rows(first), cap or self.rows(first)), self.rows(owner))


def _acceptances(player: rosters.Player) -> list[Acceptance]:
    distinct = player.distinct or [sum(rows for _, rows in cells) for cells in player.cells]
    return [
        Acceptance(player.contributor, signed, tuple(cells), frozenset(player.models), count)
        for signed, cells, count in zip(player.participations, player.cells, distinct, strict=True)
    ]
