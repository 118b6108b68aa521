"""What a supervisor, a load balancer and Prometheus ask."""

from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, HTTPException, Response
from prometheus_client import generate_latest

from fedworth_marketplace.ledger import log
from fedworth_server.api.dependencies import Overseer, Server
from fedworth_server.observability import disk

router = APIRouter(tags=["health"])


@dataclass(frozen=True)
class Health:
    status: Literal["ok"]


@router.get("/healthz")
async def check_health() -> Health:
    """The process answers."""
    return Health("ok")


@router.get("/readyz")
def check_readiness(server: Server) -> Health:
    """The database answers and has room, the log may be signed, and the coordinator works."""
    with server.market.read() as session:
        log.first_key(session)
    server.market.check_published()
    if disk.is_full(server.market):
        raise HTTPException(503, "The database's disk is full. Make room on it.")
    if not server.statistics().alive:
        raise HTTPException(503, "The coordinator is not working the queue. See the server's log.")
    return Health("ok")


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"description": "Prometheus's text format.", "content": {"text/plain": {}}}},
)
def read_metrics(server: Server, _: Overseer) -> Response:
    """The server's counters and gauges. For the operator and auditors."""
    return Response(
        generate_latest(server.metrics.registry), media_type="text/plain; version=0.0.4"
    )
