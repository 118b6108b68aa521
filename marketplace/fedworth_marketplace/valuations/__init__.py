"""A valuation from its order to its settlement or refund."""
