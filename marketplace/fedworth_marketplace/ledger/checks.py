"""What must hold of a roster, a chosen model, evidence and payouts.

The audit checks this afterwards. The marketplace checks it before it writes, because an entry that
fails the audit could never be taken out again.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedworth import proofs
from fedworth.errors import InputError, VerificationError
from fedworth.models import AUTO_MODELS
from fedworth.proofs.conditions import Scored
from fedworth.proofs.weighing import LeftOut, Measure, Weighing
from fedworth.valuation import (
    Estimate,
    Evidence,
    Owner,
    Split,
    logged_rule,
    method_from_json,
    recompute,
)
from fedworth.valuation.payouts.asks import called_off, split_with_asks
from fedworth.valuation.payouts.proportional import PROPORTIONAL
from fedworth.valuation.payouts.rule import merged_owners
from fedworth.valuation.payouts.split import UNITS_PER_VALUE, stderr_units
from fedworth.valuation.sharing import Groups, player_numbers, shared
from fedworth_marketplace.ledger.entries import (
    Agreed,
    Chosen,
    Committed,
    Copies,
    Measured,
    Payout,
    RefundCause,
    Terms,
)

ABSOLUTE_TOLERANCE = 1e-9
RELATIVE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Recomputed:
    value: float
    stderr: float
    validation_stderr: float
    shared_by: int
    by_loss: "Recomputed | None"


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise VerificationError(otherwise)


def check_agreement(agreed: Agreed, terms_hash: bytes, owners: Mapping[str, str]) -> list[bytes]:
    """The nonces of a contributor's nodes, if each is its own node and signed these terms.

    `owners` maps the public keys of the pool's nodes to their contributors.
    """
    if agreed.distinct_rows and agreed.distinct_rows > agreed.rows:
        raise VerificationError(f"{agreed.contributor} has more distinct rows than rows.")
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


def ask_of(terms: Terms, participations: Iterable[proofs.Participation]) -> int:
    """A contributor's ask is the highest of its nodes'. One that states none has the default."""
    ask = max(terms.default_ask if each.ask is None else each.ask for each in participations)
    if ask and not terms.ask_rule:
        raise VerificationError("There is an ask, and the terms have no rule to honour it.")
    return ask


def lacking(terms: Terms, present: Collection[str]) -> list[str]:
    """The contributors whom the order requires, and who are not among these."""
    return (
        [each for each in terms.conditions.require if each not in present]
        if terms.conditions
        else []
    )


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


def is_challenged(terms: Terms, playing: Iterable[proofs.Participation]) -> bool:
    """Without a node that can sign, nothing would keep the coordinator from choosing the draw."""
    return terms.challenges > 0 and any(each.anchor for each in playing)


def check_challenge(measured: Measured, terms: Terms, committed: Committed | None) -> None:
    """`committed` is the commitment that was made since the last drop."""
    if committed and committed.sha256 != measured.sha256:
        raise VerificationError("The evidence is not the one that was committed to.")
    if bool(measured.challenged) != bool(measured.transcript_sha256):
        raise VerificationError(
            "A transcript is logged if, and only if, coalitions are challenged."
        )
    if measured.challenged > (terms.challenges if committed else 0):
        raise VerificationError("It challenges more coalitions than terms and commitment allow.")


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
    _check_by_loss(evidence, terms)
    result, numbers = recompute(evidence), player_numbers(contributors, groups)
    if len(result.values) != (players := len(set(numbers))):
        raise VerificationError(
            f"The evidence values {len(result.values)} contributors; the roster has {players}."
        )
    return _each_of(shared(result, numbers), np.bincount(numbers)[numbers].tolist())


def _check_by_loss(evidence: Evidence, terms: Terms) -> None:
    metric, by_loss = terms.metric, evidence.by_loss
    may_differ = logged_rule(terms.payout_rule).needs_losses and metric != "log_loss"
    if by_loss is None:
        if may_differ and metric != "squared_error" and len(evidence.coalitions):
            raise VerificationError("The evidence lacks the values by loss that the terms need.")
        return
    if not may_differ:
        raise VerificationError("The evidence has values by loss, and the terms need none.")
    if evidence.method.by_class:
        fits = by_loss.method == method_from_json("delta") and by_loss.players.owners is None
    else:
        fits = (
            (by_loss.method, by_loss.estimator) == (evidence.method, evidence.estimator)
            and np.array_equal(by_loss.coalitions, evidence.coalitions)
            and np.array_equal(np.array(by_loss.players.owners), np.array(evidence.players.owners))
        )
    if not fits or by_loss.seed != evidence.seed:
        raise VerificationError(
            "The evidence's values by loss are of another method, seed, players or coalitions."
        )


def _each_of(result: Estimate, sizes: Sequence[int]) -> list[Recomputed]:
    by_loss = _each_of(result.by_loss, sizes) if result.by_loss else [None] * len(sizes)
    numbers = result.values.tolist(), result.stderr.tolist(), result.validation_stderr.tolist()
    return [Recomputed(*each) for each in zip(*numbers, sizes, by_loss, strict=True)]


def split_of(
    terms: Terms, owners: Mapping[str, Owner], groups: Groups, asks: Mapping[str, int]
) -> Split:
    """Under the terms' rules for payouts and asks, if the order's conditions hold.

    `owners` have their distinct rows, which are capped here.
    """
    if any(len({_measured(owners[each]) for each in group}) > 1 for group in groups):
        raise VerificationError("Copies must have equal parts of their group's value.")
    budget, fee = terms.budget, terms.fee_basis_points
    split = logged_rule(terms.payout_rule).split(budget, _capped(terms, owners), fee, groups)
    return split_with_asks(budget, split.weights, asks, fee, groups) if terms.ask_rule else split


def delivered(terms: Terms, split: Split) -> set[str]:
    """Those whose data the model is to hold. None if it would lack one whom the order requires."""
    kept = {each for each, weight in split.weights.items() if weight > 0} - split.forgone.keys()
    return set() if lacking(terms, kept) else kept


def score_decides(terms: Terms, split: Split) -> bool:
    return bool(terms.conditions and terms.conditions.needs_score and delivered(terms, split))


def under_conditions(terms: Terms, split: Split, scored: Scored | None) -> Split:
    """The split, or a refund if its model misses the order's conditions."""
    if score_decides(terms, split) != (scored is not None):
        raise VerificationError("A model's score is logged if, and only if, a guarantee needs it.")
    if terms.conditions is None or split.refund:
        return split
    reached = scored is None or terms.conditions.accepts(scored, terms.metric)
    return split if reached and delivered(terms, split) else called_off(split)


