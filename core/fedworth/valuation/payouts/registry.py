"""Payout rules by name. Settlement, the audit and reports all find a valuation's rule here."""

from fedworth.errors import VerificationError
from fedworth.valuation.payouts.proportional import PROPORTIONAL
from fedworth.valuation.payouts.rule import PayoutRule
from fedworth.valuation.payouts.steady import STEADY

PAYOUT_RULES: dict[str, PayoutRule] = {rule.name: rule for rule in (PROPORTIONAL, STEADY)}


def logged_rule(rule_id: str) -> PayoutRule:
    """The rule that terms name. Raises `VerificationError` if there is none of that id."""
    rules = {rule.id: rule for rule in PAYOUT_RULES.values()}
    if rule_id not in rules:
        raise VerificationError(
            f"The payout rule {rule_id!r} is unknown; this fedworth knows {', '.join(rules)}. "
            "Use one at least as new as the server's."
        )
    return rules[rule_id]
