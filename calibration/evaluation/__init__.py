"""Measuring a bundle on test data, with the code that serves it."""

from calibration.evaluation.procedure import Evaluation, evaluate
from calibration.evaluation.report import write_report

__all__ = ["Evaluation", "evaluate", "write_report"]
