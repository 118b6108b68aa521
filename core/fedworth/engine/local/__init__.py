"""Valuing local data, with its sites held in this process."""
