"""Ridge regression. Sites send their players' moments once, and every coalition follows.

Sparse features are too many for that, so for them sites send gradients.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from fedworth.errors import InputError, TrainingError
from fedworth.learning.caching import unlocked_cached_property
from fedworth.learning.devices import batch_bytes, chunks, working_bytes
from fedworth.learning.faults import SLACK, UNLIKE_ITS_COUNT, Fault
from fedworth.learning.influence.objective import Objective
from fedworth.learning.linear.gradients import GradientTrainer
from fedworth.learning.linear.model import (
    AVERAGES,
    DEFAULT_L2,
    LinearModel,
    LinearTrainer,
    with_intercept,
)
from fedworth.learning.linear.sparse import SparseSite, half_squared_error, sparse_tasks
from fedworth.learning.model import LABEL_METRICS
from fedworth.learning.screening import blame_far_sites, sizes_of
from fedworth.learning.sites import Arrays, Cohort, Data, Site
from fedworth.learning.tasks import Shape, Task
from fedworth.parameters import choice, flag, number
from fedworth.tables.encoding import CLIP
from fedworth.tables.schema import SparseShape

MAX_WIDTH = 4096
"""One player's moments then fill half of the largest message."""
MAX_MOMENT_BYTES = 2**29
MOMENT_COST = 32
"""Keeping a player's moments takes about as long as adding so many rows to a coalition's."""
ROUNDING = 1e-9
"""Relative. Far more than double precision loses in a sum over rows."""
FAR_LABELS = 10.0
"""In deviations of the validation labels: the root mean square of a site's own."""

_IMPOSSIBLE = Fault("false-gradients", "No rows can give its moments.")


@dataclass(frozen=True)
class Ridge(LinearModel):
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
        if (width := math.prod(shape)) > MAX_WIDTH and not isinstance(shape, SparseShape):
            raise InputError(
                f"The model `ridge` takes at most {MAX_WIDTH:,} encoded columns, not {width:,}. "
                "Leave columns out, or choose another model."
            )

    def tasks(self, shape: tuple[int, ...], classes: int, players: int) -> dict[str, Task]:
        if isinstance(shape, SparseShape):
            return sparse_tasks(shape[0], max(classes, 1), players)
        return {"moments": moments_task(shape, classes, players)}

    def objective(self, validation: Data, total_rows: int) -> Objective:
        origin = validation.targets.new_zeros(max(validation.classes, 1), dtype=torch.float64)
        return Objective(True, self.l2, total_rows if self.average == "all" else None, origin)

    def site(self, data: Data, players: Tensor) -> Site:
        if data.sparse is not None:
            return SparseSite(data, players, half_squared_error)
        return RidgeSite(data, players)

    def trainer(self, cohort: Cohort, validation: Data, seed: int) -> LinearTrainer:
        if validation.sparse is not None:
            return SparseRidgeTrainer(self, cohort, validation)
        return RidgeTrainer(self, cohort, validation)


class SparseRidgeTrainer(GradientTrainer):
    def __init__(self, model: Ridge, cohort: Cohort, validation: Data) -> None:
        outputs = max(validation.classes, 1)
        super().__init__(cohort, validation, model.average, outputs=outputs, bend=1, l2=model.l2)
        if cohort.remote:
            self._check_counts()

    def _check_counts(self) -> None:
        """From an intercept of 0 to one of 1, its slope grows by a site's count of rows. The
        loss at 0 shows how large its labels are."""
        models, cohort = self.validation.new_zeros(2, *self.shape), self.cohort
        models[1, :, -1] = 1
        sizes = [0.0] * len(cohort.holdings)

        def counts(site: int, members: Tensor, reply: Arrays) -> bool:
            rows, slopes = sum(cohort.holdings[site].rows), reply["gradients"][..., -1]
            sizes[site] = (2 * abs(float(reply["losses"][0])) / rows) ** 0.5
            slack = SLACK * (rows + slopes[0].abs())
            return bool(((slopes[1] - slopes[0] - rows).abs() <= slack).all())

        self._sums(models.new_ones(2, cohort.n_players, dtype=torch.bool), models, counts)
        blame_far_sites(cohort, sizes, FAR_LABELS)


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
        return player_moments(self.data, self.players)


