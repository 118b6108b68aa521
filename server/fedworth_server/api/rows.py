"""The vectors by which a contributor values its own rows."""

from fastapi import APIRouter

from fedworth.api.rows import RowVectors
from fedworth_marketplace.db.records import Participant, ValuationFile, ValuationRecord
from fedworth_marketplace.errors import ConflictError, NotFoundError
from fedworth_marketplace.valuations import orders
from fedworth_marketplace.valuations.orders import FileKind, State
from fedworth_server.api.dependencies import Contributor, Server
from fedworth_server.jobs.row_vectors import vectors_for

router = APIRouter(tags=["valuations"])


@router.get("/valuations/{valuation}/row-vectors")
def get_row_vectors(server: Server, contributor: Contributor, valuation: str) -> RowVectors:
    """For a contributor, once the valuation is settled, where its pool allowed `row_values`."""
    with server.market.read() as session:
        seat = session.get(Participant, (valuation, contributor.id))
        if seat is None or seat.player is None:
            raise NotFoundError(f"You took part in no valuation {valuation!r}. Check its id.")
        record = session.get_one(ValuationRecord, valuation)
        if not orders.terms_of(session, record).row_values:
            raise ConflictError(
                "This job's pool did not let nodes value their rows. Ask its operator to allow "
                "`row_values` for future jobs."
            )
        if record.state != State.SETTLED:
            raise ConflictError(f"This job is {record.state}. Only a settled one values rows.")
        stored = session.get(ValuationFile, (valuation, FileKind.ROW_VECTORS))
        if vectors := stored and vectors_for(contributor.id, stored.content):
            return vectors
    raise ConflictError(
        "This job has no vectors for you. They are deleted with the buyer's validation set. There "
        "are none under a private model, in a pool with free text, for a contributor that was "
        "dropped or merged as a copy, or for one whose nodes did not serve the linear model."
    )
