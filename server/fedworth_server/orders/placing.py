"""From what a buyer uploads to an order that is known to suit its pool. This can take seconds."""

from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from fedworth.engine import Settings, check_order, read_start
from fedworth.tables import MAX_BYTES, Schema, conform, read_table
from fedworth_marketplace.errors import TooLargeError
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.parties import pools
from fedworth_marketplace.valuations.orders import Order
from fedworth_server.config.limits import MIB, Limits
from fedworth_server.orders.planning import check_size, check_weights

_MAX_FILE_NAME_LENGTH = 255


@dataclass(frozen=True)
class Upload:
    name: str | None
    file: BinaryIO

    def read(self, otherwise: str) -> tuple[str, bytes]:
        # The end is kept, because the extension may say how to read the file.
        name = (
            "".join(filter(str.isprintable, self.name or ""))[-_MAX_FILE_NAME_LENGTH:] or otherwise
        )
        content = self.file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise TooLargeError(f"{name} is over the limit of {MAX_BYTES // MIB} MiB. Send less.")
        return name, content


def read_settings(settings: object, schema: Schema, limits: Limits) -> Settings:
    checked = Settings.from_json(settings, regression=not schema.classes)
    checked.check(schema)
    check_weights(checked, schema, limits)
    return checked


def read_order(
    market: Marketplace,
    limits: Limits,
    *,
    pool: str,
    budget: int,
    settings: object,
    validation: Upload,
    start: Upload | None,
    seed: int | None,
) -> Order:
    """Raises InputError, and for what the settings alone decide, before any file is read."""
    with market.read() as session:
        schema = Schema.from_json(pools.get(session, pool).schema)
    checked = read_settings(settings, schema, limits)

    name, content = validation.read("the validation set")
    rows = conform(read_table(content, name=name, image_size=schema.image_size), schema)
    weights, opened = None, None
    if start is not None:
        start_name, weights = start.read("The file of weights")
        opened = read_start(weights, start_name)
    fits = partial(check_size, check_order(checked, rows, opened), schema, limits=limits)
    return Order(pool, budget, checked.to_json(), name, content, seed, weights, fits)
