"""The model that a buyer gets. Trees and linear models load and predict without PyTorch."""

from fedworth.delivery.loading import load_model
from fedworth.delivery.model import TrainedModel

__all__ = ["TrainedModel", "load_model"]
