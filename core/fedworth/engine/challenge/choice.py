"""Which of the evidence's coalitions are challenged. An auditor arrives at the same ones."""

import hashlib

import numpy as np

from fedworth.engine.scoring.scores import Scores
from fedworth.valuation import Evidence
from fedworth.valuation.arrays import Bools, Floats
from fedworth.valuation.methods.weights import Semivalue

MAX_FITTED_PLAYERS = 256
"""With more, a coalition's neighbours are just those of its size."""


def recorded(evidence: Evidence) -> Scores:
    """Every number that pay follows from, by coalition."""
    scores, by_loss = Scores.in_evidence(evidence), evidence.by_loss
    if not (by_loss and evidence.method.by_class):
        return scores
    unknown = np.full((len(by_loss.coalitions), *evidence.utilities.shape[1:]), np.nan)
    losses = {"losses": by_loss.utilities, "resampled_losses": by_loss.resampled}
    whole_owners = by_loss.coalitions[:, evidence.players.owners]
    return Scores.joined([scores, Scores.of(whole_owners, unknown, **losses)])


def challenged(evidence: Evidence, seed: bytes, count: int) -> Scores:
    """Of every four, one departs most from its neighbours, one is drawn by how far it departs, and
    two by how much they sway the values. So a few large lies stand out, and many small ones are
    likely to be drawn. A smaller `count` gives the first of the same."""
    scores = recorded(evidence)
    sway = _sway(evidence, scores.coalitions.sum(1))
    departure = np.max([_departure(scores.coalitions, each, sway) for each in scores.numbers], 0)
    # Whole numbers, so that no machine's rounding changes the choice.
    by_sway, by_departure = (
        np.round(1000 * each / (each.max() or 1)).astype(np.int64) + 1
        for each in (sway, departure**2)
    )
    chosen: list[int] = []
    for turn in range(min(count, len(sway))):
        weights = by_departure if turn % 4 in (0, 2) else by_sway
        draw = int.from_bytes(hashlib.sha256(seed + turn.to_bytes(4)).digest()) % int(weights.sum())
        drawn = np.searchsorted(weights.cumsum(), draw, side="right")
        chosen.append(int(weights.argmax() if turn % 4 == 0 else drawn))
        by_sway[chosen[-1]] = by_departure[chosen[-1]] = 0
    return scores.take(np.array(chosen, np.int64))


def _sway(evidence: Evidence, sizes: np.ndarray) -> Floats:
    """How far a change of 1 in a coalition's utility moves the values."""
    if evidence.method.by_class:
        return np.ones(len(sizes))
    reach = Semivalue.of(evidence.method, evidence.players.n).reach
    return np.asarray(reach[sizes] / np.bincount(sizes)[sizes])


def _departure(coalitions: Bools, numbers: Floats, sway: Floats) -> Floats:
    """How far each coalition's numbers are from what its size and members explain, times its sway,
    as a multiple of the usual. 0 where they were not measured."""
    flat, departure = numbers.reshape(len(numbers), -1), np.zeros(len(numbers))
    if not (known := np.isfinite(flat).all(1)).any():
        return departure
    members, flat = coalitions[known], flat[known].astype(np.float64)
    size = members.sum(1, keepdims=True) + 1.0
    terms = [size**0, 1 / size, np.log(size), size == 1]
    if members.shape[1] <= min(MAX_FITTED_PLAYERS, len(members) / 4):
        terms += [members, members / size]
    design = np.hstack(terms)
    misses = np.linalg.norm(flat - design @ np.linalg.lstsq(design, flat, 1e-9)[0], axis=1)
    departure[known] = (misses + 1e-9 * np.abs(flat).max()) * sway[known]
    return departure / (np.median(departure[known]) or 1)
