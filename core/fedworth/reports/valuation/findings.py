"""What a report tells of a finished valuation, local or a marketplace's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np

from fedworth.model_scores import ModelScores
from fedworth.valuation import Estimate, Split
from fedworth.valuation.arrays import Floats, Ints
from fedworth.valuation.payouts.rule import PayoutRule
from fedworth.valuation.payouts.split import UNITS_PER_VALUE


@dataclass(frozen=True)
class Money:
    """Amounts are in minor units."""

    budget: int
    payouts: tuple[int, ...]
    intervals: tuple[tuple[int, int], ...]
    currency: str = ""
    decimals: int = 2

    def major(self, amount: int) -> Decimal:
        return Decimal(f"{amount}e-{self.decimals}")


@dataclass(frozen=True, eq=False)
class Findings:
    title: str
    players: tuple[str, ...] = field(repr=False)
    rows: tuple[int, ...] = field(repr=False)
    estimate: Estimate = field(repr=False)
    numbers: Ints = field(repr=False)
    """Each player's place among the evidence's owners. Copies have the same one."""
    money: Money | None = field(repr=False)
    classes: tuple[str, ...] = field(repr=False)
    facts: Mapping[str, str] = field(repr=False)
    warnings: tuple[str, ...] = field(repr=False)
    rule: PayoutRule = field(repr=False)
    split: Callable[[Estimate], Split] = field(repr=False)
    """What the valuation's payout rule, fee and groups of copies make of any values."""
    scores: ModelScores | None = field(default=None, repr=False)

    def weights(self, estimate: Estimate) -> Floats:
        """On the scale of the values."""
        return np.fromiter(self.split(estimate).weights.values(), np.float64) / UNITS_PER_VALUE
