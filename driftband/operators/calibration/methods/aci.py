"""Adaptive conformal inference on the radius: `q += step * (err - a)`. Also known as OGD."""

from typing import NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import recent, tracking
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Series, Task, register
from driftband.operators.calibration.methods.tracking import OWN_STEP, RADIUS, TRACKER
from driftband.schemas.settings.calibration import MethodSettings


class Aci(NamedTuple):
    step: float


def plan(settings: MethodSettings, task: Task) -> Plan:
    window = tracking.capacity(settings, task)
    return Plan(Aci(settings.step or OWN_STEP), per_track=tracking.FIELDS, window=window)


@inlined
def learn(config: Aci, series: Series, memo: Memo, feedback: Feedback) -> None:
    recent.remember(series, feedback)
    for track in range(len(series.tracks)):
        if tracking.start(series, track, feedback, config.step):
            continue
        state = series.tracks[track]
        step = config.step or tracking.own_step(series, track, memo, feedback, 1.0)
        state[TRACKER] += step * (feedback.losses[track] - series.miss_rates[track])
        state[RADIUS] = state[TRACKER]


register(Aci, tracking.issue_radius, learn)
