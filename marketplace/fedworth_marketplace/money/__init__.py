"""Balances, and every way in which money moves outside a valuation."""
