"""A model that release 0.1.0 kept with `joblib.dump` names its class by this module."""

from fedworth.delivery import TrainedModel, load_model

__all__ = ["TrainedModel", "load_model"]
