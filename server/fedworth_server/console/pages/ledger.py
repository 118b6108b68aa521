"""The log entry by entry, reversals, and the audit."""

import json
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Path, Response
from sqlalchemy import select
from sqlalchemy.orm import Session

from fedworth.errors import InputError, VerificationError
from fedworth_marketplace import audit
from fedworth_marketplace.audit import naming
from fedworth_marketplace.db.records import LogEntry, Reversal, now
from fedworth_marketplace.errors import DamagedError, NotFoundError
from fedworth_marketplace.ledger import entries, log, search
from fedworth_marketplace.money import reversals
from fedworth_marketplace.parties import principals
from fedworth_server.api.downloads import download
from fedworth_server.api.filters import Filter
from fedworth_server.api.log import export_log
from fedworth_server.console.dependencies import (
    NEWEST,
    PAGE_SIZE,
    Before,
    Operator,
    Overseer,
    Text,
    corrected_on,
    query_of,
)

router = APIRouter()

Index = Annotated[int, Path(ge=0, lt=NEWEST)]


@dataclass(frozen=True)
class Row:
    """`entry` is None where what is stored is damaged. `fields` are its event's."""

    index: int
    entry: entries.Entry | None
    fields: dict[str, object]
    transfer: entries.Transfer | None


@router.get("/ledger")
def list_entries(context: Overseer, wanted: Filter, before: Before = NEWEST) -> Response:
    with context.read() as session:
        try:
            found = search.find(session, wanted, range(before), PAGE_SIZE + 1, newest_first=True)
        except InputError as error:
            found, context = [], replace(context, refusal=error)
        rows = [_row(session, index) for index in found[:PAGE_SIZE]]
        return context.page(
            "ledger",
            rows=rows,
            names=_names(session, rows),
            older=rows[-1].index if len(found) > PAGE_SIZE else None,
            kinds=search.KINDS,
            query=query_of(context, "party", "kind", "valuation", "from", "to"),
        )


@router.get("/ledger/export.zip")
def download_export(context: Overseer) -> Response:
    return export_log(context.server, context.caller)


@router.get("/ledger/{index}")
def show_entry(context: Overseer, index: Index) -> Response:
    with context.read() as session:
        row = _row(session, _logged(session, index))
        concerning = (Reversal.reverses == index) | (Reversal.entry == index)
        return context.page(
            "entry",
            row=row,
            names=_names(session, [row]),
            size=log.latest_checkpoint(session).size,
            text=_text(session, row),
            reversible=row.entry and isinstance(row.entry.event, entries.Reversible),
            reversal=session.scalar(select(Reversal).where(concerning)),
        )


@router.get("/ledger/{index}/proof")
def download_proof(context: Overseer, index: Index) -> Response:
    with context.read() as session:
        proof = log.prove(
            _logged(session, index), log.latest_checkpoint(session), log.hashes(session)
        )
    return download(proof, f"{index}.tlog-proof")


@router.post("/ledger/{index}/reversal")
@corrected_on(lambda context, index: show_entry(context, int(index)))
def reverse(context: Operator, index: Index, reason: Text = "", once: Text = "") -> Response:
    with context.write() as books:
        made = reversals.reverse(books, context.caller.id, index, reason, idempotency_key=once)
    return context.done(f"/ledger/{made.entry}", f"Entry {index} is reversed.")


@router.get("/audit")
def show_audit(context: Overseer) -> Response:
    return _audit_page(context)


@router.post("/audit")
async def run_audit(context: Overseer, verifier_key: Text = "") -> Response:
    """A POST although it changes nothing: it is too slow for a link or a reload to start."""

    def run() -> Response:
        market = context.server.market
        key = verifier_key.strip() or market.verifier_key
        try:
            report = audit.verify_live(market.engine, key, named=False)
        except VerificationError as error:
            with context.read() as session:
                names = naming.names_in(session, str(error))
            return _audit_page(
                context,
                fault=naming.PARTY.split(str(error)),
                names=names,
                index=getattr(error, "index", None),
                typed=context.typed,
            )
        except InputError as error:
            return _audit_page(replace(context, refusal=error))
        return _audit_page(context, report=report, typed=context.typed)

    return await context.server.run_slow(run)


def _audit_page(context: Overseer, **verdict: object) -> Response:
    with context.read() as session:
        note, first_key = log.latest_checkpoint(session).note, log.first_key(session)
    return context.page("audit", checkpoint=note, first_key=first_key, time=now(), **verdict)


def _logged(session: Session, index: int) -> int:
    if index >= log.latest_checkpoint(session).size:
        raise NotFoundError(f"The log has no entry {index}. The ledger lists them all.")
    return index


def _row(session: Session, index: int) -> Row:
    try:
        entry = log.read_all(session, [index])[index]
    except DamagedError:
        # The page must outlast the damage that an auditor has come to look at.
        return Row(index, None, {}, None)
    return Row(index, entry, entry.event.model_dump(), entry.event.transfer())


def _text(session: Session, row: Row) -> str:
    if row.entry:
        return json.dumps(row.entry.model_dump(), indent=2, ensure_ascii=False)
    stored = select(log.as_bytes(LogEntry.content)).where(LogEntry.position == row.index)
    return (session.scalar(stored) or b"").decode(errors="replace")


def _names(session: Session, rows: list[Row]) -> dict[str, str]:
    parties = ("buyer", "contributor", "account", "source", "target")
    return principals.names(
        session, {str(row.fields.get(each)) for row in rows for each in parties}
    )
