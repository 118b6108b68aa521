"""What an order demands of its model, as it stands in the logged terms."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from fedworth.model_scores import ERRORS, TITLES

MAX_SCORE = 1e15
"""The log cannot hold much larger numbers. A score beyond it is logged as this."""
TOLERANCE = 1e-9
"""Of a condition's size, so that a gain from 0.80 to 0.85 is one of 0.05."""

Score = Annotated[float, Field(ge=-MAX_SCORE, le=MAX_SCORE)]


class Scored(BaseModel):
    """Of the model to be delivered, in the order's metric: its score, in the usual sign and the
    label's unit, and how much better that is than the baseline's. Null where undefined."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    score: Score | None
    gain: Score | None


class Conditions(BaseModel):
    """Unless all hold for the model to be delivered, the buyer pays nothing and gets nothing.

    `min_score` is the worst score that will do, so of an error such as log loss it is the most.
    `require` has the ids of the contributors who must be in the model.
    """

    model_config = Scored.model_config

    min_score: Score | None = None
    min_gain: Score | None = None
    require: list[str] = Field(default_factory=list)

    @property
    def needs_score(self) -> bool:
        return self.min_score is not None or self.min_gain is not None

    def accepts(self, scored: Scored, metric: str) -> bool:
        """Whether `min_score` and `min_gain` hold."""
        sign = -1 if metric in ERRORS else 1
        return _reaches(scored.score, self.min_score, sign) and _reaches(scored.gain, self.min_gain)

    def guarantee(self, metric: str) -> str:
        """`min_score` and `min_gain` in words, like `AUC of at least 0.85`. Empty without them."""
        title, bound = TITLES.get(metric, metric), "most" if metric in ERRORS else "least"
        parts = []
        if self.min_score is not None:
            parts.append(f"{title} of at {bound} {self.min_score:.12g}")
        if self.min_gain is not None:
            parts.append(f"a gain in {title} of at least {self.min_gain:.12g} over the baseline")
        return " and ".join(parts)


def _reaches(found: float | None, wanted: float | None, sign: int = 1) -> bool:
    if wanted is None:
        return True
    return found is not None and sign * (found - wanted) >= -TOLERANCE * abs(wanted)
