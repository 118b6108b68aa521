"""Experiments that test values, their plots, and the report of a valuation."""

from fedworth.reports.evaluation.experiments import evaluate
from fedworth.reports.evaluation.result import Evaluation
from fedworth.reports.valuation.report import Report, report

__all__ = ["Evaluation", "Report", "evaluate", "report"]
