"""The update rules. Each module has a `plan` function; `interface` says what else it must do."""

from driftband.operators.calibration.methods import (
    aci,
    aci_alpha,
    auto,
    conditional,
    cop,
    decay_ogd,
    dtaci,
    eci,
    lqt,
    pid,
    sf_ogd,
    weighted,
    window,
)
from driftband.operators.calibration.methods.interface import Plan, Task
from driftband.schemas.settings.calibration import CONDITIONAL_METHODS, MethodSettings

# Imported here and not on demand, since the kernels' cache sees a change only through an import statement.
PLANS = {
    "auto": auto.plan,
    "aci": aci.plan,
    "cop": cop.plan,
    "sf-ogd": sf_ogd.plan,
    "decay-ogd": decay_ogd.plan,
    "pid": pid.plan,
    "eci": eci.plan,
    "lqt": lqt.plan,
    "aci-alpha": aci_alpha.plan,
    "dtaci": dtaci.plan,
    "split": window.plan,
    "window": window.plan,
    "weighted": weighted.plan,
    **dict.fromkeys(CONDITIONAL_METHODS, conditional.plan),
}


def plan(settings: MethodSettings, task: Task) -> Plan:
    return PLANS[settings.name](settings, task)
