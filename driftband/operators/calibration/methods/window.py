"""The conformal quantile of a sliding window of scores."""

from typing import Any, NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import ranked
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Request, Series, Task, register
from driftband.schemas.settings.calibration import MethodSettings


class Window(NamedTuple):
    capacity: int


def plan(settings: MethodSettings, task: Task) -> Plan:
    capacity = ranked.capacity(settings, task)
    return Plan(Window(capacity), window=capacity, ranked=True)


@inlined
def issue(config: Any, series: Series, memo: Memo, request: Request) -> float:
    for track in range(len(memo.radii)):
        memo.radii[track] = ranked.quantile(series, track, series.miss_rates[track])
    return 0.0


@inlined
def learn(config: Window, series: Series, memo: Memo, feedback: Feedback) -> None:
    ranked.remember(series, feedback)


register(Window, issue, learn)
