"""Valuations, as their buyer, the operator and auditors see them."""

from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import APIRouter, Response
from sqlalchemy.orm import Session

from fedworth.api.valuations import Result, Share
from fedworth.valuation import logged_rule
from fedworth_marketplace.db.records import ValuationRecord
from fedworth_marketplace.ledger.entries import Terms
from fedworth_marketplace.parties import principals
from fedworth_marketplace.valuations import challenges, orders, retention
from fedworth_marketplace.valuations.orders import State
from fedworth_server.api import transcripts
from fedworth_server.api.downloads import download
from fedworth_server.api.paging import page_of
from fedworth_server.api.valuations import export_values, get_report
from fedworth_server.console import queries
from fedworth_server.console.bars import Bar, Interval, bars
from fedworth_server.console.dependencies import (
    PAGE_SIZE,
    Auditor,
    Buyer,
    BuyerOrOperator,
    BuyerOrOverseer,
    corrected_on,
)
from fedworth_server.orders.results import result_of, validation_name, valuation_of

router = APIRouter()


@dataclass(frozen=True)
class Row:
    """`pool`, `buyer` and `file`, the validation set while it is kept, are names."""

    valuation: ValuationRecord
    terms: Terms
    pool: str
    buyer: str
    file: str | None


@dataclass(frozen=True)
class ShareRow:
    share: Share
    bar: Bar
    payout_interval: Sequence[int] | None


def rows_of(session: Session, found: Sequence[ValuationRecord]) -> list[Row]:
    pools = queries.pool_names(session)
    buyers = principals.names(session, [each.buyer_id for each in found])
    return [
        Row(
            each,
            orders.terms_of(session, each),
            pools[each.pool_id],
            buyers[each.buyer_id],
            validation_name(session, each),
        )
        for each in found
    ]


def interval_of(valuation: ValuationRecord, place: int) -> Interval | None:
    """The 95% interval of the value at this place among the payouts, if it is known."""
    intervals = (valuation.summary or {}).get("intervals")
    return tuple(intervals[place]) if intervals and None not in intervals[place] else None


@router.get("/valuations")
def list_valuations(context: BuyerOrOverseer, after: str = "") -> Response:
    with context.read() as session:
        rows = rows_of(session, orders.page(session, context.caller, after, PAGE_SIZE + 1))
    return context.page("valuations", page=page_of(rows, PAGE_SIZE, lambda row: row.valuation.id))


@router.get("/valuations/{valuation}")
def show_valuation(context: BuyerOrOverseer, valuation: str) -> Response:
    with context.read() as session:
        found = orders.get(session, context.caller, valuation)
        (row,) = rows_of(session, [found])
        result = result_of(session, found) if found.state == State.SETTLED else None
        return context.page(
            "valuation",
            row=row,
            shown=valuation_of(session, found),
            players=len(orders.players_of(session, found)),
            refusals=orders.refusals_of(session, found),
            result=result,
            rule=logged_rule(row.terms.payout_rule),
            shares=_share_rows(result, found) if result else [],
            kept_until=retention.kept_until(found.ended_at, row.terms.validation_days),
            replayable=challenges.replayable(session, found),
        )


@router.get("/valuations/{valuation}/transcript")
def download_transcript(context: Auditor, valuation: str) -> Response:
    return transcripts.get_transcript(context.server, context.caller, valuation)


@router.post("/valuations/{valuation}/cancellation")
@corrected_on(show_valuation)
def cancel_valuation(context: BuyerOrOperator, valuation: str) -> Response:
    cancelled = context.server.orders.cancel(context.caller, valuation)
    return context.auth.redirect(f"/valuations/{cancelled.id}")


@router.get("/valuations/{valuation}/model")
def download_model(context: Buyer, valuation: str) -> Response:
    with context.read() as session:
        found = orders.get(session, context.caller, valuation)
        model = orders.model_of(session, found)
    return download(model, f"{found.id}.safetensors")


@router.get("/valuations/{valuation}/values.csv")
async def download_values(context: BuyerOrOverseer, valuation: str) -> Response:
    return await export_values(context.server, context.caller, valuation)


@router.get("/valuations/{valuation}/report")
async def download_report(context: BuyerOrOverseer, valuation: str) -> Response:
    return await get_report(context.server, context.caller, valuation)


def _share_rows(result: Result, valuation: ValuationRecord) -> list[ShareRow]:
    """The largest value first."""
    values = [share.value for share in result.values]
    drawn = bars(values, [interval_of(valuation, place) for place in range(len(values))])
    ranges = result.summary.get("payout_intervals") or [None] * len(values)
    rows = [ShareRow(*parts) for parts in zip(result.values, drawn, ranges, strict=True)]
    return sorted(rows, key=lambda row: -row.share.value)
