"""Listing and drawing coalitions of one size, and sharing draws among sizes."""

from itertools import chain, combinations

import numpy as np

from fedworth.valuation.arrays import Bools, Floats, Ints
from fedworth.valuation.methods.weights import choose


def keys(coalitions: Bools) -> list[bytes]:
    packed = np.ascontiguousarray(np.packbits(coalitions, axis=1))
    return packed.view(f"V{packed.shape[1]}")[:, 0].tolist()  # type: ignore[no-any-return]


def all_of_size(n: int, size: int) -> Bools:
    if size > n / 2:
        return ~all_of_size(n, n - size)
    count = choose(n, size)
    members = np.fromiter(chain.from_iterable(combinations(range(n), size)), np.int64)
    coalitions = np.zeros((count, n), bool)
    np.put_along_axis(coalitions, members.reshape(count, size), True, axis=1)
    return coalitions


def of_sizes(rng: np.random.Generator, n: int, sizes: Ints) -> Bools:
    """A uniform coalition for each of `sizes`, independently."""
    return rng.permuted(np.arange(n) < sizes[:, None], axis=1)


class Urn:
    """The coalitions of one size, drawn without replacement.

    The sequence does not depend on how many are drawn at a time, so a longer run repeats a
    shorter one before it goes on.
    """

    def __init__(self, n: int, size: int, seed: int) -> None:
        self._n, self._size = n, size
        self._rng = np.random.default_rng([seed, size])
        self._seen: set[bytes] = set()
        self._rest: Bools | None = None

    def draw(self, count: int) -> Bools:
        # Redrawing repeats gets slow as an urn empties, so its last three quarters are listed.
        by_chance = min(count, choose(self._n, self._size) // 4 - len(self._seen))
        drawn = [np.zeros((0, self._n), bool)]
        goal = len(self._seen) + by_chance
        while len(self._seen) < goal:
            sizes = np.full(goal - len(self._seen), self._size)
            candidates = of_sizes(self._rng, self._n, sizes)
            new = {key: row for row, key in enumerate(keys(candidates)) if key not in self._seen}
            self._seen.update(new)
            drawn.append(candidates[list(new.values())])
        if count > by_chance:
            if self._rest is None:
                listed = all_of_size(self._n, self._size)
                unseen = listed[[key not in self._seen for key in keys(listed)]]
                self._rest = self._rng.permutation(unseen)
            head, self._rest = np.split(self._rest, [count - by_chance])
            drawn.append(head)
        return np.concatenate(drawn)


def allocate(total: int, shares: Floats, least: Ints, most: Ints) -> Ints:
    """Counts that sum to `total`, in proportion to `shares` within their bounds.

    This is a divisor method, so a larger total never takes a draw away from any stratum.
    """

    def counts(scale: float) -> Ints:
        return np.clip(np.floor(shares * scale), least, np.minimum(most, total)).astype(np.int64)

    low, high = -60.0, 120.0
    for _ in range(64):
        middle = (low + high) / 2
        low, high = (middle, high) if counts(2**middle).sum() <= total else (low, middle)
    result = counts(2**low)
    tied = np.flatnonzero(counts(2**high) > result)
    result[tied[: total - result.sum()]] += 1
    return result
