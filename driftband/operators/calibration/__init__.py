"""Online conformal calibration: scores, methods, and the bank that runs them for many series."""

from driftband.operators.calibration.answers import Bands, ClassSet, Interval
from driftband.operators.calibration.calibrator import Calibrator
from driftband.operators.calibration.frames import FrameCalibrator

__all__ = ["Bands", "Calibrator", "ClassSet", "FrameCalibrator", "Interval"]
