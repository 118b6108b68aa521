"""A server's settings, limits and addresses."""
