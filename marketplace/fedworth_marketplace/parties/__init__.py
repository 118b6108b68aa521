"""Who takes part, with which keys, and in which pools."""
