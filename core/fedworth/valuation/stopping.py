"""When to stop sampling. Rules combine with `&` and `|`, in Python and as text."""

import ast
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import ClassVar

import numpy as np

from fedworth.errors import InputError
from fedworth.parameters import number, whole
from fedworth.valuation.arrays import Floats


@dataclass(frozen=True)
class Check:
    """A run's state after one batch."""

    trainings: int
    updates: int
    seconds: float
    values: Floats
    precision: float
    """‖stderr‖ / ‖values‖; infinite while all values are zero."""
    doubt: str = ""
    """Why the sample cannot yet tell how good the values are, if it cannot."""
    sampling_share: float = math.inf
    """Sampling's error over that of the validation set and of any steps, if the rule reads it."""


class Rule(ABC):
    """Each method takes a run's checks so far, the latest last."""

    name: ClassVar[str]

    @abstractmethod
    def met(self, checks: Sequence[Check]) -> bool: ...

    def converged(self, checks: Sequence[Check]) -> bool | None:
        """Whether the values are as good as the rule asks. None if it only limits effort."""
        return self.met(checks)

    def limit(self, unit: str) -> float:
        """The number of `trainings`, `updates` or `seconds` at which the rule is surely met."""
        return math.inf

    def next_updates(self, checks: Sequence[Check]) -> float:
        """How many updates to have made when it is next worth looking."""
        return math.inf

    def leaves(self) -> Iterator["Rule"]:
        yield self

    def __and__(self, other: "Rule | str") -> "Rule":
        return _Both(self, parse_rule(other))

    def __or__(self, other: "Rule | str") -> "Rule":
        return _Either(self, parse_rule(other))

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, astuple(self)))})"  # type: ignore[call-overload]


@dataclass(frozen=True)
class Precision(Rule):
    """‖stderr‖ / ‖values‖ is under `target`."""

    name = "precision"
    target: float

    def __post_init__(self) -> None:
        number(self.name, self.target)

    def met(self, checks: Sequence[Check]) -> bool:
        return checks[-1].precision < self.target and not checks[-1].doubt

    def next_updates(self, checks: Sequence[Check]) -> float:
        # The error falls a little faster than 1 / √updates, because the surrogate learns too.
        gap = min(checks[-1].precision / self.target, 3)
        return checks[-1].updates * min(max(math.pow(gap, 1.5), 1.2), 3)


@dataclass(frozen=True)
class SamplingShare(Rule):
    """Sampling's error is under `target` of the errors that no more trainings would mend.

    Only a plan makes this rule.
    """

    name = "sampling_share"
    target: float

    def met(self, checks: Sequence[Check]) -> bool:
        return checks[-1].sampling_share < self.target and not checks[-1].doubt

    def next_updates(self, checks: Sequence[Check]) -> float:
        gap = min(checks[-1].sampling_share / self.target, 3)
        return math.inf if self.met(checks) else checks[-1].updates * min(max(gap**2, 1.2), 3)


