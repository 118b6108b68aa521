"""The models that an order can name. Reading this list loads none of them, nor PyTorch."""

MODELS = {
    "auto": "fedworth.learning.auto:Auto",
    "logistic": "fedworth.learning.linear.logistic:Logistic",
    "ridge": "fedworth.learning.linear.ridge:Ridge",
    "trees": "fedworth.learning.trees.model:Trees",
    "private_ridge": "fedworth.learning.private.model:PrivateRidge",
    "mlp": "fedworth.learning.networks.models:Mlp",
    "cnn": "fedworth.learning.networks.models:Cnn",
}
"""A new model is a file with a subclass of `fedworth.learning.Model`, and a line here."""
AUTO_MODELS = ("logistic", "ridge", "trees")
"""Those that `auto` may choose."""


def served_models() -> tuple[str, ...]:
    """Those that a node's policy can allow. `auto` trains as those of them that it does."""
    return tuple(name for name in MODELS if name != "auto")
