"""A model that release 0.1.0 kept with `joblib.dump` names its class by this module."""

from typing import Any

import numpy as np

from fedworth import delivery
from fedworth.delivery import load_model
from fedworth.learning.own.fitting import Fitted

__all__ = ["TrainedModel", "load_model"]


class TrainedModel(delivery.TrainedModel):
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.model.name == "estimator":
            # That release fitted it on encoded rows, and on class numbers or standardised labels.
            numbers = np.arange(len(self.classes))
            fitted = Fitted(self.parameters["estimator"], len(numbers), numbers, numbers, (0, 1))
            state["parameters"].update(fitted=fitted, columns=None)
