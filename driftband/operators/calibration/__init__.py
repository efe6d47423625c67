"""Online conformal calibration: scores, methods, and the bank that runs them for many series."""

from driftband.operators.calibration.answers import Bands, ClassSet, Interval
from driftband.operators.calibration.calibrator import Calibrator

__all__ = ["Bands", "Calibrator", "ClassSet", "Interval"]
