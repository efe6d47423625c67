"""Online conformal calibration: scores, methods, and the bank that runs them for many series."""

from driftband.operators.calibration.calibrator import Bands, Calibrator, ClassSet, Interval

__all__ = ["Bands", "Calibrator", "ClassSet", "Interval"]
