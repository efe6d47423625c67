"""Scale-free OGD: `aci`, with its step divided by the root of the summed squares of `err - a`."""

import math
from typing import NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import recent, tracking
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Series, Task, register
from driftband.operators.calibration.methods.tracking import OWN_STEP, RADIUS, TRACKER
from driftband.schemas.settings.calibration import MethodSettings

SQUARES = tracking.FIELDS
FIRST_PACE = 4  # in default steps, so that at a miss rate of 0.05 it has decayed to one after some 300 labels


class SfOgd(NamedTuple):
    step: float


def plan(settings: MethodSettings, task: Task) -> Plan:
    window = tracking.capacity(settings, task)
    return Plan(SfOgd(settings.step or OWN_STEP), per_track=SQUARES + 1, window=window)


@inlined
def learn(config: SfOgd, series: Series, memo: Memo, feedback: Feedback) -> None:
    recent.remember(series, feedback)
    for track in range(len(series.tracks)):
        state, excess = series.tracks[track], feedback.losses[track] - series.miss_rates[track]
        state[SQUARES] += excess**2
        if tracking.start(series, track, feedback, config.step) or state[SQUARES] == 0:
            continue
        root = math.sqrt(state[SQUARES])
        step = config.step / root or tracking.decayed_step(series, track, memo, feedback, FIRST_PACE / root)
        state[TRACKER] += step * excess
        state[RADIUS] = state[TRACKER]


register(SfOgd, tracking.issue_radius, learn)
