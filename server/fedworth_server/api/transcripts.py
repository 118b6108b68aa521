"""What an auditor needs to replay a valuation's challenge."""

from fastapi import APIRouter, Response

from fedworth_marketplace.valuations import orders
from fedworth_server.api.dependencies import Auditor, Server
from fedworth_server.api.downloads import ZIP_RESPONSE, download
from fedworth_server.replay.archive import write_archive

router = APIRouter(tags=["log"])


@router.get("/valuations/{valuation}/transcript", response_class=Response, responses=ZIP_RESPONSE)
def get_transcript(server: Server, auditor: Auditor, valuation: str) -> Response:
    """For auditors alone: the nodes' signed rounds, the pool's schema and the buyer's files."""
    with server.market.read() as session:
        found = orders.get(session, auditor, valuation)
        return download(write_archive(session, found), f"transcript-{found.id}.zip")
