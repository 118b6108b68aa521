"""How values are estimated from sampled coalitions."""
