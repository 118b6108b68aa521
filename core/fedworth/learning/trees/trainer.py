"""The coordinator's half of boosting."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from fedworth.errors import TrainingError
from fedworth.learning.devices import batch_bytes, chunks, working_bytes
from fedworth.learning.faults import Fault
from fedworth.learning.model import Parameters, Score
from fedworth.learning.sites import Cohort, Data
from fedworth.learning.trees.fixed_point import SCORE_BITS, hessian_unit
from fedworth.learning.trees.growth import Growth, RestartError, Setup
from fedworth.learning.trees.site import STATE_BYTES, TreeSite
from fedworth.learning.trees.splits import ASK, COLUMN, LEAVES, MASK, NEITHER, Bools, Splits
from fedworth.learning.trees.threads import side_by_side

if TYPE_CHECKING:
    from fedworth.learning.trees.model import Trees

MIN_HESSIAN, LEVEL_HESSIAN = 1.0, 3.0
"""The least in a leaf, and in a text level that counts by itself. A row has up to 1/4."""
ROWS_PER_HESSIAN = 4
"""With a numeric label a row has 1, so both are multiplied by this."""
MAX_RESTARTS = 10
REMOTE_BATCH_BYTES = 2**29
"""Between machines, a round costs more than a cache that is outgrown."""
_FORGETFUL = Fault("failed", f"It lost its place in one batch of trees {MAX_RESTARTS} times.")

Watch = Callable[[Growth, Bools], None]
"""Called when some coalitions have one more tree."""


class TreeTrainer:
    def __init__(self, model: "Trees", cohort: Cohort, validation: Data) -> None:
        weights = validation.class_weights()
        start = (validation.prior() * 2**SCORE_BITS).round().long()
        scored = TreeSite(validation, torch.zeros_like(validation.targets).long(), summed=False)
        self._setup = Setup(cohort, validation, scored, start, weights / weights.max())
        self._model, self._by_site = model, False
        self._unit = hessian_unit(validation.classes) / float(weights.max())
        self._whole: Parameters | None = None
        """The model of all players, kept since it is most often the one delivered."""
        self.batch_size = self._batch_size()

    def utilities(self, members: Tensor, score: Score) -> Tensor:
        """Where the cohort allows it, each thread grows a part of the batch by itself. One part's
        bookkeeping, which holds Python's lock, then overlaps another's kernels."""
        threads, given_up = min(self._setup.cohort.threads, len(members) // 2), threading.Event()
        if threads <= 1:
            return self._utilities(members, score, None)

        def watch(growth: Growth, finished: Bools) -> None:
            growth.trees *= not given_up.is_set()

        dealt = [torch.arange(first, len(members), threads) for first in range(threads)]
        try:
            parts = side_by_side(
                [partial(self._utilities, members[at], score, watch) for at in dealt]
            )
        finally:
            given_up.set()
        return torch.cat(parts)[torch.cat(dealt).argsort()]

    def _utilities(self, members: Tensor, score: Score, watch: Watch | None) -> Tensor:
        whole = members.all(1).nonzero()[:1, 0].tolist()
        growth, forests = self.grow(members, [self._model] * len(members), whole, watch)
        if whole:
            self._whole = forests[0]
        each = 8 * len(self._setup.start) * len(self._setup.validation.targets)
        parts = chunks(len(members), working_bytes(members.device) // each)
        return torch.cat([score(growth.outputs(part)) for part in parts])

    def parameters(self, members: Tensor) -> Parameters:
        if self._whole and members.all():
            return self._whole
        return self.grow(members[None], [self._model], [0])[1][0]

    def grow(
        self,
        members: Tensor,
        models: Sequence["Trees"],
        kept: Sequence[int] = (),
        watch: Watch | None = None,
    ) -> tuple[Growth, list[Parameters]]:
        """Train each coalition with its own of `models`. Also gives the trees of those `kept`."""
        trees, depths = np.array([(model.trees, model.depth) for model in models]).T
        settings, restarts = np.array([*map(self._settings, models)]), Counter[int]()
        while True:
            growth = Growth(self._setup, members, trees, depths, settings, by_site=self._by_site)
            levels: list[list[tuple[bool, Splits]]] = [[] for _ in kept]
            try:
                for level, splits, whole in growth:
                    for own, at in zip(levels, kept, strict=True):
                        held = splits[level.nodes[at] : level.nodes[at + 1]]
                        own.append((level.roots[at], held.copy()))
                    if watch and whole.any():
                        watch(growth, whole)
                return growth, [*map(self._forest, levels)]
            except RestartError as error:
                if not error.sites and self._by_site:
                    raise TrainingError("The histograms do not add up.") from None
                self._by_site |= not error.sites
                restarts.update(error.sites)
                if sites := [site for site in restarts if restarts[site] >= MAX_RESTARTS]:
                    raise self._setup.cohort.blame_sites(sites, _FORGETFUL) from None

    def _settings(self, model: "Trees") -> list[float]:
        """In the order of `split_kernels`."""
        unit = self._unit * (1 if self._setup.validation.classes else ROWS_PER_HESSIAN)
        limits = MIN_HESSIAN * unit, LEVEL_HESSIAN * unit
        return [model.learning_rate, model.l2 * self._unit, *limits, model.column_share]

    def _forest(self, levels: Sequence[tuple[bool, Splits]]) -> Parameters:
        """The arrays that `fedworth.forest` describes."""
        splits = np.concatenate([np.empty((0, MASK + 8), np.int32), *(held for _, held in levels)])
        is_root = np.repeat([root for root, _ in levels], [len(held) for _, held in levels]) > 0
        children = np.full(len(splits), -1, np.int32)
        children[splits[:, ASK] != NEITHER] = np.flatnonzero(~is_root)[::2]
        arrays = {
            "start": self._setup.start.cpu().numpy() / 2**SCORE_BITS,
            "roots": np.flatnonzero(is_root).astype(np.int32).reshape(-1, len(self._setup.start)),
            "columns": splits[:, COLUMN],
            "right": splits[:, MASK:].astype("<i4").view(np.uint8),
            "children": children,
            "leaves": splits[:, LEAVES : LEAVES + 2] / 2**SCORE_BITS * (children < 0)[:, None],
        }
        return {name: torch.from_numpy(np.ascontiguousarray(each)) for name, each in arrays.items()}

    def _batch_size(self) -> int:
        cohort, validation = self._setup.cohort, self._setup.validation
        assert validation.binning is not None
        rows = max(sum(holding.rows) for holding in cohort.holdings) + len(validation.targets)
        bins = sum(validation.binning.sizes)
        each = len(self._setup.start) * growing_bytes(self._model.depth, bins, rows)
        room = (
            REMOTE_BATCH_BYTES
            if cohort.remote
            else max(batch_bytes(cohort.device), 2**26 * cohort.threads)
        )
        return max(1, room // each, torch.get_num_threads())


def growing_bytes(depth: int, bins: int, rows: int) -> int:
    """What one tree takes while it grows, with so many bins in all columns together."""
    # The deeper a node, the fewer bins it uses.
    return STATE_BYTES * rows + 40 * int(bins * math.sqrt(2 ** (depth + 1)))
