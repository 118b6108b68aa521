"""The model `private_ridge`: its parameters, and the site that serves a release."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedworth.errors import InputError, TrainingError
from fedworth.learning.linear.model import DEFAULT_L2, linear_outputs
from fedworth.learning.linear.ridge import Ridge, moments_task
from fedworth.learning.model import Model, Parameters, Trainer
from fedworth.learning.private.mechanism import GRID, Mechanism
from fedworth.learning.private.trainer import PrivateTrainer
from fedworth.learning.sites import Arrays, Cohort, Data, Site
from fedworth.learning.tasks import Task
from fedworth.parameters import choice, number
from fedworth.tables import Schema

MAX_WIDTH = 512
"""Noise is drawn exactly, at some 20,000 numbers a second, and a job waits only so long."""
MAX_PREVIEWED = 2**21
"""Noisy numbers of all players together, where one process draws them all."""
MIN_EPSILON, MIN_DELTA = 1e-3, 1e-30
"""The noise then stays far within 64 bits."""


@dataclass(frozen=True)
class PrivateRidge(Model):
    """`ridge`, from moments that are (ε, δ)-differentially private for each row."""

    name: ClassVar[str] = "private_ridge"
    metrics: ClassVar[tuple[str, ...]] = Ridge.metrics
    private: ClassVar[bool] = True

    epsilon: float = 1.0
    delta: float = 1e-6
    l2: float = DEFAULT_L2

    def __post_init__(self) -> None:
        object.__setattr__(self, "epsilon", number("epsilon", self.epsilon, below=1e9))
        object.__setattr__(self, "delta", number("delta", self.delta, below=0.01))
        object.__setattr__(self, "l2", number("l2", self.l2))
        for name, least in (("epsilon", MIN_EPSILON), ("delta", MIN_DELTA)):
            if (given := getattr(self, name)) < least:
                raise InputError(f"`{name}` must be at least {least:g}, not {given!r}.")

    @property
    def caveats(self) -> tuple[str, ...]:
        return (
            f"The values come from moments with privacy noise (ε {self.epsilon:g}, δ "
            f"{self.delta:g}). Error bars, and the word exact, leave that noise out.",
        )

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "epsilon": self.epsilon, "delta": self.delta, "l2": self.l2}

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        if (width := math.prod(shape)) + classes > MAX_WIDTH:
            raise InputError(
                f"The model `private_ridge` takes at most {MAX_WIDTH:,} encoded columns and "
                f"classes together, not {width + classes:,}. Leave columns out, or choose another "
                "model."
            )

    def tasks(self, shape: tuple[int, ...], classes: int, players: int) -> dict[str, Task]:
        return {"moments": moments_task(shape, classes, players, ", with noise")}

    def for_schema(self, schema: Schema) -> "PrivateRidgeOnSchema":
        return PrivateRidgeOnSchema(
            self.epsilon, self.delta, self.l2, mechanism=Mechanism(schema, self.epsilon, self.delta)
        )

    def site(self, data: Data, players: Tensor) -> Site:
        """Never serves: new noise for every job could be averaged away."""
        raise TrainingError("`private_ridge` is served only from a release that a budget paid for.")

    def trainer(self, cohort: Cohort, validation: Data, seed: int) -> Trainer:
        raise TrainingError("`private_ridge` cannot be trained before `for_schema` is called.")

    def predict(self, parameters: Parameters, features: Tensor) -> Tensor:
        return linear_outputs(parameters, features)


@dataclass(frozen=True, kw_only=True)
class PrivateRidgeOnSchema(PrivateRidge):
    """The noise's scale follows from the schema, which other models never see."""

    mechanism: Mechanism

    def local_sites(self, players: int) -> Callable[[Data, Tensor], Site]:
        if (size := players * self.mechanism.size) > MAX_PREVIEWED:
            raise InputError(
                f"For {players:,} players, `private_ridge` would draw {size:,} noisy numbers, and "
                f"the limit is {MAX_PREVIEWED:,}. Group the rows into fewer owners (--owner)."
            )
        return self.preview

    def base_site(self, data: Data, players: Tensor) -> Site:
        """No noise, since the buyer's rows are no secret from the coordinator."""
        return ReleasedSite(self.mechanism, [self.mechanism.exact(data)], data.features.device)

    def preview(self, data: Data, players: Tensor) -> Site:
        """For local files only: new noise at every call, which no budget counts."""
        held = (players == player for player in range(int(players.max()) + 1))
        parts = (data.take(rows) for rows in held)
        releases = [self.mechanism.release(part) for part in parts]
        return ReleasedSite(self.mechanism, releases, data.features.device)

    def trainer(self, cohort: Cohort, validation: Data, seed: int) -> Trainer:
        return PrivateTrainer(self.mechanism, self.l2, cohort, validation)


class ReleasedSite:
    """Holds a release for each player and no rows, so no request can get more out of it."""

    def __init__(
        self,
        mechanism: Mechanism,
        releases: Sequence[NDArray[np.int64]],
        device: torch.device,
        noise: float = 1.0,
    ) -> None:
        """The releases have `noise` times the mechanism's."""
        self.noise = noise
        width = mechanism.schema.width + 1
        numbers = torch.from_numpy(np.stack(releases) / GRID**2).to(device)
        triangle = width * (width + 1) // 2
        products = numbers[:, triangle:].reshape(len(numbers), width, -1) / mechanism.label_weight
        self._moments = {"squares": numbers[:, :triangle].contiguous(), "products": products}
        if noise > 1:
            self._moments["noise"] = numbers.new_full((len(numbers),), noise)

    def answer(self, task: str, request: Arrays) -> Arrays:
        choice("task", task, ("moments",))
        return dict(self._moments)
