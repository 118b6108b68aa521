"""A marketplace in which a valuation has ended in each way. The test plays the coordinator."""

from dataclasses import replace

from fedworth.model_scores import ModelScores
from fedworth_marketplace.parties import principals
from fedworth_marketplace.valuations import jobs, orders
from tests.support.market import VALIDATION, begin, outcome_of
from tests.support.market_server import stock

WORTHS = [0.6, 0.35, 0.05]


def end_in_each_way(served):
    """Ada, Ben and Cyd each ask 100.00, and the fee is 2.5%. Returns the valuations' ids."""
    stock(served, default_ask=10_000, fee_basis_points=250)
    served.operator.deposit("Acme", 1_000_000)
    ids, market = {each.name: each.id for each in served.operator.contributors()}, served.market

    def start(name, budget=100_000, **conditions):
        settings = {"method": {"name": "shapley"}}
        order = orders.Order("pool", budget, settings, "v.csv", VALIDATION, **conditions)
        with market.write() as books:
            buyer = principals.named(books.session, "Acme")
            ended[name] = orders.place(books, buyer.id, order, idempotency_key=name).id
        return begin(market, served.keys)

    def settle(name, worths, left_out, scores=None, **order):
        job, seed = start(name, **order)
        left_out = [ids[each] for each in left_out]
        outcome = replace(outcome_of(job, seed, worths), left_out=left_out, scores=scores)
        jobs.settle(market, job.id, outcome, lease=job.lease)

    ended = {}
    settle("settled", WORTHS, ["Cyd"])
    settle("asks", WORTHS, ids, budget=100)
    settle("worthless", [-0.1, 0, -0.2], [])
    missed = ModelScores("log_loss", 3, {"log_loss": 0.4321}, {"log_loss": 0.7}, 0.2679)
    settle("conditions", [0.5, 0.5, -0.1], [], missed, min_score=0.1)
    job, _ = start("failed")
    jobs.fail(market, job.id, "The node of Ben broke.", lease=job.lease)
    return ended
