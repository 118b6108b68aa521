"""A settled valuation's report, and its values as CSV."""

from dataclasses import replace

from fedworth.engine.left_out import intervals_among
from fedworth.model_scores import ModelScores
from fedworth.reports.valuation.findings import Money
from fedworth.reports.valuation.report import Report, describe_model
from fedworth.valuation import Evidence, logged_rule, recompute
from fedworth.valuation.payouts.rule import owners_in
from fedworth.valuation.sharing import player_numbers, shared
from fedworth_marketplace.db.records import Principal, ValuationFile
from fedworth_marketplace.ledger import checks
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.parties import pools
from fedworth_marketplace.valuations import orders, rosters
from fedworth_marketplace.valuations.orders import FileKind


def report_of(market: Marketplace, caller: Principal, valuation_id: str) -> Report:
    """For its buyer, the operator or an auditor. This, and `to_html` after it, can take seconds.

    Raises NotFoundError for another's valuation, and ConflictError for one that is not settled.
    """
    with market.read() as session:
        found = orders.get(session, caller, valuation_id)
        paid, terms = orders.payouts_of(session, found), orders.terms_of(session, found)
        refusals, pool = orders.refusals_of(session, found), pools.get(session, found.pool_id)
        evidence = session.get_one(ValuationFile, (found.id, FileKind.EVIDENCE)).content
        copies, rows = rosters.copies_of(session, found), rosters.distinct_rows(session, found)
        asks = rosters.asks_of(session, found)
    summary, ids = found.summary or {}, tuple(payout.contributor for _, payout in paid)
    numbers = player_numbers(ids, copies)
    estimate = shared(recompute(Evidence.from_bytes(evidence)), numbers)
    # Only the run knew its stopping rule.
    estimate = replace(estimate, converged=summary.get("converged", estimate.converged))
    amounts = [payout.amount for _, payout in paid]
    money = Money(
        terms.budget,
        tuple(amounts),
        tuple(intervals_among(estimate, amounts, [bool(each.left_out) for _, each in paid])),
        terms.currency,
        terms.decimals,
    )
    chosen = {"model": summary["model"]} if "model" in summary else {}
    facts = describe_model(terms.ordered | chosen) | {
        "Valuation": found.id,
        "Settled": f"{found.ended_at:%Y-%m-%d %H:%M} UTC",
        "Model's licence": terms.licence,
        "Validation set's SHA-256": terms.validation_sha256,
        "Base": terms.base_sha256 and f"SHA-256 {terms.base_sha256}",
        "Took no part": ", ".join(
            participant.contributor.name for participant in refusals if participant.place is None
        ),
        "Dropped": ", ".join(
            participant.contributor.name
            for participant in refusals
            if participant.place is not None
        ),
    }
    return Report(
        title=f"The pool {pool.name}",
        players=tuple(participant.contributor.name for participant, _ in paid),
        rows=tuple(participant.row_count for participant, _ in paid),
        estimate=estimate,
        numbers=numbers,
        money=money,
        classes=tuple(pool.schema.get("classes") or ()),
        facts={name: text for name, text in facts.items() if text},
        warnings=tuple(summary.get("warnings", ())),
        rule=logged_rule(terms.payout_rule),
        split=lambda each: checks.split_of(terms, owners_in(rows, each), copies, asks),
        scores=ModelScores(**scores) if (scores := summary.get("scores")) else None,
    )
