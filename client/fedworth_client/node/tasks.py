"""All that a node may be asked under each model, and what it then sends."""

import math
from dataclasses import dataclass

import torch

from fedworth.errors import InputError
from fedworth.learning import Arrays, Model, PrivateRidge
from fedworth.learning.linear.logistic import Logistic
from fedworth.learning.linear.ridge import Ridge
from fedworth.learning.networks.models import Cnn, Mlp
from fedworth.tables import Schema

COALITIONS, STOPS = "coalitions", "stops"
Shape = tuple[int | str, ...]
"""A side that is named may have any length, but the same one throughout a request."""


@dataclass(frozen=True)
class Task:
    request: dict[str, Shape]
    reply: dict[str, Shape]
    meaning: str


def tasks_of(model: Model, schema: Schema, players: int) -> dict[str, Task]:
    """`schema` is what the model sees. Raises `InputError` if the model does not suit it."""
    classes, width = len(schema.classes), math.prod(schema.shape) + 1
    model.check(schema.shape, classes)
    members = (COALITIONS, players)
    if isinstance(model, Logistic):
        weights = (COALITIONS, 1 if classes == 2 else classes, width)
        return {
            "census": Task({}, {"counts": (players, classes)}, "the rows of each class"),
            "gradient": Task(
                {"members": members, "models": weights},
                {"losses": (COALITIONS,), "gradients": weights},
                "each model's loss and gradient, summed over the rows",
            ),
        }
    if isinstance(model, Ridge | PrivateRidge):
        moments: dict[str, Shape] = {
            "squares": (players, width * (width + 1) // 2),
            "products": (players, width, max(classes, 1)),
        }
        noise = ", with noise" if isinstance(model, PrivateRidge) else ""
        return {"moments": Task({}, moments, f"sums of products of columns and label{noise}")}
    if not isinstance(model, Mlp | Cnn):
        raise InputError(f"A node does not serve the model `{model.name}`.")

    size = model.network(schema.shape, classes, torch.device("cpu")).size
    batch: dict[str, Shape] = {"members": members, "models": (COALITIONS, size), "draw": (3,)}
    if model.strategy == "sequential":
        trained = "each model, after training on the rows"
        return {"visit": Task(batch | {"order": (STOPS,)}, {"models": (COALITIONS, size)}, trained)}
    return {
        "each": Task(
            {"models": (1, size), "draw": (3,)},
            {"updates": (players, size)},
            "how training on the rows changes one model",
        ),
        "together": Task(
            batch, {"updates": (COALITIONS, size)}, "how training on the rows changes each model"
        ),
    }


def fits(task: Task, request: Arrays, players: int) -> bool:
    """Whether the request holds just the task's arrays. They can name players, but no row."""
    if request.keys() != task.request.keys():
        return False
    named: dict[str, int] = {}
    for name, shape in task.request.items():
        if request[name].dim() != len(shape):
            return False
        for side, length in zip(shape, request[name].shape, strict=True):
            expected = named.setdefault(side, length) if isinstance(side, str) else side
            if length != expected or not length:
                return False
    return all(_holds(name, array, players) for name, array in request.items())


def _holds(name: str, array: torch.Tensor, players: int) -> bool:
    if name == "members":
        return array.dtype == torch.bool
    if name == "models":
        return array.dtype in (torch.float32, torch.float64) and bool(array.isfinite().all())
    if array.dtype != torch.int64 or array.min() < 0:
        return False
    # A player that came twice in an order would train for longer than the terms say.
    return name == "draw" or (int(array.max()) < players and len({*array.tolist()}) == len(array))
