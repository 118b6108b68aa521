"""Values of players in a game. This package knows games, not models."""

from fedworth.valuation.evidence import Evidence
from fedworth.valuation.methods.method import Method
from fedworth.valuation.methods.registry import METHODS, method_from_json, pool_methods
from fedworth.valuation.payouts.registry import PAYOUT_RULES, logged_rule
from fedworth.valuation.payouts.rule import Owner, owners_in
from fedworth.valuation.payouts.split import MAX_AMOUNT, Split, split_budget, to_units
from fedworth.valuation.planning import DEFAULT_PRECISION, Plan
from fedworth.valuation.recompute import recompute
from fedworth.valuation.result import Estimate
from fedworth.valuation.run import estimate, plan
from fedworth.valuation.stopping import (
    HistoryDeviation,
    MaxTime,
    MaxTrainings,
    MaxUpdates,
    Precision,
    Rule,
    parse_rule,
)

__all__ = [
    "DEFAULT_PRECISION",
    "MAX_AMOUNT",
    "METHODS",
    "PAYOUT_RULES",
    "Estimate",
    "Evidence",
    "HistoryDeviation",
    "MaxTime",
    "MaxTrainings",
    "MaxUpdates",
    "Method",
    "Owner",
    "Plan",
    "Precision",
    "Rule",
    "Split",
    "estimate",
    "logged_rule",
    "method_from_json",
    "owners_in",
    "parse_rule",
    "plan",
    "pool_methods",
    "recompute",
    "split_budget",
    "to_units",
]
