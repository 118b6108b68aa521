"""A loader for each kind of file."""
