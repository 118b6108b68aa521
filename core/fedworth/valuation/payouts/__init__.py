"""From values to money: a file for each payout rule, and their `registry`."""
