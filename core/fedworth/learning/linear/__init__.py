"""Logistic and ridge regression, and their solver."""
