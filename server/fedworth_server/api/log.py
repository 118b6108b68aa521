"""Checkpoints, proofs and receipts."""

import tempfile
from contextlib import ExitStack
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from starlette.background import BackgroundTask

from fedworth.api import Page
from fedworth.api.log import (
    Audit,
    Consistency,
    Head,
    Inclusion,
    IssuedReceipt,
    LoggedEntry,
    Verdict,
)
from fedworth.errors import VerificationError
from fedworth.proofs import consistency_proof
from fedworth.proofs.notes import to_base64
from fedworth.valuation import MAX_AMOUNT
from fedworth_marketplace import audit
from fedworth_marketplace.audit import excerpt
from fedworth_marketplace.ledger import log, receipts, search
from fedworth_server.api.dependencies import (
    Anyone,
    Body,
    Contributor,
    ContributorItself,
    Overseer,
    Server,
    examples,
)
from fedworth_server.api.downloads import download
from fedworth_server.api.filters import Filter
from fedworth_server.api.paging import PAGE_SIZE, Limit, page_of

router = APIRouter(tags=["log"])

_ZIP = "application/zip"

Size = Annotated[
    int | None,
    Query(ge=1, le=MAX_AMOUNT, description="A checkpoint's size. By default, the latest's."),
]
AfterEntry = Annotated[
    str, Query(pattern=r"^[0-9]{0,16}$", description="The `next` of the page before: an index.")
]


class KeptCheckpoint(Body):
    checkpoint: str
    handovers: list[str] = Field(default=[])

    model_config = examples({"checkpoint": "ORIGIN\n12\nROOT\n\n— ORIGIN SIGNATURE\n"})


@router.get("/log/checkpoint")
def read_checkpoint(server: Server, _: Anyone) -> Head:
    """The log's latest signed checkpoint."""
    # An older checkpoint would raise every participant's alarm, where a newer backup may mend it.
    server.market.check_published()
    with server.market.read() as session:
        latest = log.latest_checkpoint(session)
        handovers = log.handovers(session, latest.size)
        return Head(checkpoint=latest.note, key=log.first_key(session), handovers=handovers)


@router.post("/log/checkpoints")
def hand_in_checkpoint(server: Server, _: Anyone, kept: KeptCheckpoint) -> Verdict:
    """Show the server a checkpoint that it signed, in case a restore has made it forget."""
    return Verdict(holds=server.market.hand_in(kept.checkpoint, kept.handovers))


@router.get(
    "/log/export",
    response_class=StreamingResponse,
    responses={200: {"description": "What an offline audit reads.", "content": {_ZIP: {}}}},
)
def export_log(server: Server, _: Overseer) -> StreamingResponse:
    """A zip file of what `fedworth audit verify` reads. For the operator and auditors."""
    with ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile())
        audit.export_zip(server.market.engine, file)
        headers = {
            "Content-Length": str(file.tell()),
            "Content-Disposition": 'attachment; filename="export.zip"',
        }
        file.seek(0)
        chunks, closing = iter(partial(file.read, 2**20), b""), stack.pop_all().close
        return StreamingResponse(chunks, 200, headers, _ZIP, BackgroundTask(closing))


@router.get("/log/audit")
async def run_audit(server: Server, _: Overseer) -> Audit:
    """The server audits its own database. To rely on nobody, verify an export instead."""
    verify = partial(audit.verify_live, server.market.engine, server.market.verifier_key)
    try:
        found = await server.run_slow(verify)
    except VerificationError as error:
        return Audit(fault=str(error))
    return Audit(
        entries=found.entries, settled=found.settled, refunded=found.refunded, open=found.open
    )


@router.get("/log/consistency")
def prove_consistency(
    server: Server,
    _: Anyone,
    old_size: Annotated[int, Query(ge=0, le=MAX_AMOUNT)],
    size: Size = None,
) -> Consistency:
    """Proof that the log of `size` entries only extends that of `old_size`."""
    with server.market.read() as session:
        newer = log.checkpoint_at(session, size)
        proof = consistency_proof(old_size, newer.size, log.hashes(session))
    return Consistency(hashes=list(map(to_base64, proof)))


@router.get("/log/entries")
def list_entries(
    server: Server, _: Overseer, wanted: Filter, after: AfterEntry = "", limit: Limit = PAGE_SIZE
) -> Page[LoggedEntry]:
    """The log's entries as they were hashed, oldest first. For the operator and auditors."""
    with server.market.read() as session:
        found = search.find(session, wanted, range(_start(after), MAX_AMOUNT), limit + 1)
        items = [LoggedEntry(index, text.decode()) for index, text in log.contents(session, found)]
    return page_of(items, limit, lambda entry: str(entry.index))


@router.get("/log/entries/{index}/proof")
def prove_inclusion(
    server: Server,
    _: Anyone,
    index: Annotated[int, Path(ge=0, le=MAX_AMOUNT)],
    size: Size = None,
) -> Inclusion:
    """Entries are salted, so a proof's hashes say nothing of them."""
    with server.market.read() as session:
        checkpoint = log.checkpoint_at(session, size)
        return Inclusion(proof=log.prove(index, checkpoint, log.hashes(session)))


@router.get("/receipts")
def list_receipts(
    server: Server,
    contributor: Contributor,
    after: AfterEntry = "",
    limit: Limit = PAGE_SIZE,
    size: Size = None,
) -> Page[IssuedReceipt]:
    """The caller's own, oldest first."""
    with server.market.read() as session:
        found = receipts.page(session, contributor.id, _start(after), limit + 1, size)
    items = [IssuedReceipt(index=index, receipt=text) for index, text in found.items()]
    return page_of(items, limit, lambda issued: str(issued.index))


@router.get("/receipts/{valuation}/excerpt")
def download_excerpt(
    server: Server, contributor: ContributorItself, valuation: str, size: Size = None
) -> Response:
    """The entries and evidence of a valuation in which the caller was valued.

    `fedworth audit excerpt` checks them.
    """
    with server.market.read() as session:
        content = excerpt.write(session, contributor.id, valuation, size)
    return download(content, f"{valuation}.json")


def _start(after: str) -> int:
    return int(after) + 1 if after else 0
