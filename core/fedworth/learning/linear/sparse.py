"""Linear models on sparse features. Products are SciPy's, and so run on the CPU.

A feature that no row holds keeps a weight of 0. So a site works with only those that its own rows
hold, and the coordinator with those that any site does. Either puts them before the dense features
and the intercept.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.linalg import vecdot
from torch.nn.functional import pad

from fedworth.errors import InputError
from fedworth.learning.devices import chunks
from fedworth.learning.linear.model import with_intercept
from fedworth.learning.sites import Arrays, Cohort, Data
from fedworth.learning.tasks import COALITIONS, Shape, Task
from fedworth.parameters import choice
from fedworth.tables.sparse import side_by_side

Measure = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From outputs `[coalitions, outputs, rows]` and the truth `[classes or 1, rows]` to each row's
loss, and its derivative by the outputs."""

COMMON_ROWS, COMMON_SHARE = 3, 0.01
"""A word is common where more validation rows hold it. Of rarer ones, nodes learn nothing."""
_NUMBERS_AT_ONCE = 2**20


def sparse_tasks(width: int, outputs: int, players: int, **common: Shape) -> dict[str, Task]:
    weights = (COALITIONS, outputs, "features held")
    return {
        "held": Task({}, {"held": (width,)}, "which hashed words and word pairs the rows hold"),
        "gradient": Task(
            {"members": (COALITIONS, players), "models": weights} | common,
            {"losses": (COALITIONS,), "gradients": weights},
            "each model's loss and gradient, summed over the rows",
        ),
    }


def log_loss(outputs: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    logs = pad(outputs, (0, 0, len(truth) - outputs.shape[1], 0)).log_softmax(1)
    return -(logs * truth).sum(1), logs.exp_().sub_(truth)[:, -outputs.shape[1] :]


def half_squared_error(outputs: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    errors = outputs - truth
    return errors.square().sum(1) / 2, errors


class SparseRows:
    def __init__(self, data: Data, held: NDArray[np.intp]) -> None:
        assert data.sparse is not None
        dense = with_intercept(data.features, torch.float64).cpu().numpy()
        self._matrix = side_by_side(data.sparse[:, held], dense)
        self.width = self._matrix.shape[1]

    def outputs(self, models: Tensor) -> Tensor:
        """From `[coalitions, outputs, width]` to `[coalitions, outputs, rows]`."""
        return _product(self._matrix, models)

    def sums(self, slopes: Tensor) -> Tensor:
        """The other way: the rows added up, each times its slope."""
        return _product(self._matrix.T, slopes)


class SparseSite:
    def __init__(self, data: Data, players: Tensor, measure: Measure) -> None:
        assert data.sparse is not None
        self._data, self._players, self._measure = data, players, measure
        self._held = np.bincount(data.sparse.indices, minlength=data.sparse.shape[1]) > 0
        self._rows = SparseRows(data, np.flatnonzero(self._held))
        self._truth = data.truth(torch.float64).T.contiguous()

    def answer(self, task: str, request: Arrays) -> Arrays:
        data, players = self._data, self._players
        match choice("task", task, ("held", "census", "gradient")):
            case "held":
                held = np.pad(self._held, (0, data.shape[0] - len(self._held)))
                return {"held": torch.from_numpy(held.astype(np.float32))}
            case "census":
                counts = self._truth.new_zeros(int(players.max()) + 1, data.classes)
                return {"counts": counts.index_add_(0, players, self._truth.T)}
        models, by_class = request["models"].double(), request.get("class_weights")
        if models.shape[2] != self._rows.width:
            raise InputError("The models are not of the features that the rows hold.")
        shares = 1.0 if by_class is None else by_class.double()[data.targets]
        losses, gradients = models.new_empty(len(models)), torch.empty_like(models)
        each = models.shape[1] * max(len(players), self._rows.width)
        for part in chunks(len(models), _NUMBERS_AT_ONCE // each):
            inside = request["members"][part][:, players].double() * shares
            loss, slopes = self._measure(self._rows.outputs(models[part]), self._truth)
            losses[part] = vecdot(loss, inside)
            gradients[part] = self._rows.sums(slopes.mul_(inside[:, None]))
        return {"losses": losses, "gradients": gradients}


class HeldFeatures:
    """The sparse features that a cohort's rows hold. Finding them takes a round."""

    def __init__(self, cohort: Cohort, validation: Data) -> None:
        assert validation.sparse is not None
        sites, self._sparse = range(len(cohort.holdings)), validation.sparse.shape[1]
        shapes = {site: {"held": validation.shape} for site in sites}
        replies = cohort.ask("held", {site: {} for site in sites}, shapes).values()
        own = [reply["held"][: self._sparse].nonzero()[:, 0] for reply in replies]
        self.held: Tensor = torch.unique(torch.cat(own))
        self.validation = SparseRows(validation, held := self.held.cpu().numpy())
        others = torch.arange(len(held), self.validation.width, device=cohort.device)
        self.columns = [torch.cat([torch.searchsorted(self.held, each), others]) for each in own]
        """For each site, the places of its features among those of all."""

        known = validation.known or validation
        assert known.sparse is not None
        rarity = word_rarity(known)
        self.scales = pad(torch.from_numpy(rarity[held]), (0, len(others)), value=1).to(
            others.device
        )
        """What the solver's weights are multiplied by, so that sites need not be told."""
        entries = known.sparse.data * rarity[known.sparse.indices]
        self.squared_length = float(entries @ entries) / len(known.targets)
        """Of a row's sparse features under those scales, on average."""

    def in_full(self, weights: Tensor) -> Tensor:
        """From `[outputs, width]` to the encoding's order: dense, all sparse, and the intercept."""
        count = len(self.held)
        sparse = weights.new_zeros(len(weights), self._sparse)
        sparse[:, self.held] = weights[:, :count]
        return torch.cat([weights[:, count:-1], sparse, weights[:, -1:]], dim=1)


def word_rarity(data: Data) -> NDArray[np.float64]:
    """For each sparse feature, its inverse document frequency as a part of a rare word's. It is 1
    for a feature that is no word."""
    assert data.sparse is not None
    rows, size = data.sparse.shape
    rare = max(COMMON_ROWS, COMMON_SHARE * rows)
    holders = np.bincount(data.sparse.indices, minlength=size).clip(min=rare)
    holders[data.words :] = rare
    rarity = 1 + np.log(max(rows, rare) / holders)
    return np.asarray(rarity / (1 + np.log(max(rows / rare, 1))))


def _product(matrix: Any, vectors: Tensor) -> Tensor:
    columns = vectors.flatten(0, 1).T.cpu().contiguous().numpy()
    product = torch.from_numpy(matrix @ columns).T.contiguous()
    return product.view(*vectors.shape[:2], -1).to(vectors.device)
