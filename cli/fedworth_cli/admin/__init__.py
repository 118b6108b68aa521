"""`fedworth admin`: the operator's commands."""
