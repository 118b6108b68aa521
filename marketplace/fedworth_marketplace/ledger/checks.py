"""What must hold of a roster, a chosen model and evidence.

The audit checks this afterwards. The marketplace checks it before it writes, because an entry that
fails the audit could never be taken out again.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fedworth import proofs
from fedworth.errors import InputError, VerificationError
from fedworth.models import AUTO_MODELS
from fedworth.valuation import (
    Evidence,
    Owner,
    Split,
    logged_rule,
    method_from_json,
    recompute,
)
from fedworth.valuation.payouts.split import UNITS_PER_VALUE, stderr_units
from fedworth.valuation.sharing import Groups, player_numbers, shared
from fedworth_marketplace.ledger.entries import Agreed, Chosen, Copies, Payout, Terms

ABSOLUTE_TOLERANCE = 1e-9
RELATIVE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Recomputed:
    value: float
    stderr: float
    shared_by: int


def check_agreement(agreed: Agreed, terms_hash: bytes, owners: Mapping[str, str]) -> list[bytes]:
    """The nonces of a contributor's nodes, if each is its own node and signed these terms.

    `owners` maps the public keys of the pool's nodes to their contributors.
    """
    participations = [proofs.Participation.from_json(node) for node in agreed.nodes]
    if len({each.public_key for each in participations}) < len(participations):
        raise VerificationError(f"A node of {agreed.contributor} is listed twice.")
    for participation in participations:
        if owners.get(participation.public_key) != agreed.contributor:
            raise VerificationError(
                f"It is signed by a key that is no node of {agreed.contributor} in this pool."
            )
        proofs.verify_participation(participation, terms_hash)
    return [participation.nonce for participation in participations]


def check_copies(copies: Copies, terms: Terms, rows: Mapping[str, int], earlier: Groups) -> None:
    """`rows` are those of each contributor who agreed, in the log's order."""
    group = copies.contributors
    if not terms.merge_copies:
        raise VerificationError("The terms do not merge copies.")
    if any(set(group).intersection(other) for other in earlier):
        raise VerificationError("A contributor is in two groups of copies.")
    if group != sorted((each for each in rows if each in group), key=rows.__getitem__):
        raise VerificationError(
            "A group of copies lists contributors who agreed, each once, by their rows and then "
            "in the order of their agreement."
        )


def seed_of(terms: Terms, terms_hash: bytes, nonces: Iterable[bytes]) -> int:
    return proofs.derive_seed(terms_hash, nonces) if terms.seed is None else terms.seed


def check_choice(chosen: Chosen, terms: Terms, *, due: bool) -> None:
    """A choice is `due` from the close of the roster until one is made."""
    if not terms.is_auto:
        raise VerificationError("The terms name their model, so none is chosen.")
    if not due:
        raise VerificationError("A model is chosen once, after the roster.")
    if chosen.model.get("name") not in AUTO_MODELS:
        raise VerificationError(f"`auto` chooses one of: {', '.join(AUTO_MODELS)}.")


def check_model_known(terms: Terms, *, chosen: bool) -> None:
    if terms.is_auto and not chosen:
        raise VerificationError("Under `auto`, the chosen model is logged before the evidence.")


def check_evidence(
    content: bytes, terms: Terms, seed: int, contributors: Sequence[str], groups: Groups
) -> list[Recomputed]:
    """Each contributor's value, if the evidence is of the agreed method, seed and roster."""
    evidence = Evidence.from_bytes(content)
    method, agreed = evidence.method.to_json(), terms.ordered.get("method")
    try:
        fulfils = evidence.method.fulfils(method_from_json(agreed))
    except InputError:
        fulfils = False
    if not fulfils:
        raise VerificationError(f"The evidence is for the method {method}; the terms say {agreed}.")
    if evidence.seed != seed:
        raise VerificationError(
            f"The evidence has the seed {evidence.seed}; the roster has {seed}."
        )
    result, numbers = recompute(evidence), player_numbers(contributors, groups)
    if len(result.values) != (players := len(set(numbers))):
        raise VerificationError(
            f"The evidence values {len(result.values)} contributors; the roster has {players}."
        )
    result, sizes = shared(result, numbers), {each: len(g) for g in groups for each in g}
    return [
        Recomputed(float(value), float(stderr), sizes.get(contributor, 1))
        for contributor, value, stderr in zip(
            contributors, result.values, result.stderr, strict=True
        )
    ]


def split_of(terms: Terms, owners: Mapping[str, Owner], groups: Groups) -> Split:
    """Under the terms' payout rule, which sees nobody's rows beyond the terms' cap."""
    if any(owners[each].value != owners[group[0]].value for group in groups for each in group):
        raise VerificationError("Copies must have equal parts of their group's value.")
    if cap := terms.weight_cap:
        owners = {each: replace(owner, rows=min(owner.rows, cap)) for each, owner in owners.items()}
    return logged_rule(terms.payout_rule).split(
        terms.budget, owners, terms.fee_basis_points, groups
    )


def arithmetic_of(owners: Mapping[str, Owner], split: Split) -> dict[str, dict[str, Any]]:
    """For each contributor, the fields of its payout by which a receipt checks the amount."""
    positive = {each: max(owner.value, 0) for each, owner in owners.items()}
    sums = {"pot": sum(split.payouts.values()), "positive_sum": str(sum(positive.values()))}
    if split.weights == positive:
        return dict.fromkeys(owners, sums | {"weight": None, "weight_sum": None})
    sums["weight_sum"] = str(sum(split.weights.values()))
    return {each: sums | {"weight": weight} for each, weight in split.weights.items()}


def check_value(payout: Payout, recomputed: Recomputed) -> None:
    if payout.shared_by != recomputed.shared_by:
        raise VerificationError(
            f"The value of {payout.contributor} is shared by {recomputed.shared_by} "
            f"contributors, and is given as shared by {payout.shared_by}."
        )
    if not _agrees(payout.value, recomputed.value):
        raise VerificationError(
            f"The value of {payout.contributor} is given as {payout.value / UNITS_PER_VALUE}, "
            f"but the evidence gives {recomputed.value}."
        )
    if not (
        stderr_units(recomputed.stderr) is None
        if payout.stderr is None
        else _agrees(payout.stderr, recomputed.stderr)
    ):
        raise VerificationError(
            f"The standard error of {payout.contributor} is not the evidence's, "
            f"{recomputed.stderr}."
        )


def _agrees(units: int, recomputed: float) -> bool:
    tolerance = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * abs(recomputed)
    return math.isfinite(recomputed) and abs(units / UNITS_PER_VALUE - recomputed) <= tolerance
