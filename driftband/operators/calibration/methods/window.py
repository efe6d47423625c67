"""The conformal quantile of a window of scores. Under `window` it slides; under `split` it freezes once it is full."""

from typing import NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import ranked
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Request, Series, Task, register
from driftband.operators.calibration.methods.recent import SIZE
from driftband.schemas.settings.calibration import MethodSettings


class Window(NamedTuple):
    capacity: int
    slides: bool


def plan(settings: MethodSettings, task: Task) -> Plan:
    capacity = ranked.capacity(settings, task)
    return Plan(Window(capacity, settings.name == "window"), window=capacity, ranked=True)


@inlined
def issue(config: Window, series: Series, memo: Memo, request: Request) -> float:
    for track in range(len(memo.radii)):
        memo.radii[track] = ranked.quantile(series, track, series.miss_rates[track])
    return 0.0


@inlined
def learn(config: Window, series: Series, memo: Memo, feedback: Feedback) -> None:
    if config.slides or series.window[0, SIZE] < config.capacity:
        ranked.remember(series, feedback)


register(Window, issue, learn)