@dataclass(frozen=True)
class HistoryDeviation(Rule):
    """Over at least the last `steps` updates, values moved by a mean share under `tolerance`."""

    name = "history_deviation"
    steps: int = 100
    tolerance: float = 0.05

    def __post_init__(self) -> None:
        whole("steps", self.steps)
        number("tolerance", self.tolerance)

    def met(self, checks: Sequence[Check]) -> bool:
        now = checks[-1]
        earlier = [check for check in checks if check.updates <= now.updates - self.steps]
        if not earlier or now.doubt or not now.values.any():
            return False
        moved = np.abs(now.values - earlier[-1].values)
        # Against a floor, a value that stays at zero has not moved, and one that fell to zero has.
        sizes = np.maximum(np.abs(now.values), 1e-9 * np.abs(now.values).max())
        return bool((moved / sizes).mean() < self.tolerance)

    def converged(self, checks: Sequence[Check]) -> bool:
        # A mean of many updates barely moves with a few more, however far off it still is.
        return self.met(checks) and checks[-1].precision < self.tolerance

    def next_updates(self, checks: Sequence[Check]) -> float:
        return checks[-1].updates + max(self.steps, checks[-1].updates // 10)


@dataclass(frozen=True)
class _Limit(Rule):
    unit: ClassVar[str]
    most: float

    def __post_init__(self) -> None:
        (number if self.unit == "seconds" else whole)(self.name, self.most)

    def met(self, checks: Sequence[Check]) -> bool:
        return bool(getattr(checks[-1], self.unit) >= self.most)

    def converged(self, checks: Sequence[Check]) -> None:
        return None

    def limit(self, unit: str) -> float:
        return self.most if unit == self.unit else math.inf

    def next_updates(self, checks: Sequence[Check]) -> float:
        now = checks[-1]
        if self.met(checks):
            return math.inf
        ratio: float = self.most / max(getattr(now, self.unit), 1e-9)
        return now.updates * (min(max(ratio, 1.05), 3) if self.unit == "seconds" else ratio)


class MaxTrainings(_Limit):
    name, unit = "max_trainings", "trainings"


class MaxUpdates(_Limit):
    """An update gives every player one more observation."""

    name, unit = "max_updates", "updates"


class MaxTime(_Limit):
    """In seconds, looked at between batches."""

    name, unit = "max_time", "seconds"


@dataclass(frozen=True)
class _Pair(Rule):
    left: Rule
    right: Rule

    def next_updates(self, checks: Sequence[Check]) -> float:
        return min(self.left.next_updates(checks), self.right.next_updates(checks))

    def leaves(self) -> Iterator[Rule]:
        yield from self.left.leaves()
        yield from self.right.leaves()

    def _verdicts(self, checks: Sequence[Check]) -> list[bool]:
        verdicts = self.left.converged(checks), self.right.converged(checks)
        return [verdict for verdict in verdicts if verdict is not None]


class _Both(_Pair):
    def met(self, checks: Sequence[Check]) -> bool:
        return self.left.met(checks) and self.right.met(checks)

    def converged(self, checks: Sequence[Check]) -> bool | None:
        return min(self._verdicts(checks), default=None)

    def limit(self, unit: str) -> float:
        return max(self.left.limit(unit), self.right.limit(unit))

    def __str__(self) -> str:
        sides = self.left, self.right
        return " & ".join(f"({side})" if isinstance(side, _Either) else str(side) for side in sides)


class _Either(_Pair):
    def met(self, checks: Sequence[Check]) -> bool:
        return self.left.met(checks) or self.right.met(checks)

    def converged(self, checks: Sequence[Check]) -> bool | None:
        return max(self._verdicts(checks), default=None)

    def limit(self, unit: str) -> float:
        return min(self.left.limit(unit), self.right.limit(unit))

    def __str__(self) -> str:
        return f"{self.left} | {self.right}"


_RULES = {
    rule.name: rule for rule in (Precision, HistoryDeviation, MaxTrainings, MaxUpdates, MaxTime)
}


def parse_rule(text: object) -> Rule:
    """Read what `str(rule)` writes. The text is parsed, never run."""
    if isinstance(text, Rule):
        return text
    try:
        if isinstance(text, str) and len(text) <= 500:
            return _rule(ast.parse(text.strip(), mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, TypeError, ValueError):
        pass
    raise InputError(
        f"Cannot read the stopping rule {text!r}. Join {', '.join(_RULES)} with & and |, "
        "as in `precision(0.02) | max_time(60)`."
    )


def _rule(node: ast.expr) -> Rule:
    match node:
        case ast.BinOp(left, ast.BitAnd(), right):
            return _rule(left) & _rule(right)
        case ast.BinOp(left, ast.BitOr(), right):
            return _rule(left) | _rule(right)
        case ast.Call(ast.Name(name), arguments, keywords) if name in _RULES:
            by_name = {str(word.arg): ast.literal_eval(word.value) for word in keywords}
            return _RULES[name](*map(ast.literal_eval, arguments), **by_name)
    raise SyntaxError
