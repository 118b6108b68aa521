"""How far a marketplace's valuation is, in rounds."""

from typing import TYPE_CHECKING

from fedworth.progress import Pace

if TYPE_CHECKING:
    from fedworth.api.valuations import Valuation


def pace_of(valuation: "Valuation") -> Pace | None:
    """None until the nodes have answered a round."""
    if not valuation.rounds:
        return None
    text = f"Round {valuation.rounds:,}"
    if valuation.planned_rounds and valuation.time_left:
        text += f" of about {valuation.planned_rounds:,}, up to {valuation.time_left} left"
    return Pace(text, valuation.rounds, valuation.planned_rounds)
