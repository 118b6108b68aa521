"""A model that release 0.1.0 kept with `joblib.dump` names its backbone's class by this module."""

from fedworth.learning.networks.backbone import Backbone

__all__ = ["Backbone"]
