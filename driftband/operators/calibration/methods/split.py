"""Split conformal: the conformal quantile of the first `window` scores, frozen once they are in."""

from typing import NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import ranked, window
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Series, Task, register
from driftband.operators.calibration.methods.recent import SIZE
from driftband.schemas.settings.calibration import MethodSettings


class Split(NamedTuple):
    capacity: int


def plan(settings: MethodSettings, task: Task) -> Plan:
    capacity = ranked.capacity(settings, task)
    return Plan(Split(capacity), window=capacity, ranked=True)


@inlined
def learn(config: Split, series: Series, memo: Memo, feedback: Feedback) -> None:
    if series.window[0, SIZE] < config.capacity:
        ranked.remember(series, feedback)


register(Split, window.issue, learn)
