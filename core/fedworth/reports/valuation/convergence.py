"""What a sampled run would have said, had it stopped sooner."""

from dataclasses import replace
from typing import NoReturn

from fedworth.errors import InputError
from fedworth.valuation import Estimate, estimate

MAX_STOPS = 7
SHRINKING = 0.6
"""Each stop has this part of the next one's trainings."""


class _UntrainedError(Exception):
    """The shorter run would have trained a coalition that the real one did not."""


def history(final: Estimate) -> list[Estimate]:
    """By trainings, and ending with `final`. An exact run has no earlier stops.

    A shorter run with the same seed draws the first of the same coalitions, so it is replayed
    from the evidence, and nothing is trained.
    """
    evidence = replace(final.evidence, game_id="replay")
    players, stops = evidence.players, [final]
    while not final.exact and final.trainings and len(stops) < MAX_STOPS:
        try:
            earlier = estimate(
                _refuse,
                players.n,
                evidence.method.to_json(),
                max_trainings=int(stops[0].trainings * SHRINKING),
                seed=evidence.seed,
                classes=players.classes,
                owners=players.owners,
                game_id=evidence.game_id,
                resume=evidence,
            )
        except (InputError, _UntrainedError):
            break
        stops.insert(0, earlier)
    return stops


def _refuse(_: object) -> NoReturn:
    raise _UntrainedError
