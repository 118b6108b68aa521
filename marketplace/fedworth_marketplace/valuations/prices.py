"""What a pool asks, by its nodes' last word. A job goes by the asks that they sign for it."""

from collections import defaultdict

from sqlalchemy.orm import Session

from fedworth.valuation.payouts import asks
from fedworth_marketplace.db.records import Pool
from fedworth_marketplace.ledger.checks import ask_among
from fedworth_marketplace.parties import contributors


def list_price(session: Session, pool: Pool) -> int | None:
    """The least budget whose pot covers all asks: 0 without any, None under a fee of 100%.

    The pot is split by value, so a contributor may fall short of its ask at a higher budget too.
    """
    stated = defaultdict(list)
    for node in contributors.nodes_of(session, pool.id):
        stated[node.contributor_id].append(node.ask)
    each = [ask_among(own, pool.default_ask or 0) for own in stated.values()]
    return asks.list_price(each, pool.fee_basis_points)
