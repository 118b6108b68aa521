"""Groups of copies. Each is one player, at the place of its first member, who represents it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fedworth.valuation.arrays import Floats, Ints
from fedworth.valuation.estimators.moments import Errors
from fedworth.valuation.result import Estimate

Groups = Sequence[Sequence[str]]


def among(groups: Groups, members: Iterable[str]) -> list[list[str]]:
    """The groups as they stand when only `members` are left. One alone is no group."""
    left = set(members)
    rest = ([each for each in group if each in left] for group in groups)
    return [group for group in rest if len(group) > 1]


def representatives(members: Sequence[str], groups: Groups) -> list[str]:
    """Those whose rows are trained on, in the order of the game's players."""
    represented = {each for group in groups for each in group[1:]}
    return [each for each in members if each not in represented]


def player_numbers(members: Sequence[str], groups: Groups) -> Ints:
    numbers = {each: number for number, each in enumerate(representatives(members, groups))}
    numbers |= {each: numbers[group[0]] for group in groups for each in group}
    return np.array([numbers[each] for each in members], np.int64)


def shared(result: Estimate, players: Ints) -> Estimate:
    """A value for each member: an equal part of that of its player in `players`."""
    sizes, errors = np.bincount(players)[players], result._errors
    stderr, share_stderr = errors.stderr[players] / sizes, errors.share_stderr[players] / sizes
    parts = Errors(stderr, share_stderr, errors.freedom[players])
    return replace(
        result,
        values=result.values[players] / sizes,
        _errors=parts,
        by_loss=result.by_loss and shared(result.by_loss, players),
        _resampled=partial(_shared_resamples, result, players),
    )


def _shared_resamples(result: Estimate, players: Ints) -> Floats:
    return result.resampled[:, players] / np.bincount(players)[players]
