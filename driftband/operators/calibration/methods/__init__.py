"""The update rules. Each is a module with a `plan` function, named after its `method.name` or `conditional`."""

import importlib

from driftband.operators.calibration.methods.interface import Plan, Task
from driftband.schemas.settings.calibration import CONDITIONAL_METHODS, MethodSettings


def plan(settings: MethodSettings, task: Task) -> Plan:
    module = "conditional" if settings.name in CONDITIONAL_METHODS else settings.name.replace("-", "_")
    return importlib.import_module(f"{__name__}.{module}").plan(settings, task)
