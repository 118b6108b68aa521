"""What every model family provides, and the traits by which callers tell them apart."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import torch
from torch import Tensor

from fedworth.errors import InputError
from fedworth.learning.influence.objective import Objective
from fedworth.learning.sites import Cohort, Data, Site
from fedworth.learning.tasks import Task
from fedworth.tables import Schema

if TYPE_CHECKING:
    from fedworth.learning.estimator import UserEstimator as Variant

Score = Callable[[Tensor], Tensor]
"""From outputs on the validation set, `[coalitions, outputs, rows]`, to utilities.

There is an output per class, or a single one: the second class's margin over the first where
there are two, and the prediction in regression.
"""
Parameters = Mapping[str, Any]
"""One trained model: tensors on the CPU under their names, or a fitted estimator."""

LABEL_METRICS = ("accuracy", "balanced_accuracy", "f1", "auc", "recall", "average_precision")
"""These need only a model's choice or order of classes, and no probability."""
CHOICE_METRICS = ("accuracy", "balanced_accuracy", "f1", "recall")
"""These need only its choice."""
CLASS_METRICS = ("log_loss", *LABEL_METRICS, "brier")
NUMBER_METRICS = ("squared_error", "mae", "r2")
_SPARSE_COST = 1000
"""A text of a hundred words costs about as much as so many dense features."""


class Trainer(Protocol):
    """The coordinator's half: it turns coalitions into models, and scores them."""

    batch_size: int
    """How many coalitions to train at once."""

    def utilities(self, members: Tensor, score: Score) -> Tensor:
        """Train and score `[coalitions, players]` booleans."""

    def parameters(self, members: Tensor) -> Parameters:
        """The model of one coalition, `[players]`."""


