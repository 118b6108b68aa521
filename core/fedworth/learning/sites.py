"""The two ends of federated training: a site that holds rows, and the cohort of all sites.

A site is a node's data in a marketplace, or a share of the local rows. Either way the
coordinator learns about rows only through `Site.answer`.
"""

import secrets
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from fedworth.learning.faults import UNLIKE_ITS_COUNT, Fault, NotFiniteError, SiteError
from fedworth.learning.own.originals import Originals
from fedworth.tables.binning import Binning
from fedworth.tables.schema import SparseShape
from fedworth.tables.sparse import stacked

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Arrays = dict[str, Tensor]
Shapes = Mapping[str, tuple[int, ...]]
Exchange = Callable[[str, Mapping[int, Arrays]], Mapping[int, Arrays]]
"""Carries one round: a task and a request per site number go out, a reply per site comes back."""
Fits = Callable[[int, Tensor, Arrays], bool]
"""Whether a site's rows can give a reply: from its number, the members it was sent, and that."""

_MISSHAPEN = Fault("bad-reply", "It answered with arrays of the wrong shape or type.")
_NOT_FINITE = Fault("bad-reply", "It answered with numbers that are not finite.")


@dataclass(frozen=True)
class Data:
    """Encoded rows on a device."""

    features: Tensor
    """`[rows, ...]`"""
    targets: Tensor
    """`[rows]`: class indices, or standardised numbers."""
    classes: int
    """0 for regression."""
    codes: Tensor | None = None
    """`[rows, columns]`: each cell's bin, where the encoding has a `binning`."""
    binning: Binning | None = None
    positive: int | None = None
    """The class that metrics such as F1 score, if the buyer named one."""
    resamples: Tensor | None = None
    """`[resamples, rows]`: weights with a mean of 1, under each of which a metric is worked out."""
    balanced: bool = False
    """Whether every class counts for the same in a loss, however few its rows."""
    known: "Data | None" = None
    """For test rows, of which no model may know anything: the rows that give shares and prior."""
    originals: Originals | None = None
    """The rows as they were given, where an estimator or a scorer of the user's own needs them."""
    by_choice: bool = False
    """Whether the metric reads only which class a model chooses."""
    sparse: "csr_array | None" = None
    """`[rows, more]`, on the CPU: the features that follow `features`, where there are such."""
    words: int = 0
    """How many of those, from the first, are of free text."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row, as its schema has it."""
        if self.sparse is None:
            return tuple(self.features.shape[1:])
        return SparseShape([self.features.shape[1] + self.sparse.shape[1]])

    @classmethod
    def joined(cls, parts: Sequence["Data"]) -> "Data":
        if len(parts) == 1:
            return parts[0]
        codes = [part.codes for part in parts if part.codes is not None]
        own = [part.originals for part in parts if part.originals]
        return replace(
            parts[0],
            originals=Originals.joined(own) if own else None,
            features=torch.cat([part.features for part in parts]),
            targets=torch.cat([part.targets for part in parts]),
            codes=torch.cat(codes) if codes else None,
            sparse=stacked([part.sparse for part in parts]),
        )

    def take(self, rows: Tensor | slice) -> "Data":
        codes = None if self.codes is None else self.codes[rows]
        taken = replace(self, features=self.features[rows], targets=self.targets[rows], codes=codes)
        if self.sparse is None and not self.originals:
            return taken
        on_cpu = rows if isinstance(rows, slice) else rows.cpu().numpy()
        sparse = None if self.sparse is None else self.sparse[on_cpu]
        return replace(
            taken, sparse=sparse, originals=self.originals and self.originals.take(on_cpu)
        )

    def weights(self) -> Tensor | None:
        """`[rows]`: the user's sample weights, scaled to a mean of 1."""
        own = self.originals.row_weights() if self.originals else None
        return None if own is None else torch.from_numpy(own / own.mean()).to(self.targets.device)

    def shares(self) -> Tensor:
        """`[classes]`, with half a row added to each, so that no class is ruled out."""
        counts = self._counts() + 0.5
        return counts / counts.sum()

    def class_weights(self) -> Tensor:
        """`[classes]`, or `[1]` in regression: what a row of each counts for."""
        if not self.balanced:
            return torch.ones(max(self.classes, 1), dtype=torch.float64, device=self.targets.device)
        held = self._counts() > 0
        weights = held / (held.sum() * self.shares())
        # A class that these rows lack counts as their rarest. By its share of half a row, a few
        # training rows of it would outweigh all the others.
        return weights.where(held, weights.max())

    def prior(self) -> Tensor:
        """`[outputs]` of the model that knows only the weighed class shares, or the mean label."""
        if not self.classes:
            return (self.known or self).targets.mean()[None]
        logits = (self.shares() * self.class_weights()).log()
        return logits.diff() if self.classes == 2 else logits - logits.mean()

    def truth(self, dtype: torch.dtype) -> Tensor:
        """`[rows, outputs]`: one-hot classes, or the number."""
        targets = one_hot(self.targets, self.classes) if self.classes else self.targets[:, None]
        return targets.to(dtype)

    def _counts(self) -> Tensor:
        return (self.known or self).truth(torch.float64).sum(0)


