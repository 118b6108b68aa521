"""Whether the validation set resembles one owner far more than the pool, judged from sketches.

Such a set steers the budget to that owner, whether or not the buyer meant it to.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from fedworth.engine.copies import are_sane, find_copies
from fedworth.learning import Data
from fedworth.learning.sketch import Sketch, probe, sketch

CHANCE = 1e-4
"""That a validation set from the pool's own distribution is taken to differ from it."""
NEARER = 3
"""How many times the owner's squared distance from it goes into the pool's, at least."""


def resembled(sketches: Sequence[Sketch], validation: Data) -> int | None:
    """That owner's place in `sketches`, if there is one.

    Either its means are far nearer to the validation set's than the pool's are, or the two hold
    the same rows.
    """
    places = np.flatnonzero(are_sane(np.stack(sketches))).tolist() if sketches else []
    if len(places) < 2:
        return None
    own, theirs = sketch(probe(validation)), np.stack([sketches[place] for place in places])
    pool = theirs.sum(0)
    sums = np.stack([*theirs, pool])
    gaps = sums[:, -1] / sums[:, -1, -1:] - own[-1] / own[-1, -1]
    every = (pool + own) / (pool + own)[-1, -1]
    spreads, axes = np.linalg.eigh(every - np.outer(every[-1], every[-1]))
    varied = spreads > 1e-10 * np.abs(every).max()
    *distances, from_pool = (np.square(gaps @ axes[:, varied]) / spreads[varied]).sum(1)
    nearest = int(np.argmin(distances))
    by_chance = chdtri(varied.sum(), CHANCE) * (1 / own[-1, -1] + 1 / pool[-1, -1])
    leans = from_pool > max(by_chance, NEARER * distances[nearest])
    return places[nearest] if leans or find_copies([theirs[nearest], own], validation) else None


def resemblance_warning(who: str = "one contributor") -> str:
    return (
        f"The validation set resembles the rows of {who} far more than those of the pool, which "
        "favours that one in the split. That is fair only if the model is meant for such rows."
    )
