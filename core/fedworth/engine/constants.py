"""The constants of a guarantee, where the model's form gives them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from fedworth.errors import InputError
from fedworth.learning import Model
from fedworth.tables import Schema
from fedworth.tables.encoding import CLIP
from fedworth.valuation import Method


def with_orders(method: Method, model: Model) -> Method:
    """Tell the method's guarantee of how many orders of training a utility is the mean."""
    if method.guarantee is None:
        return method
    orders = model.orders
    if method.guarantee.orders not in (1, orders):
        raise InputError(
            f"The guarantee counts on {method.guarantee.orders:,} orders of training, and the "
            f"model takes {orders:,}. Give `orders` to a network, and not to the guarantee."
        )
    return method.with_guarantee(replace(method.guarantee, orders=orders))


def with_constants(
    method: Method,
    model: Model,
    metric: str,
    schema: Schema,
    rows: Sequence[int],
    total_rows: int = 1,
) -> Method:
    """Fill in what the user left out of the method's guarantee.

    `rows` are each player's. `total_rows` also counts those of sites that were dropped.
    """
    guarantee = method.guarantee
    if guarantee is None or not guarantee.missing():
        return method
    convexity = model.convexity(total_rows)
    if guarantee.theorem != "strongly_convex" or convexity is None or metric != "log_loss":
        raise InputError(
            f"The guarantee lacks {', '.join(guarantee.missing())}. Constants are derived only for "
            "the theorem `strongly_convex`, a standardised `logistic` model and `log_loss`."
        )
    if any(column.kind == "sparse" for column in schema.columns):
        raise InputError(
            f"The guarantee lacks {', '.join(guarantee.missing())}. No constants are derived for a "
            "sparse matrix, whose numbers have no bound."
        )
    # Encoded numbers are clipped, and free text is as long as the largest of them. A column of
    # levels has one 1, and the intercept adds another.
    longest_row = 1 + sum(1 if column.kind == "text" else CLIP**2 for column in schema.columns)
    longest_row += schema.width * CLIP**2 if schema.image else 0
    derived = {
        # The largest gradient of a row's loss with respect to its logits.
        "lipschitz": 1.0 if len(schema.classes) == 2 else math.sqrt(2),
        # The theorem's players are equal. A larger one weighs more in any coalition it joins.
        "kernel_bound": math.sqrt(longest_row * max(rows) / min(rows)),
        # Bousquet and Elisseeff write the penalty as λ · ‖W‖².
        "convexity": convexity / 2,
    }
    filled = guarantee.to_json() | {name: derived[name] for name in guarantee.missing()}
    return method.with_guarantee(guarantee.from_json(filled))
