"""The one way to quote, place and cancel an order, for the API and the console."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

from starlette.datastructures import UploadFile

from fedworth.api.valuations import Quote, Valuation
from fedworth.engine import check_order, read_start
from fedworth.errors import InputError
from fedworth.tables import MAX_BYTES, Rows, Schema, conform, read_table
from fedworth.valuation.payouts.caution import validation_warnings
from fedworth_marketplace.db.records import Principal
from fedworth_marketplace.errors import TooLargeError
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.parties import pools
from fedworth_marketplace.valuations import jobs, orders
from fedworth_server.config.limits import MIB, Limits
from fedworth_server.orders import quotes
from fedworth_server.orders.planning import plan_order, read_settings
from fedworth_server.orders.results import valuation_of

_MAX_FILE_NAME_LENGTH = 255


@dataclass(frozen=True)
class OrderService:
    market: Marketplace
    limits: Limits
    online: Callable[[], Collection[str]]
    """Gives the public keys of the connected nodes."""
    wake: Callable[[], None]
    """Tells the coordinator that the queue has changed."""

    def quote(self, pool: str, budget: int | None, settings: object) -> Quote:
        """Raises InputError where an order with these settings and this budget would be refused."""
        return quotes.quote(self.market, self.limits, self.online(), pool, budget, settings)

    def read(
        self,
        pool: str,
        budget: int,
        settings: object,
        seed: int | None,
        files: Mapping[str, UploadFile | None],
    ) -> orders.Order:
        """Turn a buyer's form into an order that suits its pool. This can take seconds.

        Args:
            files: The uploads, by their field in the form: `validation`, and optionally `start`
                and `base`.

        Raises:
            InputError: The settings or a file do not suit the pool. The settings are checked first.
        """
        with self.market.read() as session:
            found = pools.get(session, pool)
        schema = Schema.from_json(found.schema)
        checked = read_settings(settings, found, self.limits)

        if (validation := files.get("validation")) is None:
            raise InputError("Choose a validation set: the rows on which the models are scored.")
        name, content, rows = _read_rows(validation, "the validation set", schema)
        base_name = base = weights = opened = None
        if own := files.get("base"):
            base_name, base, _ = _read_rows(own, "the base", schema)
        if start := files.get("start"):
            start_name, weights = _read_file(start, "The file of weights")
            opened = read_start(weights, start_name)
        fits = partial(plan_order, check_order(checked, rows, opened), schema, self.limits)
        known, overrides = checked.for_terms(schema)
        order = orders.Order(
            pool, budget, known, name, content, seed, weights, fits, overrides, base, base_name
        )
        return replace(order, warnings=tuple(validation_warnings(rows.labels, schema.classes)))

    def place(self, buyer: Principal, order: orders.Order, idempotency_key: str) -> Valuation:
        """Put the budget in escrow and queue the job. A repeat with the same key does neither.

        Raises:
            InputError: The pool's rules, its size, the buyer's balance or a limit forbid the order.
        """
        most = self.limits.max_open_valuations
        with self.market.write() as books:
            placed = orders.place(
                books, buyer.id, order, idempotency_key=idempotency_key, most_open=most
            )
            answer = valuation_of(books.session, placed)
        self.wake()
        return replace(answer, warnings=list(order.warnings))

    def cancel(self, caller: Principal, valuation_id: str) -> Valuation:
        """Refund the budget and stop the job. Raises ConflictError if it is already settled."""
        cancelled = jobs.cancel(self.market, caller, valuation_id)
        self.wake()
        with self.market.read() as session:
            return valuation_of(session, cancelled)


def _read_rows(upload: UploadFile, default_name: str, schema: Schema) -> tuple[str, bytes, Rows]:
    name, content = _read_file(upload, default_name)
    table = read_table(content, name=name, image_size=schema.image_size)
    return name, content, conform(table, schema)


def _read_file(upload: UploadFile, default_name: str) -> tuple[str, bytes]:
    # The end of the name is kept, because the extension may say how to read the file.
    printable = "".join(filter(str.isprintable, upload.filename or ""))
    name = printable[-_MAX_FILE_NAME_LENGTH:] or default_name
    content = upload.file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise TooLargeError(f"{name} is over the limit of {MAX_BYTES // MIB} MiB. Send less.")
    return name, content