class Model(ABC):
    """A model family with its parameters, as a frozen dataclass.

    The coordinator and the nodes build their halves from the same one. Callers ask it for its
    traits, and never test its class. A `shape` is that of one encoded row, and `classes` is 0
    in regression.
    """

    name: ClassVar[str]
    private: ClassVar[bool] = False
    """Whether a node sends one differentially private release under it, and nothing else."""
    sparse: ClassVar[bool] = False
    """Whether it trains on `Data.sparse` too: free text, and sparse matrices."""
    payout_rule: ClassVar[str] = "proportional"
    """The default for local files. Under a strong model, values are small beside their noise."""
    rows_per_site: ClassVar[int] = 256
    """Local owners with so many rows get a site each, and smaller ones share. Most sites compute on
    all their rows for any coalition that touches them, and each costs a call a round."""
    weighs_rows: ClassVar[bool] = False
    """Whether it trains with a user's sample weights."""
    drift: ClassVar[float] = 1e-4
    """How far the outputs of two trainings of one coalition may differ, as a part of their size."""

    @property
    @abstractmethod
    def metrics(self) -> tuple[str, ...]:
        """Those that suit its outputs for a label with classes. The first is the default."""

    @property
    def standardise(self) -> bool:
        return True

    @property
    def dtype(self) -> torch.dtype:
        """The precision that its sites need of a table's features."""
        return torch.float64

    @property
    def bins(self) -> int | None:
        """The most for a column, if it trains on each cell's bin and not on its number."""
        return None

    @property
    def class_weight(self) -> str | None:
        """`balanced`, if every class is to count for the same in its loss."""
        return None

    @property
    def caveats(self) -> tuple[str, ...]:
        """What every result must say about its utilities."""
        return ()

    @property
    def survives_drops(self) -> bool:
        """Whether a coalition's utility is the same whoever else plays."""
        return True

    @property
    def orders(self) -> int:
        """Of how many orders of training a utility is the mean."""
        return 1

    @property
    def variants(self) -> Sequence["Variant"]:
        """For a user's own code: itself with each kind of input that it may take, best first."""
        return ()

    def to_json(self) -> dict[str, Any]:
        """What `model_from_json` makes it from again."""
        names = [item.name for item in fields(self) if item.init]  # type: ignore[arg-type]
        return {"name": self.name} | {
            name: list(value) if isinstance(value, tuple) else value
            for name in names
            if (value := getattr(self, name)) is not None
        }

    @abstractmethod
    def check(self, shape: tuple[int, ...], classes: int) -> None:
        """Raise `InputError` unless it suits such rows."""

    def size(self, shape: tuple[int, ...], classes: int) -> int:
        """The weights of one coalition's model. By default, those of a linear one."""
        return (math.prod(shape) + 1) * (classes if classes > 2 else 1)

    def expected_rounds(self, sites: int, batches: int) -> int:
        """About how many rounds so many batches of coalitions take."""
        return 1

    def row_seconds(self, inputs: Schema, trainings: float) -> float:
        """What one row costs its site's core in so many trainings, by a fixed formula. Limits on a
        job's work go by it. By default, each round passes once over the weights."""
        passes = self.expected_rounds(sites=1, batches=1)
        shape = (inputs.dense_width + _SPARSE_COST * len(inputs.sparse),)
        size = self.size(shape if inputs.sparse else inputs.shape, len(inputs.classes))
        return 2e-10 * trainings * passes * size

    def expected_batch(self, schema: Schema) -> int | None:
        """About how many coalitions nodes train at once. With None, as many as fit a message."""
        return None

    def tasks(self, shape: tuple[int, ...], classes: int, players: int) -> dict[str, Task]:
        """All that a node with so many players may be asked, by name."""
        raise InputError(f"A node does not serve the model `{self.name}`.")

    def convexity(self, total_rows: int) -> float | None:
        """The modulus of a strongly convex log loss, from which a guarantee's constants follow."""
        return None

    def objective(self, validation: Data, total_rows: int) -> Objective | None:
        """What it minimises, if it is convex and linear. Its trainer is then a `LinearTrainer`."""
        return None

    def seconds(self, validation: Data, rows: float) -> float | None:
        """What one training on so many rows costs an ordinary core, by a fixed formula.

        The default number of trainings follows from it. With None, that follows from the players.
        """
        return None

    @property
    def plans_by_cost(self) -> bool:
        """Whether the model that is played with may state its `seconds`."""
        return False

    def families(self, shape: tuple[int, ...], classes: int) -> tuple["Model", ...]:
        """The models that it may train as. A node's policy allows or forbids each by its name."""
        return (self,)

    def among(self, names: Collection[str]) -> "Model":
        """This model, where only these of its `families` may be trained."""
        return self

    def chosen(self, cohort: Cohort, validation: Data) -> "Model":
        """The model that the game is played with. Finding it may train the full coalition."""
        return self

    def for_schema(self, schema: Schema) -> "Model":
        """This model, ready to train on data of this schema."""
        return self

    def retrained(self) -> "Model":
        """This model without any shortcut that only estimates what a training gives."""
        return self

    @abstractmethod
    def site(self, data: Data, players: Tensor) -> Site:
        """`players` is `[rows]`: the site's own number for each row's player, from 0."""

    def local_sites(self, players: int) -> Callable[[Data, Tensor], Site]:
        """What makes the sites of so many players, where all are in this process."""
        return self.site

    def base_site(self, data: Data, players: Tensor) -> Site:
        """For the buyer's own rows."""
        return self.local_sites(1)(data, players)

    @abstractmethod
    def trainer(self, cohort: Cohort, validation: Data, seed: int) -> Trainer: ...

    @abstractmethod
    def predict(self, parameters: Parameters, features: Tensor) -> Tensor:
        """The outputs `[outputs, rows]` of a trained model."""

    def outputs(self, parameters: Parameters, data: Data) -> Tensor:
        """The same, on this data and its device."""
        inputs = data.codes if self.bins else data.features.double()
        assert inputs is not None
        return self.predict(parameters, inputs.cpu()).to(inputs.device)
