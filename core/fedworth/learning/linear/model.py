"""What `logistic` and `ridge` share: weights `[outputs, width + 1]`, the intercept last."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from fedworth.learning.devices import chunks, working_bytes
from fedworth.learning.model import Model, Parameters, Score
from fedworth.learning.sites import Cohort, Data, LocalSite, Site
from fedworth.tables.sparse import side_by_side

DEFAULT_L2 = 0.1
AVERAGES = ("all", "coalition")


def with_intercept(features: Tensor, dtype: torch.dtype) -> Tensor:
    """`[rows, ...]` to `[rows, width + 1]`, with a last column of ones."""
    flat = features.flatten(1)
    wider = flat.new_ones(len(flat), flat.shape[1] + 1, dtype=dtype)
    wider[:, :-1] = flat
    return wider


def linear_outputs(parameters: Parameters, features: Tensor) -> Tensor:
    weight: Tensor = parameters["weight"]
    return torch.addmm(parameters["bias"][:, None], weight, features.flatten(1).to(weight).T)


class LinearModel(Model):
    rows_per_site: ClassVar[int] = 2**62
    """Its trainer pools local rows, so a site for each owner would only copy them."""
    sparse: ClassVar[bool] = True

    def seconds(self, validation: Data, rows: float) -> float | None:
        if validation.sparse is None:
            return None
        nonzeros = rows * validation.sparse.nnz / len(validation.targets)
        held, outputs = min(nonzeros / 2, validation.shape[0]), self.size((0,), validation.classes)
        return outputs * (5e-8 * (nonzeros + rows * validation.features.shape[1]) + 1e-6 * held)

    def local_sites(self, players: int) -> Callable[[Data, Tensor], Site]:
        return partial(LocalSite, self.site)

    def predict(self, parameters: Parameters, features: Tensor) -> Tensor:
        return linear_outputs(parameters, features)

    def outputs(self, parameters: Parameters, data: Data) -> Tensor:
        if data.sparse is None:
            return super().outputs(parameters, data)
        rows = side_by_side(data.features.cpu().numpy(), data.sparse)
        outputs = torch.from_numpy(rows @ parameters["weight"].numpy().T) + parameters["bias"]
        return torch.as_tensor(outputs.T, device=data.targets.device)


class LinearTrainer(ABC):
    batch_size: int

    def __init__(self, cohort: Cohort, validation: Data, average: str) -> None:
        self.cohort, self.average = cohort, average
        self.strengths: Tensor | float = 1.0
        """What the penalty is multiplied by. A `[coalitions]` tries several in one batch."""
        self.validation = with_intercept(validation.features, torch.float64)

    @abstractmethod
    def train(self, members: Tensor) -> Tensor:
        """`[coalitions, players]` booleans to `[coalitions, outputs, width + 1]`."""

    def utilities(self, members: Tensor, score: Score) -> Tensor:
        models = self.train(members)
        most = working_bytes(models.device) // (8 * models.shape[1] * len(self.validation))
        parts = chunks(len(models), most)
        return torch.cat([score(self.outputs(models[part])) for part in parts])

    def parameters(self, members: Tensor) -> Parameters:
        model = self._in_full(self.train(members[None])[0]).cpu()
        return {"weight": model[:, :-1].contiguous(), "bias": model[:, -1].contiguous()}

    def outputs(self, models: Tensor) -> Tensor:
        """On the validation set, of what `train` gives."""
        return models @ self.validation.T

    def _in_full(self, model: Tensor) -> Tensor:
        """With a weight for each of the encoding's features."""
        return model

    def divisors(self, rows: Tensor) -> Tensor:
        """N, by which each coalition's summed loss is divided, from its count of rows."""
        if self.average == "coalition":
            return rows.clamp(min=1)
        return torch.full_like(rows, self.cohort.total_rows) * self.strengths
