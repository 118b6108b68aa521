"""A user's own estimator and scorer, and the user's own rows that they are given."""
