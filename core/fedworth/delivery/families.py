"""What prediction and export know of each model family, without its training code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedworth import forest

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Family:
    outputs: Callable[[Arrays, NDArray[Any]], NDArray[np.float64]] | None = None
    """From encoded rows to `[outputs, rows]`. Without it, the model's own `predict` does that."""
    trees: bool = False
    """Whether its arrays are those of `fedworth.forest`, and not dense layers."""
    least_squares: bool = False
    """Whether it fits each class's 0 or 1, and not log odds."""

    def width(self, classes: int) -> int:
        """The outputs of trees or a linear model. Two classes' log odds are one margin."""
        return classes if classes > 2 or (classes and self.least_squares) else 1


def _linear(arrays: Arrays, features: NDArray[Any]) -> NDArray[np.float64]:
    flat = features.reshape(features.shape[0], -1)
    return np.asarray(arrays["weight"] @ flat.T + arrays["bias"][:, None])


FAMILIES = {
    "trees": Family(forest.outputs, trees=True),
    "logistic": Family(_linear),
    "ridge": Family(_linear, least_squares=True),
    "private_ridge": Family(_linear, least_squares=True),
    "mlp": Family(),
}
"""Those that export to ONNX. Any other is taken for a `Family()`."""


def probabilities(family: Family, outputs: NDArray[np.float64]) -> NDArray[np.float64]:
    """From `[rows, outputs]` to `[rows, classes]`."""
    if family.least_squares:
        # Shifted to sum to 1 first, so that the largest is positive and stays the largest.
        shares = (outputs - outputs.mean(1, keepdims=True) + 1 / outputs.shape[1]).clip(min=0)
    else:
        logits = np.pad(outputs, ((0, 0), (1, 0))) if outputs.shape[1] == 1 else outputs
        shares = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(shares / shares.sum(1, keepdims=True))
