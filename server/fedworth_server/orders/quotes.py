"""What an order would take, told before any money moves."""

from collections.abc import Collection

from fedworth.api.valuations import Quote
from fedworth.federation.wire import MESSAGE_BYTES
from fedworth.tables import Schema
from fedworth.valuation import split_budget
from fedworth_marketplace.db.records import Pool
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.parties import contributors, pools
from fedworth_server.config.limits import Limits
from fedworth_server.orders.planning import count_weights, plan_quote, read_settings

_BYTES_PER_WEIGHT = 4


def quote(
    market: Marketplace,
    limits: Limits,
    online: Collection[str],
    pool: str,
    budget: int | None,
    settings: object,
) -> Quote:
    with market.read() as session:
        found = pools.get(session, pool)
        nodes = contributors.nodes_of(session, found.id)
    joined, away = map(len, contributors.joined_and_away(nodes, online))
    schema = Schema.from_json(found.schema)
    checked = read_settings(settings, schema, limits)
    pools.check_method(found, checked.method.name)
    if budget is not None:
        pools.check_budget(found, budget, market.currency)

    owners = max(joined, found.fewest_contributors)
    planned, notes = plan_quote(checked, schema, limits, owners)
    at_once = max(1, MESSAGE_BYTES // (_BYTES_PER_WEIGHT * count_weights(checked, schema)))
    fee = pot = None
    if budget is not None:
        fee = split_budget(budget, {"anyone": 1}, found.fee_basis_points).fee
        pot = budget - fee
    return Quote(
        pool=found.id,
        contributors=joined,
        online=joined - away,
        settings=checked.to_json(),
        exact=planned.plan.exact,
        trainings=planned.plan.trainings,
        rounds=planned.rounds(max(len(nodes), owners), at_once),
        least_budget=found.least_budget,
        fee_basis_points=found.fee_basis_points,
        budget=budget,
        fee=fee,
        pot=pot,
        warnings=[*_membership_notes(found, joined, away), *notes, *planned.warnings],
    )


def _membership_notes(pool: Pool, joined: int, away: int) -> list[str]:
    if joined < pool.fewest_contributors:
        return [
            f"The pool takes no order until it has {pool.fewest_contributors} contributors, and "
            f"it has {joined}. This quote is for {pool.fewest_contributors}."
        ]
    if away:
        return [
            f"Contributors with a node offline: {away} of {joined}. Those who stay away take no "
            f"part, and with fewer than {pool.fewest_contributors} the budget is refunded."
        ]
    return []
