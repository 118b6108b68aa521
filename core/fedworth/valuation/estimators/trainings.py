"""The coalitions that one run has had scored. None is scored twice."""

import numpy as np

from fedworth.valuation.arrays import Bools, Floats, Ints
from fedworth.valuation.estimators.subsets import keys
from fedworth.valuation.evidence import Evidence
from fedworth.valuation.games import CheckedGame
from fedworth.valuation.players import Players


class Trainings:
    def __init__(
        self, game: CheckedGame, players: Players, earlier: Evidence | None = None
    ) -> None:
        """Utilities in `earlier` are used in place of the game's, as the run comes to them."""
        self._game = game
        self._positions: dict[bytes, int] = {}
        self._coalitions = [np.zeros((0, players.n), bool)]
        self._utilities: list[Floats] = []
        self._earlier = (
            dict(zip(keys(earlier.coalitions), earlier.utilities, strict=True)) if earlier else {}
        )

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def coalitions(self) -> Bools:
        if len(self._coalitions) > 1:
            self._coalitions = [np.concatenate(self._coalitions)]
        return self._coalitions[0]

    @property
    def utilities(self) -> Floats:
        if len(self._utilities) > 1:
            self._utilities = [np.concatenate(self._utilities)]
        return self._utilities[0] if self._utilities else np.zeros(0)

    def score(self, coalitions: Bools) -> Ints:
        """Have the new ones scored in one batch, and give every coalition's position."""
        asked = keys(coalitions)
        new = {key: row for row, key in enumerate(asked) if key not in self._positions}
        if new:
            unseen = {key: row for key, row in new.items() if key not in self._earlier}
            utilities = self._game(coalitions[list(unseen.values())]) if unseen else np.zeros(0)
            if len(unseen) < len(new):
                known = self._earlier | dict(zip(unseen, utilities, strict=True))
                utilities = np.array([known[key] for key in new])
            self._positions.update(zip(new, range(len(self), len(self) + len(new)), strict=True))
            self._coalitions.append(coalitions[list(new.values())])
            self._utilities.append(utilities)
        return np.array([self._positions[key] for key in asked], np.int64)
