"""The one way to quote, place and cancel an order, for the API and the console."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from fedworth.api.valuations import Quote, Valuation
from fedworth.tables import Schema
from fedworth_marketplace.db import idempotency
from fedworth_marketplace.db.records import Principal
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.parties import listing, pools
from fedworth_marketplace.valuations import jobs, orders
from fedworth_server.config.limits import Limits
from fedworth_server.orders import quotes
from fedworth_server.orders.planning import plan_order, read_settings
from fedworth_server.orders.reading import OrderRequest, UnconfirmedError, read_files
from fedworth_server.orders.results import valuation_of


@dataclass(frozen=True)
class OrderService:
    """A call that reads files can take seconds, and belongs in its buyer's turn."""

    market: Marketplace
    limits: Limits
    online: Callable[[], Collection[str]]
    """Gives the public keys of the connected nodes."""
    wake: Callable[[], None]
    """Tells the coordinator that the queue has changed."""

    def quote(self, request: OrderRequest) -> Quote:
        """Raises InputError where the order would be refused, as far as the request tells."""
        return quotes.quote(self.market, self.limits, self.online(), request)

    def place(
        self,
        buyer: Principal,
        request: OrderRequest,
        idempotency_key: str,
        accept_doubts: bool | None = None,
    ) -> Valuation:
        """Put the budget in escrow and queue the job. A repeat with the same key does neither.

        The files are read only once all else is known to be in order.

        Args:
            accept_doubts: Whether to go on if the files raise doubts. A program written for the
                first release cannot say, and must keep working. So None goes on, with the doubts
                as warnings, unless the order has a condition, which that release did not know.

        Raises:
            UnconfirmedError: There are doubts, and they are not accepted.
            InputError: The settings, a file, the pool's rules or size, the buyer's balance or a
                limit forbid the order.
        """
        assert request.budget is not None
        most_open, most_refunds = self.limits.max_open_valuations, self.limits.max_refunds_per_day
        with self.market.read() as session:
            pool = pools.get(session, request.pool)
            price = listing.list_price(session, pool)
        schema = Schema.from_json(pool.schema)
        settings = read_settings(request.settings, pool, self.limits)
        known, overrides = settings.for_terms(schema)
        unread = orders.Order(
            pool=request.pool,
            budget=request.budget,
            settings=known,
            overrides=overrides,
            validation_name="",
            validation=b"",
            seed=request.seed,
            check_size=partial(plan_order, settings, schema, self.limits, most_work=pool.most_work),
            min_score=request.min_score,
            min_gain=request.min_gain,
            require=request.require,
        )
        with self.market.read() as session:
            # A repeat must find its order, although that took the money.
            if not idempotency.is_used(session, buyer.id, idempotency_key):
                currency = self.market.currency
                orders.check(session, currency, buyer.id, unread, most_open, most_refunds)

        files = read_files(request, settings, schema, self.limits)
        goes_on = not request.has_conditions if accept_doubts is None else accept_doubts
        if (found := files.found).doubts and not goes_on:
            raise UnconfirmedError(found.doubts)
        order = replace(
            unread,
            validation_name=found.validation.name,
            validation=files.contents["validation"],
            base_name=found.base.name if found.base else None,
            base=files.contents.get("base"),
            start=files.contents.get("start"),
            check_size=partial(
                plan_order, files.settings, schema, self.limits, most_work=pool.most_work
            ),
        )
        with self.market.write() as books:
            placed = orders.place(
                books,
                buyer.id,
                order,
                idempotency_key=idempotency_key,
                most_open=most_open,
                most_refunds=most_refunds,
            )
            answer = valuation_of(books.session, placed)
        self.wake()
        short = quotes.price_warnings(request.budget, price, self.market.currency)
        warnings = [*found.doubts, *short, *found.warnings, *files.readers_notes]
        return replace(answer, warnings=warnings)

    def cancel(self, caller: Principal, valuation_id: str) -> Valuation:
        """Refund the budget and stop the job. Raises ConflictError if it is already settled."""
        cancelled = jobs.cancel(self.market, caller, valuation_id)
        self.wake()
        with self.market.read() as session:
            return valuation_of(session, cancelled)
