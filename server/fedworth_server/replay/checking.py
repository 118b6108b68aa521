"""Replay a challenge offline. It needs no node, and takes nothing on the server's word."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fedworth.engine import WHOLE
from fedworth.engine.challenge.choice import challenged, recorded
from fedworth.engine.challenge.retraining import Discrepancy, Retraining
from fedworth.engine.challenge.transcript import Transcript
from fedworth.errors import InputError, VerificationError
from fedworth.federation.wire import MESSAGE_BYTES
from fedworth.learning import Cohort, model_from_json
from fedworth.proofs import Participation
from fedworth.proofs.challenge import challenge_seed, verify_nonce, verify_rounds
from fedworth.tables import Schema
from fedworth.valuation import Evidence
from fedworth_marketplace.audit.history import History, challenged_history
from fedworth_marketplace.valuations.orders import FileKind, sha256
from fedworth_server.jobs.inputs import Inputs, prepare
from fedworth_server.jobs.roster import Acceptance, Roster
from fedworth_server.replay.archive import SCHEMA, logged_file, read_archive


@dataclass(frozen=True)
class Replayed:
    valuation: str
    challenged: int
    due: int
    """How many the terms ask for. The transcript's limit can leave it with fewer."""
    coalitions: int
    unchecked: list[str]
    """Contributors with a node that is too old to sign, whose replies nobody vouches for."""
    drops: int
    """Each could have given the coordinator another draw."""


def replay(export: Path, key: str, archive: Path) -> Replayed:
    """Raises `VerificationError` unless all of this holds:

    1. The export passes its audit, and the files have the hashes that it logs.
    2. Each node's nonce leads to its anchor, and it signed its rounds, rows and inputs.
    3. The inputs are those of the validation set.
    4. For the coalitions that the nonces choose, the terms lead to the requests that were sent.
    5. The replies lead to the recorded scores.
    """
    files = read_archive(archive)
    if FileKind.TRANSCRIPT not in files:
        raise InputError(
            f"{archive} holds no transcript. Get one with `fedworth audit transcript`."
        )
    history = challenged_history(export, key, sha256(files[FileKind.TRANSCRIPT]))
    terms, evidence = history.terms, Evidence.from_bytes(history.evidence)
    transcript = Transcript.from_bytes(files[FileKind.TRANSCRIPT])
    roster = _roster(history, transcript)
    seed = _checked_seed(history, roster.acceptances, transcript)

    schema = logged_file(files, SCHEMA, terms.schema_sha256) or b""
    validation = logged_file(files, FileKind.VALIDATION, terms.validation_sha256) or b""
    base = logged_file(files, FileKind.BASE, terms.base_sha256)
    prepared = prepare(
        terms.ordered,
        Schema.from_json(json.loads(schema)),
        (validation, "the validation set"),
        None if base is None else (base, "the base"),
        logged_file(files, FileKind.START, terms.start_sha256),
        torch.device("cpu"),
        partial(_offered, transcript),
    )
    if history.chosen:
        prepared = prepared.with_model(model_from_json(history.chosen))
    players, holdings = roster.sites({}, by_row=prepared.settings.by_row, cap=terms.weight_cap)
    signed, held = (
        [np.asarray(numbers).tolist() for numbers in (each.owners, each.classes)]
        for each in (players, evidence.players)
    )
    if signed != held:
        raise VerificationError("The evidence has other players than the nodes signed.")

    exchange = transcript.exchange(prepared.settings.model, prepared.validation, holdings)
    rows, device = roster.total_rows(terms.weight_cap), prepared.validation.targets.device
    cohort = Cohort(holdings, exchange, device, MESSAGE_BYTES, rows, prepared.base_site())
    chosen = challenged(evidence, seed, history.measured.challenged)
    if wrong := Retraining(prepared, cohort, evidence, transcript.batch_size).discrepancies(chosen):
        owners = np.array(roster.owners)[players.owners]
        raise VerificationError(
            f"{len(wrong)} of the {len(chosen.coalitions)} challenged coalitions of "
            f"{terms.valuation} do not have their recorded scores. {_described(wrong[0], owners)} "
            "The coordinator misrecorded them, or a member's node answered differently this time."
        )
    unchecked = [each.contributor for each in roster.acceptances if not each.participation.anchor]
    count = len(recorded(evidence).coalitions)
    return Replayed(
        terms.valuation,
        len(chosen.coalitions),
        min(terms.challenges, count),
        count,
        list(dict.fromkeys(unchecked)),
        len(history.dropped),
    )


def _roster(history: History, transcript: Transcript) -> Roster:
    """As it is logged. The transcript adds how the rows of each playing node fall into classes."""
    agreed = {
        entry.contributor: [
            Acceptance(
                entry.contributor, signed, ((WHOLE, 0 if at else entry.rows),), frozenset(), 0
            )
            for at, signed in enumerate(map(Participation.from_json, entry.nodes))
        ]
        for entry in history.agreed
    }
    logged = Roster(agreed, history.dropped, history.copies)
    if len(transcript.nodes) != len(logged.acceptances):
        raise VerificationError("The transcript has other nodes than the roster.")
    cells = (tuple((y, rows) for y, rows in node.cells) for node in transcript.nodes)
    playing = {o: [replace(each, cells=next(cells)) for each in agreed[o]] for o in logged.owners}
    roster = replace(logged, agreed=agreed | playing)
    if wrong := [owner for owner in playing if roster.rows(owner) != logged.rows(owner)]:
        raise VerificationError(f"The log gives {wrong[0]} other rows than its nodes counted.")
    return roster


def _checked_seed(history: History, nodes: Sequence[Acceptance], transcript: Transcript) -> bytes:
    nonces, number = [], 1 + len(history.dropped)
    for site, (node, record) in enumerate(zip(nodes, transcript.nodes, strict=True)):
        if node.participation.anchor:
            try:
                verify_nonce(node.participation, record.nonce, number)
                head = transcript.head(site, history.commitment_hash)
                verify_rounds(node.participation, head, record.signature)
            except VerificationError as error:
                raise VerificationError(f"{error} It is a node of {node.contributor}.") from None
            nonces.append(record.nonce)
    return challenge_seed(history.commitment_hash, nonces)


def _offered(transcript: Transcript, fitted: Inputs) -> Inputs:
    if not _is_close(json.loads(json.dumps(fitted)), transcript.inputs):
        raise VerificationError("The nodes were offered an encoding of another validation set.")
    return transcript.inputs


def _is_close(one: Any, other: Any) -> bool:
    """Whether two JSON documents are equal, but for another machine's rounding."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_close(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_close, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-4, abs_tol=1e-5)
    return bool(one == other)


def _described(wrong: Discrepancy, owners: np.ndarray) -> str:
    members = ", ".join(dict.fromkeys(owners[wrong.coalition].tolist())) or "nobody"
    return (
        f"That of {members} is given as {wrong.recorded:.9g}, and replays as {wrong.replayed:.9g}."
    )
