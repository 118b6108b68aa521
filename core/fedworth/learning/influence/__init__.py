"""What adding or removing one row does to a convex linear model."""
