"""Once a pool's rules are in the log, orders and joins keep to them until a change is logged."""

from fedworth.errors import VerificationError
from fedworth.valuation import logged_rule
from fedworth_marketplace.ledger.entries import PoolChanged, Terms

Logged = PoolChanged | Terms
"""A pool's last change or, if it has had none, its first order since the first release."""

_COPIED = (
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


def stated_in(terms: Terms) -> dict[str, object]:
    """The pool's rules that terms repeat, as a pool has them."""
    return {name: getattr(terms, name) for name in _COPIED} | {
        "payout_rule": logged_rule(terms.payout_rule).name,
        "default_ask": terms.default_ask or None,
    }


def check_open(rules: Logged | None) -> None:
    if isinstance(rules, PoolChanged) and rules.closed:
        raise VerificationError("The pool was closed, and takes no orders and no new nodes.")


def check_terms(terms: Terms, rules: Logged | None) -> None:
    check_open(rules)
    if rules is None:
        return
    due = stated_in(rules) if isinstance(rules, Terms) else rules.model_dump()
    kept = {name: rule == due[name] for name, rule in stated_in(terms).items()}
    kept["ask_rule"] = terms.ask_rule is not None
    if isinstance(rules, PoolChanged):
        method = terms.ordered.get("method")
        kept |= {
            "least_budget": terms.budget >= rules.least_budget,
            "methods": isinstance(method, dict) and method.get("name") in rules.methods,
            "buyers_choose_seed": terms.seed is None or rules.buyers_choose_seed,
        }
    if broken := [name for name, holds in kept.items() if not holds]:
        raise VerificationError(f"The terms break the pool's logged rules: {', '.join(broken)}.")