def player_moments(data: Data, players: Tensor) -> Arrays:
    """Each player's rows are cut into blocks of one length, so that one product serves many."""
    truth, device = data.truth(torch.float64), players.device
    width, sizes = data.features[0].numel() + 1, players.bincount()
    room, mean = working_bytes(device) // (8 * width), -(-len(players) // len(sizes))
    length = min(max(mean // 8, min(mean, width)), max(room, width))
    blocks = (sizes + length - 1) // length
    owners = torch.repeat_interleave(blocks)
    starts = (
        torch.arange(len(owners), device=device) - (blocks.cumsum(0) - blocks)[owners]
    ) * length
    order, firsts = players.argsort(stable=True), sizes.cumsum(0) - sizes

    below = torch.tril_indices(width, width, device=device)
    triangle, steps = below[0] * width + below[1], torch.arange(length, device=device)
    squares = truth.new_zeros(len(sizes), len(triangle))
    products = truth.new_zeros(len(sizes), width, truth.shape[1])
    for part in chunks(len(owners), room // max(length, width)):
        own, places = owners[part], starts[part, None] + steps
        real = places < sizes[own, None]
        rows = order[firsts[own, None] + places * real]
        features = with_intercept(data.features.index_select(0, rows.flatten()), torch.float64)
        features = features.view(-1, length, width).mul_(real[:, :, None])
        # Unlike `index_add_`, this adds in a fixed order on a GPU too.
        lower = (features.mT @ features).flatten(1).index_select(1, triangle)
        squares.index_put_((own,), lower, accumulate=True)
        products.index_put_((own,), features.mT @ truth[rows], accumulate=True)
    return {"squares": squares, "products": products}


def coalition_moments(data: Data, players: Tensor, inside: Tensor) -> tuple[Tensor, Tensor]:
    """`XᵀX` and `XᵀY` straight from the rows, which `inside` `[coalitions, players]` weighs."""
    width, outputs = data.features[0].numel() + 1, max(data.classes, 1)
    sums = inside.new_zeros(len(inside), width, width + outputs)
    room = working_bytes(inside.device) // (8 * width)
    for rows in chunks(len(players), max(room // 4, width)):
        features = with_intercept(data.features[rows], torch.float64)
        both = torch.cat([features, data.take(rows).truth(torch.float64)], dim=1)
        columns = features.T.contiguous()
        for part in chunks(len(inside), room // len(features)):
            weighed = inside[part].index_select(1, players[rows])[:, None] * columns
            sums[part].flatten(0, 1).addmm_(weighed.flatten(0, 1), both)
    return sums[:, :, :width], sums[:, :, width:]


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
        self._pooled = cohort.pooled() if cohort.poolable else None
        cohort.rounds += cohort.poolable
        self._too_large = (size := 4 * cohort.n_players * width**2) > MAX_MOMENT_BYTES
        if self._too_large and not self._pooled:
            raise InputError(
                f"With {cohort.n_players:,} players and {width - 1:,} encoded columns, `ridge` "
                f"would keep {size >> 20:,} MiB of moments, and the limit is "
                f"{MAX_MOMENT_BYTES >> 20}. Use fewer of either, or choose another model."
            )
        index = torch.arange(width, device=cohort.device)
        row, column = torch.maximum(index, index[:, None]), torch.minimum(index, index[:, None])
        self.places = (row * (row + 1) // 2 + column).flatten()
        """Where each entry of a symmetric matrix is in its lower triangle."""
        self.batch_size = max(
            1, batch_bytes(cohort.device) // (24 * width**2 + 8 * cohort.n_players)
        )

    @unlocked_cached_property
    def moments(self) -> Arrays:
        if self._pooled:
            return player_moments(*self._pooled)
        replies = self.cohort.per_site("moments", self.shapes)
        moments = {name: self.cohort.by_player([r[name] for r in replies]) for name in self.shapes}
        if self.cohort.remote:
            if not (fit := self._fit_rows(**moments)).all():
                raise self.cohort.blame((~fit).nonzero()[:, 0], UNLIKE_ITS_COUNT)
            self._screen(replies[: self.cohort.nodes])
        return moments

    def _screen(self, replies: list[Arrays]) -> None:
        """Raise `SiteError` for nodes whose moments no rows can give, or only wild labels."""
        rows = [self.validation.new_tensor(holding.rows) for holding in self.cohort.holdings]
        least = [
            self._least_labels(own, **reply) for own, reply in zip(rows, replies, strict=False)
        ]
        most = 1 + SLACK if self.classes else math.inf
        if false := [site for site, found in enumerate(least) if not found <= most]:
            raise self.cohort.blame_sites(false, _IMPOSSIBLE)
        if not self.classes:
            blame_far_sites(self.cohort, [found**0.5 for found in least], FAR_LABELS)
            alone = [
                self._alone(float(own.sum()), **r) for own, r in zip(rows, replies, strict=False)
            ]
            blame_far_sites(self.cohort, sizes_of(torch.stack(alone)))

    def _least_labels(self, rows: Tensor, squares: Tensor, products: Tensor) -> float:
        """The least mean square of labels that give a site's moments: `(XᵀY)ᵀ (XᵀX)⁻¹ XᵀY` over
        its rows. NaN if some `XᵀX` has a negative eigenvalue."""
        width, total = products.shape[1], 0.0
        for part in chunks(len(rows), self.batch_size):
            whole = squares[part].double().index_select(1, self.places).view(-1, width, width)
            diagonal = whole.diagonal(dim1=1, dim2=2)
            diagonal += ROUNDING * (diagonal + rows[part, None])
            factors, failures = torch.linalg.cholesky_ex(whole)
            if failures.any():
                return math.nan
            solved = torch.linalg.solve_triangular(factors, products[part].double(), upper=False)
            total += float(solved.square().sum())
        return total / float(rows.sum())

    def _alone(self, rows: float, squares: Tensor, products: Tensor) -> Tensor:
        """The outputs of a site's own model. The penalty is not the buyer's, or a weak one would
        make a small site look wild."""
        whole = squares.double().sum(0)[self.places].view(products.shape[1], -1)
        penalty = 1 + DEFAULT_L2 * max(rows, self.cohort.total_rows / self.cohort.nodes)
        whole.diagonal().add_(penalty * self.validation.square().mean(0).clamp(min=1))
        model: Tensor = torch.linalg.solve_ex(whole, products.double().sum(0))[0]
        return self.validation @ model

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

    def _sums(self, inside: Tensor) -> tuple[Tensor, Tensor]:
        """Each coalition's `XᵀX` and `XᵀY`, by the cheaper way."""
        if self._pooled:
            few = len(inside) * len(self._pooled[1]) <= MOMENT_COST * self.cohort.n_players
            if self._too_large or few:
                return coalition_moments(*self._pooled, inside)
        width, outputs = self.shapes["products"]
        squares = (inside @ self.moments["squares"]).index_select(1, self.places)
        products = inside @ self.moments["products"].flatten(1)
        return squares.view(-1, width, width), products.view(-1, width, outputs)

    def train(self, members: Tensor) -> Tensor:
        inside = members * self.cohort.weights
        squares, products = self._sums(inside)
        penalty = self.l2 * self.divisors(inside @ self.cohort.rows.double())
        squares.diagonal(dim1=1, dim2=2).add_(penalty[:, None])
        factors, failures = torch.linalg.cholesky_ex(squares)
        if failures.any():
            raise TrainingError(
                "A coalition's equations cannot be solved. Standardise the data, or raise `l2`."
            )
        return torch.cholesky_solve(products, factors).mT.contiguous()
