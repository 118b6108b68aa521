"""What an evaluation found. Every array has a row for each run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from fedworth.reports.evaluation import measures
from fedworth.valuation.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Findings:
    """Mappings are by method, under names such as `delta` and `delta:band=low`."""

    players: tuple[str, ...] = field(repr=False)
    model: str
    """The name of the model that the curves retrain, as it was asked for."""
    metric: str
    """The curves' score on the test rows. More is better, so a loss is negated."""
    values: Mapping[str, Floats] = field(repr=False)
    """`[runs, players]`"""
    trainings: Mapping[str, Ints] = field(repr=False)
    """`[runs]`: what those values took."""
    removed: Ints = field(repr=False)
    """`[points]`: how many players have left at each point of a curve, from none to all."""
    best_first: Mapping[str, Floats] = field(repr=False)
    """`[runs, points]`: the score as the players leave, from the highest value down."""
    worst_first: Mapping[str, Floats] = field(repr=False)
    at_random: Floats = field(repr=False)
    flipped: Bools | None = field(default=None, repr=False)
    """`[runs, players]`: who was mislabelled for the test of detection, if there was one."""
    flipped_values: Mapping[str, Floats] = field(default_factory=dict, repr=False)
    """`[runs, players]`: the values in that test."""
    transfer: Self | None = None
    """The same values, with the curves of another model."""
    warnings: tuple[str, ...] = ()
    chosen_models: tuple[dict[str, Any], ...] = field(default=(), repr=False)
    """The name and parameters of each run's model. Under `auto` they can differ."""

    @property
    def methods(self) -> tuple[str, ...]:
        return tuple(self.values)

    @property
    def wad(self) -> dict[str, Floats]:
        """`[runs]`: the weighted accuracy drop of removing the best first. More is better."""
        return {m: measures.weighted_drop(self.best_first[m], self.removed) for m in self.methods}

    @property
    def auc(self) -> dict[str, Floats]:
        """`[runs]`: how well low values find the mislabelled players. Chance is 0.5."""
        if (flipped := self.flipped) is None:
            return {}
        return {m: measures.detection_auc(self.flipped_values[m], flipped) for m in self.methods}

    @property
    def correlation(self) -> Floats:
        """`[methods, methods]`: Spearman's ρ within a run, averaged over the runs.

        It is NaN for a method that gave all players one value in some run.
        """
        by_run = np.stack(list(self.values.values()), axis=1)
        return np.asarray(np.mean([measures.rank_correlations(run) for run in by_run], axis=0))
