"""Exact Shapley values of rows for a nearest-neighbour model (Jia et al., 2019, Theorems 1 and 6).

For one validation row, a coalition's utility comes from its k nearest rows, or all if it has fewer.
With classes it is the number of those with the right label, over k. With a number it is minus the
squared error of their labels' sum over k. The paper's recursions are written as running sums.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from fedworth.learning.devices import chunks, working_bytes
from fedworth.learning.sites import Data

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SHARED_PASS = 32
"""Validation rows that should share one pass over the features, even if that outgrows a cache."""
_MOST_PAIRS = 2**23


class Neighbours:
    def __init__(self, data: Data, k: int) -> None:
        """Of rows at the same distance, the earlier counts as nearer."""
        self._features, self._targets, self._k = data.features.flatten(1).double(), data.targets, k
        self._lengths = torch.einsum("rf,rf->r", self._features, self._features)
        self._sparse = None if data.sparse is None else data.sparse.T.tocsr()
        if data.sparse is not None:
            self._lengths += _squared_lengths(data.sparse).to(self._lengths)
        self._places = torch.arange(len(data.targets), device=data.targets.device)
        self._place_bits = (1 << len(data.targets).bit_length()) - 1

        # A term of the utility counts while its row is among the k nearest. At each rank, that
        # earns the row `own`, and costs every nearer row `pushed`, for it may push the row out.
        ranks = self._places.double() + 1
        self._own = 1 / ranks.clamp(min=k)
        self._pushed = 1 / (ranks - 1).clamp(min=k) - self._own
        # The same for a term of two rows, by the rank of the farther.
        inside = ranks.clamp(max=k)
        self._pair_own = inside * (inside - 1) / (2 * ranks * (ranks - 1).clamp(min=1))
        self._pair_pushed = 2 * self._pair_own / (ranks - 2).clamp(min=1) * (ranks > k)

    def summed(self, validation: Data, weights: Tensor) -> Tensor:
        """`[rows]`: the values for each validation row, added up with its entry of `weights`."""
        rows, total = len(self._places), torch.zeros_like(self._own)
        cached = working_bytes(total.device) // (8 * rows)
        for part in chunks(len(weights), max(cached, min(_SHARED_PASS, _MOST_PAIRS // rows))):
            order = self._nearest_first(validation.take(part))
            labels, truth = self._targets.take(order), validation.targets[part, None]
            if validation.classes:
                ranked = self._of_single_terms((labels == truth).double())
            else:
                ranked = self._of_squared_error(labels.double(), truth)
            total.addmv_(torch.empty_like(ranked).scatter_(1, order, ranked).T, weights[part])
        return total

    def _nearest_first(self, asked: Data) -> Tensor:
        """`[queries, rows]`. A distance's last bits give way to its row's place, since sorting
        numbers is several times as fast as finding their order, and settles every tie."""
        queries = asked.features.flatten(1).double()
        distances = torch.addmm(self._lengths, queries, self._features.T, alpha=-2)
        distances += queries.square().sum(1, keepdim=True)
        if asked.sparse is not None and self._sparse is not None:
            products = torch.from_numpy((asked.sparse @ self._sparse).toarray())
            distances += (_squared_lengths(asked.sparse)[:, None] - 2 * products).to(distances)
        # To the nearest, so that a rounding error on either side of a whole number is a tie.
        keys = distances.abs_().view(torch.int64).add_(self._place_bits // 2)
        keys.bitwise_and_(~self._place_bits).bitwise_or_(self._places)
        if keys.device.type == "cpu":
            keys.numpy().sort()  # with vector instructions, which PyTorch's lacks
        else:
            keys = keys.sort().values
        return keys.bitwise_and_(self._place_bits)

    def _of_single_terms(self, terms: Tensor) -> Tensor:
        """Where the utility is the sum of the k nearest rows' `terms`, over k."""
        return _farther(terms * self._pushed).neg_().addcmul_(terms, self._own)

    def _of_squared_error(self, labels: Tensor, truth: Tensor) -> Tensor:
        """Multiplied out, the square has a term for each row and one for each two."""
        nearer = labels.cumsum(1) - labels
        pairs = (
            labels * (self._pair_own * nearer)
            + labels * _farther(labels * (self._pair_own + self._pair_pushed))
            - _farther(labels * nearer * self._pair_pushed)
        )
        singles = self._of_single_terms(labels * (2 * truth - labels / self._k))
        return singles.sub_(pairs, alpha=2 / self._k**2)


def _squared_lengths(rows: "csr_array") -> Tensor:
    return torch.as_tensor(rows.power(2).sum(axis=1))


def _farther(terms: Tensor) -> Tensor:
    """At each rank, the sum of those after it. `terms` is used up."""
    so_far = terms.cumsum_(1)
    return so_far[:, -1:] - so_far
