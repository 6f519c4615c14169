"""Offline work: fit the detectors, set their thresholds, and write a bundle."""

from calibration.options import Options
from calibration.procedure import calibrate
from calibration.report import Report

__all__ = ["Options", "Report", "calibrate"]