class Site(Protocol):
    def answer(self, task: str, request: Arrays) -> Arrays:
        """Do one round's work, for all the coalitions in the request at once."""


@dataclass(frozen=True)
class LocalSite:
    """A site in this process, whose rows a trainer may also read: see `Cohort.pooled`."""

    make: Callable[[Data, Tensor], Site]
    data: Data
    players: Tensor

    def answer(self, task: str, request: Arrays) -> Arrays:
        return self._site.answer(task, request)

    @cached_property
    def _site(self) -> Site:
        return self.make(self.data, self.players)


@dataclass(frozen=True)
class Holding:
    """What the coordinator knows of a site."""

    name: str
    players: tuple[int, ...]
    """The game's number for each of the site's players. Several sites may share a player."""
    rows: tuple[int, ...]
    """Of each of the site's players."""
    weight: float = 1.0
    """What each of its rows counts for: under 1 where a cap holds its owner back."""


def weight_under(cap: int | None, rows: int) -> float:
    """What each of an owner's `rows` counts for, if all together may count for `cap`."""
    return 1.0 if cap is None else min(1.0, cap / rows)


class Cohort:
    """The sites of one valuation."""

    def __init__(
        self,
        holdings: Sequence[Holding],
        exchange: Exchange,
        device: torch.device,
        message_bytes: int | None = None,
        total_rows: int | None = None,
        base: tuple[Site, int] | None = None,
    ) -> None:
        """`message_bytes` is the size to aim for in a request; None where sites are in-process.

        `total_rows` is N, by which losses are divided, where it still counts sites that are gone.

        `base` is a site in this process with the buyer's own rows, and their count. They are one
        more player, the last, which `with_base` puts into every coalition.
        """
        self.game_players = 1 + max(max(holding.players) for holding in holdings)
        self.total_rows = total_rows or round(sum(h.weight * sum(h.rows) for h in holdings))
        self.nodes = len(holdings)
        """How many sites come before the base."""
        self.warnings: set[str] = set()
        """What trainers have learnt from the replies, and the result should say."""
        self._base = {len(holdings): base[0]} if base else {}
        if base:
            holdings = [*holdings, Holding("The base", (self.game_players,), (base[1],))]
            self.total_rows += base[1]
        self.holdings = tuple(holdings)
        self.device = device
        self.message_bytes = message_bytes
        self.remote = message_bytes is not None
        self.rounds = 0
        self.threads = 1
        """How many may ask at once. More than one needs the sites of `Model.local_sites`."""
        self.local: tuple[Data, Tensor] | None = None
        """All owners' rows, and the owner of each, where they are in this process."""
        self.batch_number: Callable[[], int] = lambda: secrets.randbits(62)
        """Tells a batch from those before it, for sites that keep state between rounds."""
        self.n_players = self.game_players + len(self._base)
        self.players = [_integers(holding.players, device) for holding in holdings]
        self.rows = self.by_player([_integers(holding.rows, device) for holding in holdings])
        self.weights = torch.ones(self.n_players, dtype=torch.float64, device=device)
        for holding, players in zip(holdings, self.players, strict=True):
            self.weights[players] = holding.weight
        everyone = tuple(range(self.n_players))
        self._one_site = [(h.players, h.weight) for h in holdings] == [(everyone, 1)]
        self._exchange = exchange
        here = [*exchange.sites, *self._base.values()] if isinstance(exchange, InProcess) else []
        self._local_sites = [site for site in here if isinstance(site, LocalSite)]
        self.poolable = len(self._local_sites) == len(holdings) and not self.remote

    def pooled(self) -> tuple[Data, Tensor]:
        """Where the sites are `poolable`: all their rows, the base's too, and each row's player.

        A trainer that reads them needs no call for each site. It adds to `rounds` itself.
        """
        sites = zip(self._local_sites, self.players, strict=True)
        players = torch.cat([numbers[site.players] for site, numbers in sites])
        return Data.joined([site.data for site in self._local_sites]), players

    def ask(
        self, task: str, requests: Mapping[int, Arrays], shapes: Mapping[int, Shapes]
    ) -> dict[int, Arrays]:
        """One round, whose replies are finite numbers of these shapes."""
        if self.remote and not all(map(_finite, requests.values())):
            # Nodes would refuse it, and be dropped for that.
            raise NotFiniteError({}, self._names())
        return self.checked(self.exchange(task, requests), shapes)

    def checked(
        self, replies: Mapping[int, Arrays], shapes: Mapping[int, Shapes]
    ) -> dict[int, Arrays]:
        """The replies on this device, if they are finite numbers of these shapes."""
        self._check(replies, shapes)
        return {
            site: {name: array.to(self.device) for name, array in reply.items()}
            for site, reply in replies.items()
        }

    def exchange(self, task: str, requests: Mapping[int, Arrays]) -> dict[int, Arrays]:
        """One round, whose replies the caller must check. They come in the order of the sites, so
        that sums never depend on timing."""
        replies = {
            s: own.answer(task, requests[s]) for s, own in self._base.items() if s in requests
        }
        if others := {site: requests[site] for site in requests if site not in replies}:
            self.rounds += 1
            replies |= self._exchange(task, others)
        return {site: replies[site] for site in sorted(requests)}

    def through(self, wrapper: Callable[[Exchange], Exchange]) -> "Cohort":
        """The same sites, with every round passing through what `wrapper` makes."""
        wrapped = copy(self)
        wrapped._exchange = wrapper(self._exchange)
        return wrapped

    def with_base(self, coalitions: Tensor) -> Tensor:
        """From `[..., game_players]` booleans to `[..., n_players]`."""
        return pad(coalitions, (0, len(self._base)), value=True)

    def per_site(self, task: str, shapes: Shapes, **request: Tensor) -> list[Arrays]:
        """Ask once about every player. Each answer is `[the site's players, *shape]`."""
        expected = {
            site: {name: (len(holding.rows), *shape) for name, shape in shapes.items()}
            for site, holding in enumerate(self.holdings)
        }
        return list(self.ask(task, dict.fromkeys(expected, request), expected).values())

    def per_player(self, task: str, shapes: Shapes, **request: Tensor) -> Arrays:
        """The same, added up. Each answer is `[players, *shape]`, not yet weighed."""
        replies = self.per_site(task, shapes, **request)
        return {name: self.by_player([reply[name] for reply in replies]) for name in shapes}

    def total(
        self,
        task: str,
        members: Tensor,
        models: Tensor,
        shapes: Shapes,
        fits: Fits | None = None,
        columns: Sequence[Tensor] | None = None,
        /,
        **common: Tensor,
    ) -> Arrays:
        """Send each site the models of the coalitions that it belongs to, and add the answers.

        `members` is `[coalitions, players]`, `models` is `[coalitions, ...]`, and each sum is
        `[coalitions, *shape]`, with every site's answer times its weight. Sites whose answers
        fail `fits` are blamed. With `columns`, a site is sent only its own of the models' last
        axis, and answers for those.
        """
        if self._one_site and not self.remote:
            whole = {name: (len(models), *shape) for name, shape in shapes.items()}
            request = {"members": members, "models": models} | common
            return self.ask(task, {0: request}, {0: whole})[0]

        chosen, requests, expected = {}, {}, {}
        for site, players in enumerate(self.players):
            present = members[:, players]
            index = present.any(1).nonzero()[:, 0]
            if len(index):
                chosen[site] = index
                own = {"members": present[index], "models": models.index_select(0, index)}
                requests[site] = own | common
                expected[site] = {name: (len(index), *shape) for name, shape in shapes.items()}
                if columns:
                    narrow = requests[site]["models"] = own["models"][..., columns[site]]
                    expected[site] |= {name: narrow.shape for name in shapes if shapes[name]}
        sums = {name: models.new_zeros(len(models), *shape) for name, shape in shapes.items()}
        replies = self.ask(task, requests, expected)
        if false := [
            s for s in replies if fits and not fits(s, requests[s]["members"], replies[s])
        ]:
            raise self.blame_sites(false, UNLIKE_ITS_COUNT)
        for site, reply in replies.items():
            weight = self.holdings[site].weight
            for name, total in sums.items():
                part = reply[name].to(total.dtype)
                if columns and shapes[name]:
                    wide = total.new_zeros(len(part), *shapes[name])
                    part = wide.index_copy_(-1, columns[site], part)
                total.index_add_(0, chosen[site], part, alpha=weight)
        return sums

    def blame(self, players: Tensor, fault: Fault) -> SiteError:
        """An error that names every site with rows of these players, given by their numbers."""
        sites = [site for site, own in enumerate(self.players) if torch.isin(own, players).any()]
        return self.blame_sites(sites, fault)

    def blame_sites(self, sites: Sequence[int], fault: Fault) -> SiteError:
        return SiteError(self._faults(sites, fault), self._names())

    def _faults(self, sites: Sequence[int], fault: Fault) -> dict[int, Fault]:
        """The base is no node, and cannot be dropped."""
        return {site: fault for site in sites if site not in self._base}

    def _names(self) -> list[str]:
        return [holding.name for holding in self.holdings]

    def by_player(self, parts: Sequence[Tensor]) -> Tensor:
        """Add up each site's `[its players, ...]` into `[players, ...]`."""
        # No site's choice of precision may round the others' numbers.
        dtype = reduce(torch.promote_types, (part.dtype for part in parts))
        total = parts[0].new_zeros(self.n_players, *parts[0].shape[1:], dtype=dtype)
        for players, part in zip(self.players, parts, strict=True):
            total.index_add_(0, players, part.to(total.dtype))
        return total

    def _check(self, replies: Mapping[int, Arrays], shapes: Mapping[int, Shapes]) -> None:
        def fits(reply: Arrays, expected: Shapes) -> bool:
            floats = all(array.dtype in (torch.float32, torch.float64) for array in reply.values())
            found = {key: tuple(array.shape) for key, array in reply.items()}
            return found == expected and (floats or not self.remote)

        if sites := [site for site, reply in replies.items() if not fits(reply, shapes[site])]:
            raise self.blame_sites(sites, _MISSHAPEN)
        # In-process, a number that is not finite is the model's fault and is caught when scoring.
        if self.remote and (sites := [site for site in replies if not _finite(replies[site])]):
            raise NotFiniteError(self._faults(sites, _NOT_FINITE), self._names())


def _finite(arrays: Arrays) -> bool:
    return all(array.isfinite().all() for array in arrays.values() if array.is_floating_point())


def _integers(numbers: Sequence[int], device: torch.device) -> Tensor:
    # NumPy reads a long tuple several times as fast as PyTorch does.
    return torch.from_numpy(np.array(numbers, np.int64)).to(device)


@dataclass(frozen=True)
class InProcess:
    sites: Sequence[Site]

    def __call__(self, task: str, requests: Mapping[int, Arrays]) -> dict[int, Arrays]:
        return {site: self.sites[site].answer(task, request) for site, request in requests.items()}


def in_process(sites: Sequence[Site]) -> Exchange:
    return InProcess(sites)
