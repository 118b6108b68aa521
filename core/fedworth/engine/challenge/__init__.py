"""Checking recorded utilities: a few coalitions are trained again, and that can be replayed."""
