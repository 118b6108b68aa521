"""What `fedworth.value` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from textwrap import shorten
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedworth.delivery import TrainedModel
from fedworth.engine.local.indexing import Indexing
from fedworth.engine.local.payouts import Payees
from fedworth.model_scores import ModelScores
from fedworth.valuation import Estimate
from fedworth.valuation.payouts import rule as rules


@dataclass(frozen=True, eq=False)
class Valuation:
    players: tuple[str, ...]
    rows: tuple[int, ...]
    """Of each player, without those held out."""
    estimate: Estimate
    payouts: tuple[int, ...] | None
    """In minor units, if there was a budget. All are 0 if no weight is positive."""
    payout_intervals: tuple[tuple[int, int], ...] | None
    warnings: tuple[str, ...]
    rounds: int
    model: TrainedModel | None = field(repr=False)
    """Trained on the players whose weight is positive."""
    copies: tuple[tuple[str, ...], ...] = ()
    """The groups that were merged. The first of each was trained on, and all share its value."""
    _settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    _classes: tuple[str, ...] = field(default=(), repr=False)
    scores: ModelScores | None = None
    """The delivered model's, beside the baseline's."""
    _base_rows: int = field(default=0, repr=False)

    payout_rule: str = "proportional"
    weights: NDArray[np.float64] | None = field(default=None, repr=False)
    """What the payouts are in proportion to, on the scale of the values."""
    folds: int = 0
    """Into how many the rows were dealt, if they were cross-fitted."""
    _payees: Payees | None = field(default=None, repr=False)
    _indexing: Indexing = field(default=Indexing(), repr=False)
    _budget: int = field(default=0, repr=False)

    def to_frame(self) -> Any:
        """A row for each player, in the library of the data's frame, or else in pandas.

        Where rows are the players, it has the data's own index, or each row's place from 0. Else it
        is indexed by `player`. In a library without an index, `row` or `player` is a column.

        Raises:
            InputError: It needs pandas, which is not installed.
        """
        low, high = self.estimate.interval().T
        columns = {
            "rows": self.rows,
            "value": self.values,
            "value_low": low,
            "value_high": high,
            "stderr": self.stderr,
            "validation_stderr": self.validation_stderr,
            "weight": self.weights,
        }
        if self.payouts and self.payout_intervals:
            least, most = np.transpose(self.payout_intervals)
            columns |= {"payout": self.payouts, "payout_low": least, "payout_high": most}
        arrays = {name: np.array(column) for name, column in columns.items()}
        return self._indexing.frame(self.players, arrays)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """A notebook saves this text beside the HTML, and there may be millions of players."""
        printer.text(shorten(repr(self)[:4000], 2000))

    def _repr_html_(self) -> str:
        from fedworth.reports.valuation.notebook import display

        return display(self)

    @property
    def _owners(self) -> dict[str, rules.Owner]:
        return self._payees.owners(self.estimate) if self._payees else {}

    @property
    def chosen_model(self) -> dict[str, Any]:
        """The name and parameters of the model that the game was played with."""
        return dict(self._settings["model"])

    @property
    def values(self) -> NDArray[np.float64]:
        return self.estimate.values

    @property
    def stderr(self) -> NDArray[np.float64]:
        """From the sampling of coalitions alone."""
        return self.estimate.stderr

    @property
    def validation_stderr(self) -> NDArray[np.float64]:
        """From the validation set's being a sample. Intervals count both."""
        return self.estimate.validation_stderr
