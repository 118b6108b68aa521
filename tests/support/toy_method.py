"""A whole new semivalue in one file: layer k weighs k to the `power`."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from fedworth.parameters import number
from fedworth.valuation import METHODS
from fedworth.valuation.methods.method import SemivalueMethod


@dataclass(frozen=True)
class Rising(SemivalueMethod):
    name = "rising"
    title = "Rising weights"

    power: Annotated[float, number] = 1.0

    def log_weights(self, k, n):
        return self.power * np.log(k)


def register(monkeypatch):
    """Until the test ends."""
    monkeypatch.setitem(METHODS, Rising.name, Rising)
