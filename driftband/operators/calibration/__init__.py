"""Online conformal calibration: a method turns past scores into a radius, and a score turns that into bounds.

`driver` issues one interval and learns one label, on the arrays of `state`. `bank` drives it for the pipeline and for
`frames`, a batch of many series at a time, and then applies the `layers`. `single` drives it for `calibrator`.
"""

from driftband.operators.calibration.answers import Bands, ClassSet, Interval
from driftband.operators.calibration.calibrator import Calibrator
from driftband.operators.calibration.frames import FrameCalibrator

__all__ = ["Bands", "Calibrator", "ClassSet", "FrameCalibrator", "Interval"]
