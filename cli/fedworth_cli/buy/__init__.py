"""`fedworth buy`: the buyer's commands."""
