"""The model `auto`: whichever of a linear model and trees does best on all the rows."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, NoReturn

from torch import Tensor

from fedworth.errors import InputError, TrainingError
from fedworth.learning.linear.logistic import Logistic
from fedworth.learning.linear.ridge import Ridge
from fedworth.learning.model import CLASS_METRICS, Model, Parameters
from fedworth.learning.sites import Arrays, Cohort, Data, LocalSite, Site
from fedworth.learning.tasks import Task
from fedworth.learning.trees.model import Trees
from fedworth.learning.tuning import DOUBT, Candidate, cheapest_of_the_best, tune_linear, tune_trees
from fedworth.tables import Schema

SIZES = ((4, 200), (8, 100))
"""The depths that are tried, each with the most trees."""
TREES = Trees(learning_rate=0.2, l2=10, column_share=0.6)
LINEAR = Logistic(l2=1e-3, tolerance=1e-6, prior=True)
MAX_PASSES = 12
"""Batches of trees that a node's limit on rounds must leave room for."""


@dataclass(frozen=True)
class Auto(Model):
    """It is never trained itself. `chosen` gives the model that is."""

    name: ClassVar[str] = "auto"
    metrics: ClassVar[tuple[str, ...]] = CLASS_METRICS
    payout_rule: ClassVar[str] = "steady"
    rows_per_site: ClassVar[int] = Trees.rows_per_site
    plans_by_cost: ClassVar[bool] = True
    sparse: ClassVar[bool] = True

    class_weight: str | None = None
    allowed: frozenset[str] | None = field(default=None, init=False, repr=False)
    """Set by `among`."""

    @property
    def bins(self) -> int | None:
        return TREES.bins if self.allowed is None or TREES.name in self.allowed else None

    def families(self, shape: tuple[int, ...], classes: int) -> tuple[Model, ...]:
        """The linear one comes first. Trees are at their most rounds."""
        linear = replace(LINEAR, class_weight=self.class_weight) if classes else Ridge()
        depth, trees = max(SIZES, key=math.prod)
        boosted = replace(TREES, depth=depth, trees=trees * MAX_PASSES)
        suited = (linear, boosted) if len(shape) == 1 else (linear,)
        return tuple(each for each in suited if self.allowed is None or each.name in self.allowed)

    def among(self, names: Collection[str]) -> "Auto":
        narrowed = replace(self)
        allowed = frozenset(names)
        object.__setattr__(narrowed, "allowed", allowed & self.allowed if self.allowed else allowed)
        return narrowed

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        for family in self.families(shape, classes):
            family.check(shape, classes)

    def size(self, shape: tuple[int, ...], classes: int) -> int:
        """That of the largest model that it may choose."""
        tried = SIZES if self.bins and len(shape) == 1 else ()
        boosted = [replace(TREES, depth=depth, trees=trees) for depth, trees in tried]
        return max(each.size(shape, classes) for each in (LINEAR, *boosted))

    def expected_batch(self, schema: Schema) -> int | None:
        return TREES.expected_batch(schema) if self.bins else None

    def expected_rounds(self, sites: int, batches: int) -> int:
        """With trees of a middling size, and one more batch for trying them."""
        return LINEAR.expected_rounds(sites, 1) + (batches + 1) * (400 if self.bins else 100)

    def tasks(self, shape: tuple[int, ...], classes: int, players: int) -> dict[str, Task]:
        return {
            name: task
            for family in self.families(shape, classes)
            for name, task in family.tasks(shape, classes, players).items()
        }

    def site(self, data: Data, players: Tensor) -> Site:
        shape = data.shape
        sites: dict[str, Site] = {}
        for family in self.families(shape, data.classes):
            tasks = family.tasks(shape, data.classes, 1)
            sites |= dict.fromkeys(tasks, family.site(data, players))
        return SiteByTask(sites)

    def local_sites(self, players: int) -> Callable[[Data, Tensor], Site]:
        return partial(LocalSite, self.site)

    def chosen(self, cohort: Cohort, validation: Data) -> Model:
        candidates: list[Candidate] = []
        for family in self.families(validation.shape, validation.classes):
            if isinstance(family, Logistic | Ridge):
                candidates.append(tune_linear(family, cohort, validation))
            elif validation.features.numel() or not candidates:  # trees read no sparse features
                weighed = replace(TREES, class_weight=self.class_weight)
                sizes = [replace(weighed, depth=depth, trees=trees) for depth, trees in SIZES]
                to_beat = min((each.loss for each in candidates), default=math.inf)
                candidates += tune_trees(sizes, cohort, validation, to_beat)
        return cheapest_of_the_best(candidates, DOUBT).model

    def trainer(self, cohort: Cohort, validation: Data, seed: int) -> NoReturn:
        raise TrainingError("`auto` is trained as the model that it has `chosen`.")

    def predict(self, parameters: Parameters, features: Tensor) -> NoReturn:
        raise InputError("No trained model is `auto`. One names the model that was chosen.")


@dataclass(frozen=True)
class SiteByTask:
    sites: Mapping[str, Site]

    def answer(self, task: str, request: Arrays) -> Arrays:
        return self.sites[task].answer(task, request)
