"""Logistic regression on local rows, as one CPU kernel that takes a coalition to its optimum."""
