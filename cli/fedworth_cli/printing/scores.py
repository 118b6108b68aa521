"""Showing which model a valuation delivered, and how good it is."""

from collections.abc import Mapping
from typing import Any

from fedworth.model_scores import ModelScores, described
from fedworth_cli.printing import output


def say_scores(scores: ModelScores | None, model: Mapping[str, Any]) -> None:
    """`model` has the name and parameters of the one that the game was played with."""
    output.say(f"\nModel: {described(model)}")
    if scores:
        output.say_table(["score", "delivered model", "baseline"], scores.table())
        output.say(scores.note)
