"""The model `trees`: its parameters, and what a node may be asked under it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from fedworth import forest
from fedworth.errors import InputError
from fedworth.learning.model import CLASS_METRICS, Model, Parameters
from fedworth.learning.sites import Cohort, Data, Site
from fedworth.learning.tasks import COALITIONS, Task, is_mask, is_natural
from fedworth.learning.trees.fixed_point import SCORE_BITS, UNIT
from fedworth.learning.trees.site import SiteForEachThread, TreeSite
from fedworth.learning.trees.splits import WIDTH
from fedworth.learning.trees.trainer import REMOTE_BATCH_BYTES, TreeTrainer, growing_bytes
from fedworth.parameters import number, whole
from fedworth.tables import Schema
from fedworth.tables.binning import MAX_BINS

MAX_TREES = 5000
"""Their leaves then add up to a score of 32 bits."""
MAX_DEPTH = 12
EXPECTED_ROWS = 10_000
"""Of the largest node, for a quote."""


@dataclass(frozen=True)
class Trees(Model):
    """Gradient boosting with second-order leaf values, from the validation set's class shares."""

    name: ClassVar[str] = "trees"
    metrics: ClassVar[tuple[str, ...]] = CLASS_METRICS
    payout_rule: ClassVar[str] = "steady"
    rows_per_site: ClassVar[int] = 2**62
    plans_by_cost: ClassVar[bool] = True
    drift: ClassVar[float] = 0

    trees: int = 100
    """With more than two classes, so many for each."""
    depth: int = 5
    learning_rate: float = 0.1
    l2: float = 1.0
    """Added to each leaf's sum of hessians."""
    bins: int = 255
    """The most for a number or date, besides the one for missing cells."""
    column_share: float = 1.0
    """The chance that a node considers a column."""
    class_weight: str | None = None

    def __post_init__(self) -> None:
        checked = {
            "trees": whole("trees", self.trees, most=MAX_TREES),
            "depth": whole("depth", self.depth, most=MAX_DEPTH),
            "learning_rate": number("learning_rate", self.learning_rate, below=2),
            "l2": number("l2", self.l2, below=1e12),
            "column_share": number("column_share", self.column_share),
            "bins": whole("bins", self.bins, least=2, most=MAX_BINS - 1),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.column_share > 1:
            raise InputError(f"`column_share` must be at most 1, not {self.column_share:g}.")

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        if len(shape) > 1:
            raise InputError(
                "The model `trees` needs columns, not pixels. Add a backbone (--backbone "
                "resnet18), or choose another model."
            )

    def size(self, shape: tuple[int, ...], classes: int) -> int:
        """Its leaves, at most."""
        return self.trees * (1 << self.depth) * _outputs(classes)

    def expected_rounds(self, sites: int, batches: int) -> int:
        return batches * self.trees * self.depth

    def expected_batch(self, schema: Schema) -> int:
        bins = sum(min(len(each.levels) or self.bins, MAX_BINS) for each in schema.columns)
        each = _outputs(len(schema.classes)) * growing_bytes(self.depth, bins, EXPECTED_ROWS)
        return max(1, REMOTE_BATCH_BYTES // each)

    def row_seconds(self, inputs: Schema, trainings: float) -> float:
        levels = self.trees * _outputs(len(inputs.classes)) * (self.depth + 2)
        return 1.6e-9 * trainings * levels * (1 + 0.15 * len(inputs.columns))

    def seconds(self, validation: Data, rows: float) -> float:
        assert validation.binning is not None
        sizes, levels = validation.binning.sizes, self.depth + 2
        columns = sum(min(1, size / 16) for size in sizes)
        summing = (rows + len(validation.targets) / 2) * levels * (1 + 0.15 * columns)
        searching = min(sum(sizes) * 2 ** (0.75 * self.depth), rows * len(sizes) * self.depth)
        return self.trees * _outputs(validation.classes) * (1.6e-9 * summing + 8e-9 * searching)

    def tasks(self, shape: tuple[int, ...], classes: int, players: int) -> dict[str, Task]:
        checks = {
            "step": is_natural,
            "weights": lambda array: is_natural(array) and bool(array.max() <= UNIT),
            "start": lambda array: (
                is_natural(array.abs()) and bool(array.abs().max() < 64 << SCORE_BITS)
            ),
            "splits": lambda array: array.dtype == torch.int32,
            "going_on": is_mask,
        }
        sums = "gradients and hessians, summed for each bin of each column"
        reply = {"counts": ("shards", "nodes"), "bins": ("bins in use",), "sums": ("bins in use",)}
        return {
            "begin": Task(
                {
                    "step": (2,),
                    "members": (COALITIONS, players),
                    "weights": (players, max(classes, 1)),
                    "start": (_outputs(classes),),
                },
                dict(reply),
                f"{sums} over all the rows",
                checks,
            ),
            "grow": Task(
                {"step": (2,), "splits": ("nodes", WIDTH), "going_on": (COALITIONS,)},
                dict(reply),
                f"{sums} over the rows in a tree's node, however few: this can show single rows",
                checks,
                continues=True,
            ),
        }

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32

    def site(self, data: Data, players: Tensor) -> TreeSite:
        return TreeSite(data, players)

    def local_sites(self, players: int) -> Callable[[Data, Tensor], Site]:
        return lambda data, players: SiteForEachThread(TreeSite(data, players))

    def trainer(self, cohort: Cohort, validation: Data, seed: int) -> TreeTrainer:
        return TreeTrainer(self, cohort, validation)

    def predict(self, parameters: Parameters, features: Tensor) -> Tensor:
        arrays = {name: tensor.numpy() for name, tensor in parameters.items()}
        return torch.from_numpy(forest.outputs(arrays, features.cpu().numpy()))


def _outputs(classes: int) -> int:
    return classes if classes > 2 else 1
