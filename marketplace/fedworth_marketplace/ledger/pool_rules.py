"""Once a change to a pool is logged, later orders and joins must keep to it."""

from fedworth.errors import VerificationError
from fedworth.valuation import logged_rule
from fedworth_marketplace.ledger.entries import PoolChanged, Terms

COPIED = (
    "fewest_contributors",
    "fee_basis_points",
    "licence",
    "absence_seconds",
    "approval_seconds",
    "validation_days",
    "merge_copies",
    "weight_cap",
    "row_values",
    "challenges",
    "most_work",
)
"""The rules that terms state under the same name."""


def check_open(rules: PoolChanged | None) -> None:
    """`rules` are the pool's last logged ones. A pool that was never changed has none."""
    if rules and rules.closed:
        raise VerificationError("The pool was closed, and takes no orders and no new nodes.")


def check_terms(terms: Terms, rules: PoolChanged | None) -> None:
    check_open(rules)
    if rules is None:
        return
    method = terms.ordered.get("method")
    kept = {name: getattr(terms, name) == getattr(rules, name) for name in COPIED} | {
        "payout_rule": logged_rule(terms.payout_rule).name == rules.payout_rule,
        "least_budget": terms.budget >= rules.least_budget,
        "methods": isinstance(method, dict) and method.get("name") in rules.methods,
        "buyers_choose_seed": terms.seed is None or rules.buyers_choose_seed,
    }
    if broken := [name for name, holds in kept.items() if not holds]:
        raise VerificationError(f"The terms break the pool's logged rules: {', '.join(broken)}.")
