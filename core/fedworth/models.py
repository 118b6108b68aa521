"""The models that an order can name. Reading this list loads none of them, nor PyTorch."""

MODELS = {
    "logistic": "fedworth.learning.linear.logistic:Logistic",
    "ridge": "fedworth.learning.linear.ridge:Ridge",
    "private_ridge": "fedworth.learning.private.model:PrivateRidge",
    "mlp": "fedworth.learning.networks.models:Mlp",
    "cnn": "fedworth.learning.networks.models:Cnn",
}
"""A new model is a file with a subclass of `fedworth.learning.Model`, and a line here."""
