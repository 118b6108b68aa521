"""An order's conditions, from a buyer's words to what the terms log."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from fedworth.errors import InputError
from fedworth.model_scores import ERRORS, TITLES
from fedworth.proofs.conditions import MAX_SCORE, Conditions
from fedworth_marketplace.db.records import Pool
from fedworth_marketplace.parties import contributors

MAX_REQUIRED = 100


def checked(
    session: Session,
    pool: Pool,
    metric: str,
    min_score: float | None = None,
    min_gain: float | None = None,
    require: Sequence[str] = (),
) -> Conditions | None:
    """None if there are none. `require` has names or ids of the pool's contributors.

    Raises InputError for a condition that no model could meet, or that every model would.
    """
    for name, bound in (("min_score", min_score), ("min_gain", min_gain)):
        if bound is not None and not abs(bound) < MAX_SCORE:
            raise InputError(f"`{name}` must be a number within ±{MAX_SCORE:g}, not {bound}.")
    title = TITLES.get(metric, metric)
    if min_score is not None and metric in ERRORS and min_score <= 0:
        raise InputError(
            f"The order's metric is {title}, where less is better, so `min_score` is the most "
            f"that you accept. It must be over 0, not {min_score:g}."
        )
    worst = -MAX_SCORE if metric == "r2" else 0
    if min_score is not None and metric not in ERRORS and not worst < min_score <= 1:
        raise InputError(
            f"The order's metric is {title}, so `min_score` is {'over 0 and ' * (not worst)}at "
            f"most 1, not {min_score:g}. Write 85% as 0.85."
        )
    if min_gain is not None and min_gain < 0:
        raise InputError("`min_gain` is how much better than the baseline, so it is 0 or more.")
    if min_gain is not None and min_gain > 1 and metric not in (*ERRORS, "r2"):
        raise InputError(f"No gain in {title} is over 1. Write 5 points as a `min_gain` of 0.05.")
    wanted = Conditions(
        min_score=min_score, min_gain=min_gain, require=_required(session, pool, require)
    )
    return wanted if wanted.needs_score or wanted.require else None


def _required(session: Session, pool: Pool, require: Sequence[str]) -> list[str]:
    if len(require) > MAX_REQUIRED:
        raise InputError(f"An order can require at most {MAX_REQUIRED} contributors.")
    nodes = contributors.nodes_of(session, pool.id) if require else ()
    ids = {node.contributor.name: node.contributor_id for node in nodes}
    ids |= {node.contributor_id: node.contributor_id for node in nodes}
    for each in require:
        if each not in ids:
            raise InputError(
                f"The order requires {each[:100]!r}, and the pool {pool.name!r} has no such "
                "contributor. Give its exact name, or its id."
            )
    return sorted({ids[each] for each in require})
