"""Online conformal prediction intervals and coverage alerts for streams."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftband.errors import UserError as UserError
    from driftband.operators.bytewax import Calibrated as Calibrated
    from driftband.operators.bytewax import calibrate as calibrate
    from driftband.operators.calibration import Bands as Bands
    from driftband.operators.calibration import Calibrator as Calibrator
    from driftband.operators.calibration import ClassSet as ClassSet
    from driftband.operators.calibration import FrameCalibrator as FrameCalibrator
    from driftband.operators.calibration import Interval as Interval
    from driftband.schemas.batches import Clock as Clock
    from driftband.schemas.batches import Events as Events
    from driftband.schemas.events import Label as Label
    from driftband.schemas.events import Prediction as Prediction
    from driftband.schemas.settings import Settings as Settings
    from driftband.schemas.settings import load_settings as load_settings

# Imported on first use, so that `--help` does not wait for numba. The API reference has this order.
_PUBLIC = {
    "operators.calibration": ("Calibrator", "Interval", "ClassSet", "Bands", "FrameCalibrator"),
    "operators.bytewax": ("calibrate", "Calibrated"),
    "schemas.events": ("Prediction", "Label"),
    "schemas.batches": ("Events", "Clock"),
    "schemas.settings": ("Settings", "load_settings"),
    "errors": ("UserError",),
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'driftband' has no attribute {name!r}")
    return getattr(importlib.import_module(f"driftband.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
