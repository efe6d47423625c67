"""Online conformal prediction intervals and coverage alerts for streams."""

import importlib
from typing import Any

# Imported on first use, so that `--help` does not wait for numba.
_HOMES = {
    "Calibrator": "operators.calibration",
    "FrameCalibrator": "operators.calibration",
    "calibrate": "operators.bytewax",
    "Settings": "schemas.settings",
    "load_settings": "schemas.settings",
    "Prediction": "schemas.events",
    "Label": "schemas.events",
    "Events": "schemas.batches",
    "Clock": "schemas.batches",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'driftband' has no attribute {name!r}")
    return getattr(importlib.import_module(f"driftband.{_HOMES[name]}"), name)
