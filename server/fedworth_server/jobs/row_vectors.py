"""A job's last rounds, where its pool allows them: the vectors by which nodes value their rows."""

import json
import logging
from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np
import torch

from fedworth.api.rows import RowVectors
from fedworth.engine import PlayerCells, Preparation
from fedworth.errors import FedworthError
from fedworth.learning import Cohort
from fedworth.learning.row_vectors import linear_model, row_vectors
from fedworth_server.jobs.roster import Roster

log = logging.getLogger(__name__)

HALVES = 4
"""Random halves of the owners. With their complements, each owner is in so many coalitions."""


def measure_vectors(
    roster: Roster,
    prepared: Preparation,
    cohort_of: Callable[[Roster, Preparation], tuple[Cohort, PlayerCells]],
    seed: int,
) -> bytes | None:
    """What `vectors_for` reads. None if they cannot be had, which must not cost anyone its pay."""
    played, validation, inputs = prepared.settings.model, prepared.validation, prepared.encoding
    linear = linear_model(played, inputs.schema.shape, validation.classes)
    if linear is None or not (serving := roster.serving(linear.name)):
        return None
    roster = roster.without(set(roster.members) - set(serving))
    count = len(roster.owners)
    halves = np.random.default_rng(seed).random((HALVES, count)).argsort(1) < count // 2
    coalitions = np.unique([each for each in (*halves, *~halves) if each.any()], axis=0)
    try:
        cohort, players = cohort_of(roster, prepared.with_model(linear))
        members = torch.from_numpy(coalitions[:, players.owners]).to(cohort.device)
        weights, vectors = row_vectors(played, cohort, members, validation)
    except FedworthError as error:
        log.warning("Nodes get no vectors for their rows. %s", error)
        return None
    found = RowVectors(
        linear.name,
        played.name,
        replace(inputs, binning=None).to_json(),
        prepared.projection.to_json() if prepared.projection else None,
        validation.class_weights().tolist(),
        weights.tolist(),
        vectors.tolist(),
    )
    places = {
        owner: np.flatnonzero(inside).tolist()
        for owner, inside in zip(roster.owners, coalitions.T, strict=True)
    }
    return json.dumps({"places": places, "all": asdict(found)}).encode()


def vectors_for(contributor: str, stored: bytes) -> RowVectors | None:
    """Only those of its own coalitions, whose models its nodes were sent anyway."""
    document = json.loads(stored)
    if not (places := document["places"].get(contributor)):
        return None
    own = {key: [document["all"][key][at] for at in places] for key in ("weights", "vectors")}
    return RowVectors(**document["all"] | own)
