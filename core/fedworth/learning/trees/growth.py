"""One batch of coalitions' trees, grown a level a round."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedworth.learning.faults import UNLIKE_ITS_COUNT, Fault
from fedworth.learning.sites import Arrays, Cohort, Data
from fedworth.learning.trees.counting import fits_rows
from fedworth.learning.trees.fixed_point import SCORE_BITS, UNIT, hessian_unit
from fedworth.learning.trees.frontier import Floats, Frontier, Replies, is_well_formed
from fedworth.learning.trees.site import TreeSite, shards_of
from fedworth.learning.trees.splits import WIDTH, Bools, Ints, Level, Splits

_MISSHAPEN = Fault("bad-reply", "It answered with histograms of the wrong shape or type.")
_FALSE = Fault("false-gradients", "Its histograms contradict each other, or its count of rows.")


class RestartError(Exception):
    """The batch must begin again: `sites` lost their place in it, or else replies are unsound."""

    def __init__(self, sites: Sequence[int] = ()) -> None:
        self.sites = sites


@dataclass(frozen=True)
class Setup:
    """What all of a valuation's batches share."""

    cohort: Cohort
    validation: Data
    scored: TreeSite
    """The validation rows, which follow every split."""
    start: Tensor
    """`[outputs]`: the first scores."""
    class_weights: Tensor
    """`[classes]`, the largest being 1."""


class Growth:
    def __init__(
        self,
        setup: Setup,
        members: Tensor,
        trees: Ints,
        depths: Ints,
        settings: Floats,
        *,
        by_site: bool,
    ) -> None:
        """`by_site` also holds each site's replies against its own, to tell whose are false."""
        self._setup, self._depths, self._settings = setup, depths, settings
        self._cohort = cohort = setup.cohort
        self._scored = setup.scored.twin()
        self._members = {
            site: (np.array(present.any(1).tolist()), present[present.any(1)])
            for site, players in enumerate(cohort.players)
            if (present := members[:, players]).any()
        }
        self.trees = trees * np.array(members.any(1).tolist())
        """How many each coalition is to grow. It may be lowered meanwhile."""
        self.grown = np.zeros_like(trees)
        binning = setup.validation.binning
        assert binning is not None
        self._bins, self._columns = sum(binning.sizes), len(binning.sizes)
        bounds = {site: self._bounds(site) for site in self._members}
        checked = sum(bounds.values()) if cohort.remote and bounds else np.empty((len(trees), 0))
        self._frontier = Frontier(binning, np.asarray(checked))
        self._own = {site: Frontier(binning, bounds[site]) for site in bounds if by_site}

    def __iter__(self) -> Iterator[tuple[Level, Splits, Bools]]:
        """Each level with its splits, and the coalitions whose trees those complete.

        Raises:
            SiteError: Certain sites' replies are false.
            RestartError: Begin again, and `by_site` if no site is named.
        """
        setup, count = self._setup, len(self.trees)
        before, splits = Level.empty(count), np.empty((0, WIDTH), np.int32)
        going_on, levels = self.trees > 0, np.zeros(count, np.int64)
        everyone = torch.ones(count, 1, dtype=torch.bool, device=setup.start.device)
        self._scored.begin(everyone, self._weights(1, 1), setup.start, going_on)
        step = torch.tensor([self._cohort.batch_number(), 0])
        while (level := before.after(splits, going_on, len(setup.start))).nodes[-1]:
            replies = self._ask(step, before, splits, going_on, level)
            for site in self._own.keys() & replies.keys():
                alone = Replies.of([replies[site]], level.asked[-1])
                if self._own[site].descend(before, splits, level, alone) is None:
                    raise self._cohort.blame_sites([site], _FALSE)
            levels = np.where(level.roots, 1, levels + 1)
            together = Replies.of(list(replies.values()), level.asked[-1])
            growing = self._settings, levels >= self._depths, self.grown * 16 + levels
            chosen = self._frontier.descend(before, splits, level, together, growing)
            if chosen is None:
                raise RestartError
            whole = (np.diff(level.nodes) > 0) & (level.pairs(chosen) == 0)
            self.grown += whole
            before, splits, step = level, chosen, step + torch.tensor([0, 1])
            going_on = self.grown < self.trees
            self._scored.grow(splits, going_on)
            yield level, splits, whole

    def _ask(
        self, step: Tensor, before: Level, splits: Splits, going_on: Bools, level: Level
    ) -> dict[int, tuple[Arrays, Bools]]:
        """Each site's reply, with which of the level's histograms it is of."""
        cohort, requests, asked = self._cohort, {}, {}
        nodes, histograms = np.diff(before.nodes), np.diff(level.asked)
        for site, (inside, members) in self._members.items():
            if not (own := np.repeat(inside, histograms)).any():
                continue
            asked[site] = own
            if step[1] == 0:
                weights = self._weights(members.shape[1], cohort.holdings[site].weight)
                requests[site] = {
                    "members": members,
                    "weights": weights,
                    "start": self._setup.start,
                }
            else:
                requests[site] = {
                    "splits": torch.from_numpy(splits[np.repeat(inside, nodes)]),
                    "going_on": torch.from_numpy(going_on[inside]),
                }
            requests[site]["step"] = step
        replies = cohort.exchange("grow" if step[1] else "begin", requests)
        if lost := [site for site, reply in replies.items() if not reply]:
            raise RestartError(lost)
        if misshapen := [
            site
            for site, reply in replies.items()
            if cohort.remote
            for shards in [len(shards_of(sum(cohort.holdings[site].rows)))]
            if not is_well_formed(reply, shards, asked[site].sum(), self._bins)
        ]:
            raise cohort.blame_sites(misshapen, _MISSHAPEN)
        if miscounted := [
            site
            for site, reply in replies.items()
            if cohort.remote and step[1] == 0
            if not fits_rows(requests[site], reply, cohort.holdings[site].rows, self._columns)
        ]:
            raise cohort.blame_sites(miscounted, UNLIKE_ITS_COUNT)
        return {site: (reply, asked[site]) for site, reply in replies.items()}

    def _weights(self, players: int, weight: float) -> Tensor:
        by_class = (self._setup.class_weights * weight * UNIT).round().long().clamp(min=1)
        return by_class.repeat(players, 1)

    def _bounds(self, site: int) -> Floats:
        """`[coalitions, 2]`: the most that the site's rows give, with 1 each for rounding."""
        (inside, members), holding = self._members[site], self._cohort.holdings[site]
        rows = np.zeros(len(inside))
        rows[inside] = members.cpu().numpy() @ holding.rows
        classes = self._setup.validation.classes
        hessian = hessian_unit(classes) / (4 if classes else 1)
        return np.outer(rows, np.array([UNIT, hessian]) * holding.weight + 2)

    def outputs(self, coalitions: slice) -> Tensor:
        """On the validation set, from the trees so far: `[coalitions, outputs, rows]`."""
        return self._scored.scores(coalitions).double() / (1 << SCORE_BITS)
