"""Networks as model families: `mlp` and `cnn`, and the parameters that all networks take."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar

import torch
from torch import Tensor

from fedworth.errors import InputError
from fedworth.learning.model import CLASS_METRICS, Model, Parameters
from fedworth.learning.networks.layers import Convolutional, Perceptron
from fedworth.learning.networks.network import DTYPE, Network
from fedworth.learning.networks.site import NetworkSite
from fedworth.learning.networks.strategies import STRATEGIES, Course, NetworkTrainer
from fedworth.learning.sites import Cohort, Data
from fedworth.learning.tasks import COALITIONS, Shape, Task, is_natural
from fedworth.parameters import choice, flag, number, whole
from fedworth.tables import Schema

MAX_WEIGHTS = 2**24
"""Weights of a built-in network. One model then fills half of the largest message."""
MAX_LAYERS = 16
CPU = torch.device("cpu")


@dataclass(frozen=True, kw_only=True)
class NetworkModel(Model):
    metrics: ClassVar[tuple[str, ...]] = (*CLASS_METRICS, "squared_error")

    strategy: str = "fedavg"
    rounds: int = 10
    epochs: int = 1
    """A player's passes over its rows in one round."""
    batch_size: int = 16
    learning_rate: float | None = None
    """0.05, or 0.01 for `sequential`, where a model takes every member's steps in a row."""
    orders: int = 1
    standardise: bool = True
    start: Parameters | None = field(default=None, init=False, repr=False, compare=False)
    """Set by `start_from`. Only the coordinator needs it."""

    def __post_init__(self) -> None:
        choice("strategy", self.strategy, STRATEGIES)
        flag("standardise", self.standardise)
        for name, most in (("rounds", 10_000), ("epochs", 1000), ("orders", 100_000)):
            self._keep(name, whole(name, getattr(self, name), most=most))
        self._keep("batch_size", whole("batch_size", self.batch_size, most=4096))
        default = 0.01 if self.strategy == "sequential" else 0.05
        rate = default if self.learning_rate is None else self.learning_rate
        self._keep("learning_rate", number("learning_rate", rate, below=1000))

    @abstractmethod
    def network(self, shape: tuple[int, ...], classes: int, device: torch.device) -> Network:
        """The architecture for rows of this shape."""

    @property
    def caveats(self) -> tuple[str, ...]:
        if self.strategy != "replay":
            return ()
        return (
            "These values are an approximation: `replay` rebuilds each coalition's model from "
            "the updates of one training of all players. The error bars leave that error out.",
        )

    @property
    def survives_drops(self) -> bool:
        # `sequential` draws its order over all players, and `replay` follows the model of them all.
        return self.strategy == "fedavg"

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        if (size := self.size(shape, classes)) > MAX_WEIGHTS:
            raise InputError(
                f"On this data the model `{self.name}` has {size:,} weights, and the limit is "
                f"{MAX_WEIGHTS:,}. Choose smaller layers."
            )

    def size(self, shape: tuple[int, ...], classes: int) -> int:
        return self.network(shape, classes, CPU).size

    def expected_rounds(self, sites: int, batches: int) -> int:
        per_order = {
            "fedavg": 1 + batches * (self.rounds - 1),
            "sequential": batches * self.rounds * sites,
            "replay": 2 * self.rounds,
        }
        return self.orders * per_order[self.strategy]

    def row_seconds(self, inputs: Schema, trainings: float) -> float:
        network = self.network(inputs.shape, len(inputs.classes), CPU)
        lanes = 2 if self.strategy == "replay" else trainings
        # A step rewrites every lane's weights, and its calls cost the same for any number of lanes.
        step = 2e-4 + 5e-10 * lanes * network.size
        row = lanes * (3e-10 * network.size + 3e-9 * network.row_floats)
        return self.orders * self.rounds * self.epochs * (row + step / self.batch_size)

    def tasks(self, shape: tuple[int, ...], classes: int, players: int) -> dict[str, Task]:
        def is_order(array: Tensor) -> bool:
            # A player that came twice would train for longer than the terms say.
            within = is_natural(array) and int(array.max()) < players
            return within and len({*array.tolist()}) == len(array)

        size, checks = self.size(shape, classes), {"draw": is_natural, "order": is_order}
        models = (COALITIONS, size)
        batch: dict[str, Shape] = {"members": (COALITIONS, players), "models": models, "draw": (3,)}
        if self.strategy == "sequential":
            trained = "each model, after training on the rows"
            return {
                "visit": Task(batch | {"order": ("stops",)}, {"models": models}, trained, checks)
            }
        one: dict[str, Shape] = {"models": (1, size), "draw": (3,)}
        changes = "how training on the rows changes"
        return {
            "each": Task(one, {"updates": (players, size)}, f"{changes} one model", checks),
            "together": Task(batch, {"updates": models}, f"{changes} each model", checks),
        }

    def retrained(self) -> Model:
        if self.strategy != "replay":
            return self
        trained = replace(self, strategy="fedavg")
        trained._keep("start", self.start)
        return trained

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32

    def site(self, data: Data, players: Tensor) -> NetworkSite:
        assert self.learning_rate is not None
        network = self._network_for(data)
        return NetworkSite(network, data, players, self.learning_rate, self.batch_size, self.epochs)

    def trainer(self, cohort: Cohort, validation: Data, seed: int) -> NetworkTrainer:
        network = self._network_for(validation)
        start = network.pack(self.start or network.initial(seed)).to(cohort.device)
        assert self.learning_rate is not None
        course = Course(
            network, cohort, validation, start, self.rounds, seed, self.orders, self.learning_rate
        )
        return NetworkTrainer(course, self.strategy)

    def predict(self, parameters: Parameters, features: Tensor) -> Tensor:
        network = self.network(tuple(features.shape[1:]), self._classes(parameters), CPU)
        return network.outputs(network.pack(parameters)[None], features)[0].double()

    def _classes(self, parameters: Parameters) -> int:
        """Read from the last dense layer."""
        layers = sum(name.startswith("dense") for name in parameters) // 2
        return len(parameters[f"dense{layers}.bias"])

    def _network_for(self, data: Data) -> Network:
        shape = tuple(data.features.shape[1:])
        self.check(shape, data.classes)
        return self.network(shape, data.classes, data.features.device)

    def _keep(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


@dataclass(frozen=True, kw_only=True)
class Mlp(NetworkModel):
    name: ClassVar[str] = "mlp"

    hidden: tuple[int, ...] = (32,)
    """The width of each hidden layer."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep("hidden", _sizes("hidden", self.hidden, most=MAX_LAYERS))

    def network(self, shape: tuple[int, ...], classes: int, device: torch.device) -> Network:
        return Perceptron((math.prod(shape), *self.hidden, max(classes, 1)))


@dataclass(frozen=True, kw_only=True)
class Cnn(NetworkModel):
    name: ClassVar[str] = "cnn"

    channels: int = 8
    kernel: int = 3
    hidden: int = 32
    image: tuple[int, ...] | None = None
    """How a table's columns form an image: (height, width), or (colours, height, width)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, most in (("channels", 512), ("kernel", 15), ("hidden", 2**16)):
            self._keep(name, whole(name, getattr(self, name), most=most))
        if self.image is not None:
            self._keep("image", (1, 1, *_sizes("image", self.image, most=3))[-3:])

    def network(self, shape: tuple[int, ...], classes: int, device: torch.device) -> Network:
        image = self._image(shape)
        return Convolutional(image, self.channels, self.kernel, self.hidden, max(classes, 1))

    def _image(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        width = math.prod(shape)
        if self.image is None:
            side = math.isqrt(width)
            guess = (1, side, side) if side * side == width else (1, 1, width)
            return shape if len(shape) == 3 else guess
        if math.prod(self.image) != width:
            sides = " × ".join(map(str, self.image))
            raise InputError(f"`image` is {sides}, but an encoded row has {width:,} numbers.")
        return self.image


def start_from(model: Model, parameters: Parameters, shape: tuple[int, ...], classes: int) -> Model:
    """The same model, with every coalition starting from these weights."""
    if not isinstance(model, Mlp | Cnn):
        raise InputError(f"Only `mlp` and `cnn` take starting weights, not `{model.name}`.")
    shapes = model.network(shape, classes, CPU).shapes
    needs = ", ".join(f"{name} {list(sides)}" for name, sides in shapes.items())
    for name in [*shapes, *parameters]:
        if name not in parameters or name not in shapes:
            fault = f"lack `{name}`" if name in shapes else f"hold an unknown {name[:80]!r}"
        elif tuple(parameters[name].shape) != shapes[name]:
            fault = f"hold `{name}` with the shape {list(parameters[name].shape)}"
        elif not parameters[name].is_floating_point():
            fault = f"hold `{name}` as {parameters[name].dtype}"
        elif not parameters[name].to(DTYPE).isfinite().all():
            fault = f"hold numbers in `{name}` that are not finite"
        else:
            continue
        raise InputError(f"The starting weights {fault}. This `{model.name}` needs: {needs}.")
    started = replace(model)
    object.__setattr__(started, "start", dict(parameters))
    return started


def _sizes(name: str, value: object, most: int) -> tuple[int, ...]:
    """From a whole number, or a list of up to `most` of them."""
    items = value if isinstance(value, list | tuple) else [value]
    if not 1 <= len(items) <= most:
        raise InputError(f"`{name}` takes 1 to {most} whole numbers, not {len(items)}.")
    return tuple(whole(name, item, most=2**16) for item in items)
