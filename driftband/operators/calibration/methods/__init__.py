"""The update rules. Each is a module named after its `method.name`, with a `plan` function."""

import importlib

from driftband.operators.calibration.methods.interface import Plan, Task
from driftband.schemas.settings.calibration import MethodSettings


def plan(settings: MethodSettings, task: Task) -> Plan:
    return importlib.import_module(f"{__name__}.{settings.name.replace('-', '_')}").plan(settings, task)
