"""Copies among the owners of local data."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from fedworth.engine.copies import UNCHECKED, copies_warnings, find_copies
from fedworth.engine.local.sources import Pooled
from fedworth.engine.preparation import Preparation
from fedworth.learning.sketch import probe, sketches_of
from fedworth.valuation import Estimate
from fedworth.valuation.sharing import player_numbers, shared


@dataclass(frozen=True)
class Merged:
    names: tuple[str, ...]
    """Of all owners."""
    pooled: Pooled
    """Without those whom another represents."""
    groups: tuple[tuple[str, ...], ...] = ()

    def for_all(self, result: Estimate) -> Estimate:
        """From a value for each player to one for each of `names`."""
        return shared(result, player_numbers(self.names, self.groups)) if self.groups else result


def merge(pooled: Pooled, prepared: Preparation) -> Merged:
    """Held-out rows count towards their owners' sketches, since two copies lose different rows.

    And a copy's must go, or its representative would be scored on rows that it trained on.
    """
    names, held_out = pooled.names, pooled.held_out
    if prepared.settings.model.private:
        return Merged(names, replace(pooled, notes=(*pooled.notes, UNCHECKED)))
    numbers = {name: number for number, name in enumerate(names)}
    held = np.array([numbers.get(name, len(names)) for name in held_out], np.int64)
    parts = [*map(prepared.encode, pooled.parts), *([prepared.validation] if held_out else [])]
    probed, owners = np.concatenate([*map(probe, parts)]), np.concatenate([pooled.owners, held])
    found = find_copies(sketches_of(probed, owners)[: len(names)], prepared.validation)
    if not found:
        return Merged(names, pooled)

    plays = np.ones(len(names) + 1, bool)
    plays[[copy for group in found for copy in group[1:]]] = False
    kept, groups = plays[pooled.owners], tuple(tuple(names[n] for n in group) for group in found)
    masks = np.split(kept, np.cumsum([len(part) for part in pooled.parts])[:-1])
    scored = plays[held] if plays[held].any() else None
    if own := pooled.own:
        own = replace(own, valued=own.valued.take(kept))
        own = own if scored is None else replace(own, scored=own.scored.take(scored))
    players = replace(
        pooled,
        own=own,
        parts=tuple(
            p.take(mask) for p, mask in zip(pooled.parts, masks, strict=True) if mask.any()
        ),
        owners=(plays.cumsum() - 1)[pooled.owners[kept]],
        names=tuple(name for number, name in enumerate(names) if plays[number]),
        validation=pooled.validation if scored is None else pooled.validation.take(scored),
        held_out=held_out if scored is None else tuple(compress(held_out, scored)),
        notes=(*pooled.notes, *copies_warnings(groups)),
    )
    return Merged(names, players, groups)
