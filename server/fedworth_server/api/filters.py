"""The query parameters that narrow a statement or the log, in the API and the console alike."""

from datetime import date
from typing import Annotated

from fastapi import Depends, Query
from pydantic import BeforeValidator
from pydantic_core import PydanticCustomError

from fedworth_marketplace.ledger import search


def _day(given: object) -> date | None:
    """Pydantic would take a number for a time stamp. A browser sends an empty field as ""."""
    try:
        return date.fromisoformat(str(given)) if given else None
    except ValueError:
        raise PydanticCustomError("day", "A day is written like 2027-01-31") from None


Day = Annotated[date | None, BeforeValidator(_day)]


async def _period(
    start: Annotated[Day, Query(alias="from", description="The first day, in UTC.")] = None,
    end: Annotated[Day, Query(alias="to", description="The last day, which is included.")] = None,
) -> search.Period:
    return search.Period(start, end)


Period = Annotated[search.Period, Depends(_period)]


async def _filter(
    period: Period,
    party: Annotated[str, Query(description="A name, an id or `fees`.")] = "",
    kind: Annotated[str, Query(description="Such as `payout`.")] = "",
    valuation: Annotated[str, Query(description="An id, or the start of one.")] = "",
) -> search.Filter:
    return search.Filter(period, party.strip(), kind, valuation.strip())


Filter = Annotated[search.Filter, Depends(_filter)]
