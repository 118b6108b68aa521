"""`fedworth.evaluate`: experiments that test values, and their plots."""
