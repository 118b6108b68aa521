"""What an order would take, told before any money moves."""

from collections.abc import Collection
from dataclasses import replace

from fedworth.api.valuations import Quote
from fedworth.learning import Model
from fedworth.learning.trees.model import EXPECTED_ROWS
from fedworth.tables import Schema
from fedworth.valuation import Plan, split_budget
from fedworth_marketplace.db.records import Pool
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties import contributors, listing, pools
from fedworth_marketplace.valuations import conditions
from fedworth_server.config.limits import Limits
from fedworth_server.orders.planning import count_rounds, plan_if_slow, plan_quote, read_settings
from fedworth_server.orders.reading import OrderRequest, read_files


def quote(
    market: Marketplace, limits: Limits, online: Collection[str], request: OrderRequest
) -> Quote:
    """The files are read last, since that takes longest."""
    budget, bounds = request.budget, (request.min_score, request.min_gain)
    with market.read() as session:
        found = pools.get(session, request.pool)
        pools.check_open(found)
        checked = read_settings(request.settings, found, limits)
        wanted = conditions.checked(session, found, checked.metric, *bounds, request.require)
        nodes = contributors.nodes_of(session, found.id)
        names = {node.contributor_id: node.contributor.name for node in nodes}
        price = listing.list_price(session, found)
    offline = contributors.joined_and_away(nodes, online)[1]
    joined, away, schema = len(names), len(offline), Schema.from_json(found.schema)
    required = wanted.require if wanted else []
    pools.check_method(found, checked.method.name)
    if budget is not None:
        pools.check_budget(found, budget, market.currency)

    owners = max(joined, found.fewest_contributors)
    planned, assumptions = plan_quote(checked, schema, limits, owners, found.most_work)
    least, inputs = plan_if_slow(checked, schema, planned), checked.inputs(schema)
    fee = pot = None
    if budget is not None:
        fee = split_budget(budget, {"anyone": 1}, found.fee_basis_points).fee
        pot = budget - fee
    told = Quote(
        pool=found.id,
        contributors=joined,
        online=joined - away,
        settings=checked.to_json(),
        exact=least.exact,
        trainings=planned.plan.trainings,
        rounds=count_rounds(checked, schema, planned, max(len(nodes), owners)),
        least_budget=found.least_budget,
        fee_basis_points=found.fee_basis_points,
        budget=budget,
        fee=fee,
        pot=pot,
        warnings=[
            *price_warnings(budget, price, market.currency),
            *_membership_notes(found, joined, away),
            *_required_notes([names[each] for each in required if each in offline]),
            *assumptions,
            *planned.warnings,
        ],
        notes=[*_cost_notes(planned.plan, least), *_model_notes(checked.model, inputs)],
        payout_rule=found.payout_rule,
        licence=found.licence,
        list_price=price,
        contributor_names=sorted(names.values()),
        guarantee=(wanted.guarantee(checked.metric) or None) if wanted else None,
        require=sorted(names[each] for each in required),
    )
    if not request.files:
        return told
    read, start = read_files(request, checked, schema, limits).found, request.files.get("start")
    return replace(
        told,
        validation=read.validation,
        base=read.base,
        start=start.name if start else None,
        doubts=read.doubts,
        warnings=[*told.warnings, *read.warnings],
        notes=[*read.notes, *told.notes],
    )


def price_warnings(budget: int | None, list_price: int | None, currency: Currency) -> list[str]:
    if budget is None or list_price is None or budget >= list_price:
        return []
    return [
        f"The budget of {currency.format(budget)} is below the pool's list price of "
        f"{currency.format(list_price)}. Contributors whose share is under their ask are left "
        "out of the model, and if none remains you are refunded."
    ]


def _required_notes(offline: list[str]) -> list[str]:
    if not offline:
        return []
    return [
        f"Required, but offline now: {', '.join(sorted(offline))}. Unless they are back when the "
        "job starts, you are refunded."
    ]


def _cost_notes(most: Plan, least: Plan) -> list[str]:
    if least.trainings >= most.trainings:
        return []
    exact = f" Only all {most.trainings:,} give exact values." * most.exact
    return [
        "The default number of trainings follows from their cost, which is known only once the "
        f"job starts. With many rows it falls to as few as {least.trainings:,}.{exact} To fix the "
        "number, set the most trainings."
    ]


def _model_notes(model: Model, inputs: Schema) -> list[str]:
    notes = []
    if len(model.families(inputs.shape, len(inputs.classes))) > 1:
        notes.append(
            "The model is chosen once the job starts, and the rounds are for trees of a middling "
            "size. The largest take about twice as many, and a linear model far fewer."
        )
    if model.private:
        notes.append(
            "Each node decides what its release spends, by default ε 1 and δ 1e-06. An order of "
            "more gets that node's noise, and its result says so."
        )
    if model.bins:
        notes.append(
            "Trees take a round for each level of each tree, for a batch of coalitions. Nodes "
            f"with over {EXPECTED_ROWS:,} rows may need more batches than this quote counts."
        )
    return notes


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
