"""Turns sites and a model into a game, and runs one valuation."""

from fedworth.delivery import TrainedModel, load_model
from fedworth.engine.local.result import Valuation
from fedworth.engine.local.value import value
from fedworth.engine.players import WHOLE, PlayerCells, encode, split_into_players
from fedworth.engine.preparation import Preparation, check_order
from fedworth.engine.projection import Projection
from fedworth.engine.run import Forecast, Progress, Run, payout_intervals
from fedworth.engine.settings import Settings
from fedworth.engine.start import read_start

__all__ = [
    "WHOLE",
    "Forecast",
    "PlayerCells",
    "Preparation",
    "Progress",
    "Projection",
    "Run",
    "Settings",
    "TrainedModel",
    "Valuation",
    "check_order",
    "encode",
    "load_model",
    "payout_intervals",
    "read_start",
    "split_into_players",
    "value",
]