def refund_cause(split: Split) -> RefundCause:
    """Of a split that pays nobody."""
    causes = {each.cause for each in split.forgone.values()}
    return "conditions" if "conditions" in causes else "asks" if causes else "no-positive-value"


def payouts_of(
    terms: Terms,
    owners: Mapping[str, Owner],
    groups: Groups,
    asks: Mapping[str, int],
    split: Split,
    challenged: int = 0,
) -> list[Payout]:
    """The entry that each of `owners` is due."""
    rule = logged_rule(terms.payout_rule)
    merged = merged_owners(_capped(terms, owners), groups)
    group_of = {each: ids for ids in merged for each in ids}
    bases = dict(zip(merged, rule.bases([*merged.values()]), strict=True)) if rule.bases else {}

    def payout(contributor: str, owner: Owner) -> Payout:
        by_loss, weighed = owner.by_loss, rule is not PROPORTIONAL
        basis, forgone = bases.get(group_of[contributor]), split.forgone.get(contributor)
        weighing = Weighing(
            rule=rule.id,
            value=owner.value,
            rows=merged[group_of[contributor]].rows,
            by_loss=Measure.model_validate(by_loss, from_attributes=True) if by_loss else None,
            value_sum=str(basis.value_sum) if basis else None,
            row_sum=str(basis.row_sum) if basis else None,
            loss_by_rows=str(basis.loss_by_rows if basis else 0),
        )
        return Payout(
            valuation=terms.valuation,
            contributor=contributor,
            value=split.weights[contributor] if weighed else owner.value,
            stderr=owner.stderr,
            validation_stderr=owner.validation_stderr,
            positive_sum=str((forgone or split).weight_sum),
            pot=0 if forgone else split.pot,
            amount=split.payouts[contributor],
            shared_by=len(group_of[contributor]),
            weighing=weighing if weighed else None,
            ask=asks[contributor],
            left_out=LeftOut.model_validate(forgone, from_attributes=True) if forgone else None,
            challenged=challenged,
        )

    return [payout(*each) for each in owners.items()]


def owner_of(payout: Payout, rows: int) -> Owner:
    """What the payout says was measured."""
    loss = payout.weighing.by_loss if payout.weighing else None
    by_loss = Owner(loss.value, loss.stderr, rows, loss.validation_stderr) if loss else None
    return Owner(payout.measured, payout.stderr, rows, payout.validation_stderr, by_loss)


def _measured(owner: Owner) -> Owner:
    """Without its rows, in which copies may differ."""
    return replace(owner, rows=0, by_loss=owner.by_loss and _measured(owner.by_loss))


def _capped(terms: Terms, owners: Mapping[str, Owner]) -> dict[str, Owner]:
    cap = terms.weight_cap
    return {each: replace(o, rows=min(o.rows, cap or o.rows)) for each, o in owners.items()}


def check_value(payout: Payout, recomputed: Recomputed) -> None:
    if payout.shared_by != recomputed.shared_by:
        raise VerificationError(
            f"The value of {payout.contributor} is shared by {recomputed.shared_by} "
            f"contributors, and is given as shared by {payout.shared_by}."
        )
    owner, whose = owner_of(payout, rows=0), f"of {payout.contributor}"
    _check_measured(owner, recomputed, whose)
    if owner.by_loss and recomputed.by_loss:
        _check_measured(owner.by_loss, recomputed.by_loss, f"by loss {whose}")
    elif owner.by_loss or recomputed.by_loss:
        raise VerificationError(f"Only one of payout and evidence has a value by loss {whose}.")


def _check_measured(owner: Owner, recomputed: Recomputed, whose: str) -> None:
    if not _agrees(owner.value, recomputed.value):
        raise VerificationError(
            f"The value {whose} is given as {owner.value / UNITS_PER_VALUE}, "
            f"but the evidence gives {recomputed.value}."
        )
    for name, given, due in (
        ("standard error", owner.stderr, recomputed.stderr),
        ("validation set's error", owner.validation_stderr, recomputed.validation_stderr),
    ):
        if not (stderr_units(due) is None if given is None else _agrees(given, due)):
            raise VerificationError(f"The {name} {whose} is not the evidence's, {due}.")


def _agrees(units: int, recomputed: float) -> bool:
    tolerance = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * abs(recomputed)
    return math.isfinite(recomputed) and abs(units / UNITS_PER_VALUE - recomputed) <= tolerance
