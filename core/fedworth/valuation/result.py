"""Values with their error bars."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from fedworth.parameters import number
from fedworth.valuation.arrays import Floats, length
from fedworth.valuation.estimators.moments import Errors, Moments
from fedworth.valuation.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Estimate:
    values: Floats
    """One for each player; for each owner, if `owners` were given."""
    exact: bool
    """Every coalition that the method needs was scored. The validation set is still a sample."""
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
    by_loss: "Estimate | None" = field(default=None, repr=False)
    """The owners' values by log loss or squared error, where the payout rule needed them too."""
    _resampled: Callable[[], Floats] | None = field(default=None, repr=False)
    step_miss: float | None = None
    """Under `influence`: by real retrainings, about ‖the steps' error‖ / ‖values‖."""

    @property
    def stderr(self) -> Floats:
        """From the sampling of coalitions, so 0 where all were trained, and any `step_miss`."""
        return self._errors.stderr

    @property
    def validation_stderr(self) -> Floats:
        """From the validation set's being a sample. 0 for a game that has none."""
        return self._validation_errors.stderr

    @property
    def total_stderr(self) -> Floats:
        return np.hypot(self.stderr, self.validation_stderr)

    @cached_property
    def resampled(self) -> Floats:
        """`[resamples, values]`: how far each resample of the validation set moves the values."""
        return self._resampled() if self._resampled else np.zeros((0, len(self.values)))

    @cached_property
    def _validation_errors(self) -> Errors:
        draws, rows = len(self.resampled), self.evidence.validation_rows
        # Weights that add up to the rows vary a little less than a new sample does.
        scale = math.sqrt((rows + 1) / max(rows - 1, 1) / max(draws - 1, 1))
        errors = Errors.of(Moments(self.values, lambda: iter([self.resampled * scale])))
        return replace(
            errors, freedom=np.full(len(self.values), max(min(draws, rows or draws) - 1, 1))
        )

    @property
    def method(self) -> str:
        return self.evidence.method.name

    @property
    def trainings(self) -> int:
        """How many coalitions were trained and scored."""
        return self.evidence.trainings

    @property
    def precision(self) -> float:
        """‖stderr‖ / ‖values‖. Sampled values that are all zero have no precision: infinity."""
        size = length(self.values)
        if size == 0:
            return 0.0 if self.exact else math.inf
        return length(self.stderr) / size

    def interval(self, level: float = 0.95) -> Floats:
        """`[values, 2]`: the lower and upper end of each value's confidence interval.

        It counts both the sampling of coalitions and the validation set.
        """
        return self._around(self.values, self.stderr, self.validation_stderr, level)

    def share_interval(self, level: float = 0.95) -> Floats:
        """`[values, 2]`: the same for each share of the pot, from 0 to 1."""
        total = np.maximum(self.values, 0).sum()
        if total == 0:
            return np.stack([np.zeros(len(self.values)), self.interval(level)[:, 1] > 0], axis=1)
        errors = self._errors.share_stderr, self._validation_errors.share_stderr
        return self._around(self.values / total, *errors, level).clip(0, 1)

    def _around(self, centre: Floats, sampling: Floats, validation: Floats, level: float) -> Floats:
        stderr, own = np.hypot(sampling, validation), self._errors.freedom
        # Welch and Satterthwaite's degrees of freedom.
        part = np.divide(validation, stderr, out=np.zeros(len(own)), where=validation > 0) ** 2
        freedom = own / ((1 - part) ** 2 + part**2 * own / self._validation_errors.freedom)
        quantile = stdtrit(freedom, (1 + number("level", level, below=1)) / 2)
        return np.asarray(centre[:, None] + np.outer(quantile * stderr, [-1, 1]))
