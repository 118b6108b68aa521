"""A few sums over a contributor's rows, by which copies are told from other data."""

import numpy as np
import torch
from numpy.typing import NDArray

from fedworth.learning.devices import chunks
from fedworth.learning.sites import Data
from fedworth.tables.sparse import from_parts

PROBES = 16
_NUMBERS_AT_ONCE = 2**22
_FOLDED = 1024
"""Sparse features that lie so far apart have the same weights in the probes."""

Sketch = NDArray[np.float64]
"""`[probes + 2, probes + 2]`: the sums of products of the probes' outputs, the label and 1."""


def sketch_side(width: int) -> int:
    return min(width, PROBES) + 2


def probes(width: int) -> NDArray[np.float64]:
    """`[width, probes]`: linear models at right angles. They are fixed, so nobody can aim them."""
    # Unlike NumPy's newer generators, this one gives the same numbers in every version.
    axes, lengths = np.linalg.qr(np.random.RandomState(0).normal(size=(width, min(width, PROBES))))
    return np.asarray(axes * np.sign(lengths.diagonal()))


def probe(data: Data) -> NDArray[np.float64]:
    """`[rows, probes + 2]`: each row's outputs, its class's number or its label, and 1."""
    features = data.features.flatten(1)
    width, more = features.shape[1], 0 if data.sparse is None else data.sparse.shape[1]
    every = probes(width + min(more, _FOLDED))
    weights = torch.from_numpy(every[:width]).to(features.device)
    parts = chunks(len(features), max(1, _NUMBERS_AT_ONCE // max(width, 1)))
    outputs = torch.cat([features[part].double() @ weights for part in parts]).cpu().numpy()
    if (sparse := data.sparse) is not None:
        folded = (sparse.data, sparse.indices % _FOLDED, sparse.indptr)
        outputs += from_parts(folded, (len(outputs), len(every) - width)) @ every[width:]
    return np.column_stack([outputs, data.targets.cpu().numpy(), np.ones(len(outputs))])


def sketch(probed: NDArray[np.float64]) -> Sketch:
    """The sketches of a contributor's nodes add up to its own."""
    return probed.T @ probed


def sketches_of(probed: NDArray[np.float64], owners: NDArray[np.int64]) -> list[Sketch]:
    """One for each owner. `owners` numbers each row's from 0."""
    ends = np.bincount(owners).cumsum()[:-1]
    return [*map(sketch, np.split(probed[owners.argsort(kind="stable")], ends))]
