"""What endpoints are given: the marketplace, the caller, and a request's common parts."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Header, Request
from fastapi.security import HTTPBearer
from pydantic import BaseModel, BeforeValidator, ConfigDict
from pydantic_core import PydanticCustomError

from fedworth.proofs import Invitation, pin_certificate
from fedworth_marketplace.db.records import ApiKey, Principal
from fedworth_marketplace.errors import AuthenticationError
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.parties import principals
from fedworth_marketplace.parties.principals import OVERSEERS, Role
from fedworth_server.config.limits import Limits
from fedworth_server.observability.metrics import Metrics
from fedworth_server.orders.service import OrderService
from fedworth_server.orders.turns import Turns

if TYPE_CHECKING:
    from fedworth_server.jobs.coordinator import Statistics

ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class ServerState:
    """What all requests share. `create_app` describes the fields that it is given."""

    market: Marketplace
    address: str
    fleet_address: str
    ca_certificate: str
    online: Callable[[], Collection[str]]
    orders: OrderService
    statistics: Callable[[], "Statistics"]
    limits: Limits
    metrics: Metrics
    slow_threads: CapacityLimiter
    turns: Turns

    def invitation_code(self, secret: str) -> str:
        """What a contributor pastes: this server's address, the secret and the authority's pin."""
        return Invitation(self.address, secret, pin_certificate(self.ca_certificate)).encode()

    async def run_slow(self, work: Callable[[], ResultT]) -> ResultT:
        """Run work that takes seconds, such as an audit, in one of a few threads.

        Requests that wait for one hold no thread, so quick requests always find theirs.
        """
        return await to_thread.run_sync(work, limiter=self.slow_threads)


class Body(BaseModel):
    """Strict, so that `10.5` or `"10"` is never taken for an amount, nor a misspelling ignored."""

    model_config = ConfigDict(strict=True, extra="forbid")


def examples(*bodies: dict[str, Any]) -> ConfigDict:
    """A body's `model_config`, which shows these in the OpenAPI document."""
    return ConfigDict(json_schema_extra={"examples": list(bodies)})


NOT_AN_AMOUNT = "An amount is a positive whole number of minor units, such as cents"


def _whole(amount: object) -> object:
    if type(amount) is not int:
        raise PydanticCustomError("amount", NOT_AN_AMOUNT)
    return amount


Amount = Annotated[int, BeforeValidator(_whole)]


async def _server(request: Request) -> ServerState:
    server: ServerState = request.app.state.server
    return server


Server = Annotated[ServerState, Depends(_server)]


# The scheme is here for the OpenAPI document. The middleware has read the header.
async def _key(
    request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
) -> ApiKey:
    key: ApiKey | None = request.state.key
    if key is None:
        raise AuthenticationError("This needs an API key. Send `Authorization: Bearer KEY`.")
    return key


Key = Annotated[ApiKey, Depends(_key)]
"""For a service that tells a node's key from its contributor's own, and checks the role itself."""


def _caller(*roles: Role, nodes: bool = True) -> Callable[..., Awaitable[Principal]]:
    async def authorise(key: Key) -> Principal:
        return principals.authorise(key, *roles, nodes=nodes)

    return authorise


Operator = Annotated[Principal, Depends(_caller(Role.OPERATOR))]
Overseer = Annotated[Principal, Depends(_caller(*OVERSEERS))]
Auditor = Annotated[Principal, Depends(_caller(Role.AUDITOR))]
Buyer = Annotated[Principal, Depends(_caller(Role.BUYER))]
Contributor = Annotated[Principal, Depends(_caller(Role.CONTRIBUTOR))]
ContributorItself = Annotated[Principal, Depends(_caller(Role.CONTRIBUTOR, nodes=False))]
Anyone = Annotated[Principal, Depends(_caller(*Role))]
BuyerOrOperator = Annotated[Principal, Depends(_caller(Role.BUYER, Role.OPERATOR))]
BuyerOrOverseer = Annotated[Principal, Depends(_caller(Role.BUYER, *OVERSEERS))]
ContributorOrOverseer = Annotated[Principal, Depends(_caller(Role.CONTRIBUTOR, *OVERSEERS))]

IdempotencyKey = Annotated[
    str,
    Header(
        alias="Idempotency-Key", description="Repeating a request with it moves no money again."
    ),
]
