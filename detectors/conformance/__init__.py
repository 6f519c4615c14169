"""What each detector must do, whatever its method. Run `check_detector` on your own."""

from detectors.conformance.checks import CHECKS, check_detector

__all__ = ["CHECKS", "check_detector"]
