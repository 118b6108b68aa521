"""Ridge regression. Sites send their players' moments once, and every coalition follows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import torch
from torch import Tensor

from fedworth.errors import InputError, TrainingError
from fedworth.learning.devices import batch_bytes, chunks, working_bytes
from fedworth.learning.faults import SLACK, UNLIKE_ITS_COUNT
from fedworth.learning.linear.model import (
    AVERAGES,
    DEFAULT_L2,
    LinearTrainer,
    linear_outputs,
    with_intercept,
)
from fedworth.learning.model import LABEL_METRICS, Model, Parameters
from fedworth.learning.sites import Arrays, Cohort, Data
from fedworth.learning.tasks import Shape, Task
from fedworth.parameters import choice, flag, number
from fedworth.tables.encoding import CLIP

MAX_WIDTH = 4096
"""One player's moments then fill half of the largest message."""
MAX_MOMENT_BYTES = 2**29


@dataclass(frozen=True)
class Ridge(Model):
    """Minimises (half the squared error, summed over the coalition's rows) / N + l2 / 2 · ‖W‖²."""

    name: ClassVar[str] = "ridge"
    metrics: ClassVar[tuple[str, ...]] = ("squared_error", *LABEL_METRICS)

    l2: float = DEFAULT_L2
    average: str = "all"
    """N counts the rows of `all` participants, or those of the `coalition`."""
    standardise: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "l2", number("l2", self.l2))
        choice("average", self.average, AVERAGES)
        flag("standardise", self.standardise)

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        if (width := math.prod(shape)) > MAX_WIDTH:
            raise InputError(
                f"The model `ridge` takes at most {MAX_WIDTH:,} encoded columns, not {width:,}. "
                "Leave columns out, or choose another model."
            )

    def tasks(self, shape: tuple[int, ...], classes: int, players: int) -> dict[str, Task]:
        return {"moments": moments_task(shape, classes, players)}

    def site(self, data: Data, players: Tensor) -> "RidgeSite":
        return RidgeSite(data, players)

    def trainer(self, cohort: Cohort, validation: Data, seed: int) -> "RidgeTrainer":
        return RidgeTrainer(self, cohort, validation)

    def predict(self, parameters: Parameters, features: Tensor) -> Tensor:
        return linear_outputs(parameters, features)


def moments_task(shape: tuple[int, ...], classes: int, players: int, remark: str = "") -> Task:
    width = math.prod(shape) + 1
    moments: dict[str, Shape] = {
        "squares": (players, width * (width + 1) // 2),
        "products": (players, width, max(classes, 1)),
    }
    return Task({}, moments, f"sums of products of columns and label{remark}")


class RidgeSite:
    def __init__(self, data: Data, players: Tensor) -> None:
        self.data, self.players = data, players

    def answer(self, task: str, request: Arrays) -> Arrays:
        """Each player's `XᵀX`, as its lower triangle, and `XᵀY`."""
        choice("task", task, ("moments",))
        truth = self.data.truth(torch.float64)
        width = self.data.features[0].numel() + 1
        below = torch.tril_indices(width, width, device=truth.device)
        counts = self.players.bincount().tolist()
        squares = truth.new_zeros(len(counts), below.shape[1])
        products = truth.new_zeros(len(counts), width, truth.shape[1])
        most = max(working_bytes(truth.device) // (8 * width), width)
        for player, rows in enumerate(self.players.argsort(stable=True).split_with_sizes(counts)):
            for part in chunks(len(rows), most):
                features = with_intercept(self.data.features[rows[part]], torch.float64)
                squares[player] += (features.T @ features)[below[0], below[1]]
                products[player] += features.T @ truth[rows[part]]
        return {"squares": squares, "products": products}


class RidgeTrainer(LinearTrainer):
    def __init__(self, model: Ridge, cohort: Cohort, validation: Data) -> None:
        super().__init__(cohort, validation, model.average)
        self.l2, self.classes = model.l2, validation.classes
        self.largest = CLIP if model.standardise else math.inf
        """Of an encoded number."""
        width = self.validation.shape[1]
        self.shapes = {
            "squares": (width * (width + 1) // 2,),
            "products": (width, max(validation.classes, 1)),
        }
        if (size := 4 * cohort.n_players * width**2) > MAX_MOMENT_BYTES:
            raise InputError(
                f"With {cohort.n_players:,} players and {width - 1:,} encoded columns, `ridge` "
                f"would keep {size >> 20:,} MiB of moments, and the limit is "
                f"{MAX_MOMENT_BYTES >> 20}. Use fewer of either, or choose another model."
            )
        index = torch.arange(width, device=cohort.device)
        row, column = torch.maximum(index, index[:, None]), torch.minimum(index, index[:, None])
        self.places = (row * (row + 1) // 2 + column).flatten()
        """Where each entry of a symmetric matrix is in its lower triangle."""
        self.batch_size = max(1, batch_bytes(cohort.device) // (24 * width**2))

    @cached_property
    def moments(self) -> Arrays:
        moments = self.cohort.per_player("moments", self.shapes)
        if self.cohort.remote and not (fit := self._fit_rows(**moments)).all():
            raise self.cohort.blame((~fit).nonzero()[:, 0], UNLIKE_ITS_COUNT)
        return moments

    def _fit_rows(self, squares: Tensor, products: Tensor) -> Tensor:
        """`[players]`. The intercept's square counts the rows, as do its products with classes."""
        rows = self.cohort.rows.double()
        most = rows * self.largest * (1 + SLACK)
        fit = (squares[:, -1] - rows).abs() <= SLACK * rows
        fit &= squares.abs().amax(1) <= most * self.largest
        if self.classes:
            fit &= (products[:, -1].sum(1) - rows).abs() <= SLACK * rows
            fit &= products.abs().sum(2).amax(1) <= most
        return fit

    def train(self, members: Tensor) -> Tensor:
        inside, (width, outputs) = members * self.cohort.weights, self.shapes["products"]
        squares = (inside @ self.moments["squares"]).index_select(1, self.places)
        squares = squares.view(-1, width, width)
        products = (inside @ self.moments["products"].flatten(1)).view(-1, width, outputs)
        penalty = self.l2 * self.divisors(inside @ self.cohort.rows.double())
        squares.diagonal(dim1=1, dim2=2).add_(penalty[:, None])
        factors, failures = torch.linalg.cholesky_ex(squares)
        if failures.any():
            raise TrainingError(
                "A coalition's equations cannot be solved. Standardise the data, or raise `l2`."
            )
        return torch.cholesky_solve(products, factors).mT.contiguous()
