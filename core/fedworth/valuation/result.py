"""Values with their error bars."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from fedworth.parameters import number
from fedworth.valuation.arrays import Floats
from fedworth.valuation.estimators.moments import Errors
from fedworth.valuation.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Estimate:
    values: Floats
    """One for each player; for each owner, if `owners` were given."""
    exact: bool
    converged: bool
    """Exact, or as precise as the stopping rule asked, or with its guarantee fulfilled."""
    guaranteed: bool
    """The method has an (a, b) guarantee, and every sample that it needs was taken."""
    warnings: tuple[str, ...]
    unscaled_classes: tuple[int, ...]
    """Class-wise: those that normalisation left alone, because their sum is not positive."""
    player_values: Floats = field(repr=False)
    """Before they are summed by owner."""
    evidence: Evidence = field(repr=False)
    _errors: Errors = field(repr=False)

    @property
    def stderr(self) -> Floats:
        """0 for an exact value."""
        return self._errors.stderr

    @property
    def method(self) -> str:
        return self.evidence.method.name

    @property
    def trainings(self) -> int:
        """How many distinct coalitions were scored."""
        return len(self.evidence.coalitions)

    @property
    def precision(self) -> float:
        """‖stderr‖ / ‖values‖. Sampled values that are all zero have no precision: infinity."""
        size = math.hypot(*self.values)
        if size == 0:
            return 0.0 if self.exact else math.inf
        return math.hypot(*self.stderr) / size

    def interval(self, level: float = 0.95) -> Floats:
        """`[values, 2]`: the lower and upper end of each value's confidence interval."""
        return self._around(self.values, self.stderr, level)

    def share_interval(self, level: float = 0.95) -> Floats:
        """`[values, 2]`: the same for each share of the pot, from 0 to 1."""
        total = np.maximum(self.values, 0).sum()
        if total == 0:
            return np.stack([np.zeros(len(self.values)), self.interval(level)[:, 1] > 0], axis=1)
        return self._around(self.values / total, self._errors.share_stderr, level).clip(0, 1)

    def _around(self, centre: Floats, stderr: Floats, level: float) -> Floats:
        quantile = stdtrit(self._errors.freedom, (1 + number("level", level, below=1)) / 2)
        return np.asarray(centre[:, None] + np.outer(quantile * stderr, [-1, 1]))
