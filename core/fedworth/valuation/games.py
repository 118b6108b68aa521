"""Wrappers around the caller's game: one checks its answers, one saves them as they come."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from fedworth.errors import InputError, TrainingError
from fedworth.valuation.arrays import Bools, Floats, Game
from fedworth.valuation.evidence import MAX_UTILITY, Evidence, are_shares
from fedworth.valuation.players import Players

CheckedGame: TypeAlias = Callable[[Bools], Floats]

MIN_BETWEEN_SAVES = 256


def checked(game: Game, players: Players, earlier: Evidence | None) -> CheckedGame:
    """`game`, raising unless it gives usable utilities, of one shape with all before them."""
    if not callable(game):
        raise InputError(f"A game is a function from coalitions to utilities, not {game!r}.")
    of_one = earlier.utilities.shape[1:] if earlier else None

    def play(coalitions: Bools) -> Floats:
        nonlocal of_one
        utilities = _as_floats(game(coalitions.copy()))
        _check_shape(utilities, len(coalitions), players)
        if of_one not in (None, utilities.shape[1:]):
            raise InputError("A class-wise game must score the same classes in every batch.")
        of_one = utilities.shape[1:]
        _check_trained(coalitions, utilities)
        if players.classes is not None and not are_shares(utilities):
            raise InputError(
                "A class-wise game gives each class's part of a score from 0 to 1: none is "
                "negative, and they sum to 1 or less. Divide counts by the whole validation set."
            )
        return utilities

    return play


def saving(
    game: CheckedGame, known: Evidence, save: Callable[[Evidence], object], at_once: int = 1
) -> CheckedGame:
    """`game`, played in parts. `save` gets `known` with everything that was played since.

    The gap between saves grows with the evidence, so that all of them together take linear time.
    """
    parts = [(known.coalitions, known.utilities)] if len(known.coalitions) else []
    least = max(MIN_BETWEEN_SAVES, at_once)
    due = max(least, len(known.coalitions) // 4)

    def play(coalitions: Bools) -> Floats:
        nonlocal parts, due
        answers = []
        while len(coalitions):
            part, coalitions = coalitions[:due], coalitions[due:]
            answers.append(game(part))
            parts.append((part, answers[-1]))
            due -= len(part)
            if not due:
                played, utilities = map(np.concatenate, zip(*parts, strict=True))
                parts, due = [(played, utilities)], max(least, len(played) // 4)
                save(replace(known, coalitions=played, utilities=utilities))
        return np.concatenate(answers)

    return play


def _as_floats(answer: object) -> Floats:
    """A copy in float64. None and masked entries become NaN, which marks a failed training."""
    try:
        numbers = np.asanyarray(answer)
        if numbers.dtype.kind not in "biufO":
            raise TypeError(f"it gave {numbers.dtype}")
        return np.asarray(np.ma.filled(numbers.astype(np.float64), np.nan))
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"The game must give an array of real numbers: {error}") from error


def _check_shape(utilities: Floats, count: int, players: Players) -> None:
    if players.classes is None:
        wanted, fits = f"({count},)", utilities.shape == (count,)
    else:
        least = players.classes.max() + 1
        wanted = f"({count}, classes), with at least {least} classes"
        fits = utilities.ndim == 2 and len(utilities) == count and utilities.shape[1] >= least
    if not fits:
        raise InputError(f"The game must give the shape {wanted}, not {utilities.shape}.")


def _check_trained(coalitions: Bools, utilities: Floats) -> None:
    usable = np.abs(utilities.reshape(len(coalitions), -1)) < MAX_UTILITY
    if len(failed := np.flatnonzero(~usable.all(1))):
        members = np.flatnonzero(coalitions[failed[0]]).tolist()
        shown = str(members) if len(members) <= 12 else f"{str(members[:12])[:-1]}, …]"
        raise TrainingError(
            f"The coalition of players {shown} scored {utilities[failed[0]]}, which is not a "
            f"number within ±{MAX_UTILITY:g}. A failed training has no utility, so nothing "
            "was valued."
        )
