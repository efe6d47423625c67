"""Error-quantified conformal inference: the tracker, nudged by how far the last score was from its radius."""

import math
from typing import NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import recent, tracking
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Series, Task, register
from driftband.operators.calibration.methods.tracking import OWN_STEP, RADIUS, TRACKER, UNIT
from driftband.schemas.settings.calibration import MethodSettings

FURTHEST_UNITS = 50.0  # the sigmoid's slope is nil long before


class Eci(NamedTuple):
    step: float


def plan(settings: MethodSettings, task: Task) -> Plan:
    window = tracking.capacity(settings, task)
    return Plan(Eci(settings.step or OWN_STEP), per_track=tracking.FIELDS, window=window)


@inlined
def learn(config: Eci, series: Series, memo: Memo, feedback: Feedback) -> None:
    recent.remember(series, feedback)
    for track in range(len(series.tracks)):
        if tracking.start(series, track, feedback, config.step):
            continue
        state = series.tracks[track]
        gap = tracking.score_of(series, track, feedback) - memo.radii[track]
        step = tracking.range_step(series, track, memo, feedback, config.step)
        if config.step == OWN_STEP:
            gap = tracking.in_units(gap, state[UNIT], FURTHEST_UNITS)
        state[TRACKER] += step * (feedback.losses[track] - series.miss_rates[track])
        tail = math.exp(-abs(gap))
        state[RADIUS] = state[TRACKER] + step * (gap * tail / (1 + tail) ** 2)


register(Eci, tracking.issue_radius, learn)
