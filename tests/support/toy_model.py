"""A whole model family in one file: the nearest class mean."""

from dataclasses import dataclass

import torch

from fedworth.errors import InputError
from fedworth.learning import Model
from fedworth.learning.linear.model import LinearTrainer, linear_outputs, with_intercept
from fedworth.learning.tasks import Task


@dataclass(frozen=True)
class Centroids(Model):
    name = "centroids"
    metrics = ("log_loss", "accuracy")

    prior_rows: float = 10.0

    def check(self, shape, classes):
        if not classes:
            raise InputError("Centroids need classes.")

    def tasks(self, shape, classes, players):
        return {"sums": Task({}, {"sums": (players, classes, shape[0] + 1)}, "each class's sums")}

    def site(self, data, players):
        return CentroidSite(data, players)

    def trainer(self, cohort, validation, seed):
        return CentroidTrainer(self, cohort, validation)

    def predict(self, parameters, features):
        return linear_outputs(parameters, features)


@dataclass
class CentroidSite:
    data: object
    players: torch.Tensor

    def answer(self, task, request):
        rows = with_intercept(self.data.features, torch.float64)
        each = self.data.truth(torch.float64)[:, :, None] * rows[:, None]
        sums = each.new_zeros(int(self.players.max()) + 1, *each.shape[1:])
        return {"sums": sums.index_add_(0, self.players, each)}


class CentroidTrainer(LinearTrainer):
    batch_size = 1000

    def __init__(self, model, cohort, validation):
        super().__init__(cohort, validation, "all")
        shape = (validation.classes, self.validation.shape[1])
        self.prior_rows, self.sums = model.prior_rows, cohort.per_player("sums", {"sums": shape})

    def train(self, members):
        sums = torch.einsum("cp,pkw->ckw", members * self.cohort.weights, self.sums["sums"])
        means = sums[..., :-1] / (sums[..., -1:] + self.prior_rows)
        return torch.cat([means, -means.square().sum(2, keepdim=True) / 2], dim=2)
