"""`aci` with the step `step * t ** -0.6`, so that on steady data the radius settles on the true quantile."""

from typing import NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import recent, tracking
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Series, Task, register
from driftband.operators.calibration.methods.tracking import OWN_STEP, RADIUS, TRACKER
from driftband.schemas.settings.calibration import MethodSettings

FIRST_PACE = 30  # in default steps, so that it has decayed to one after some 300 labels


class DecayOgd(NamedTuple):
    step: float


def plan(settings: MethodSettings, task: Task) -> Plan:
    window = tracking.capacity(settings, task)
    return Plan(DecayOgd(settings.step or OWN_STEP), per_track=tracking.FIELDS, window=window)


@inlined
def learn(config: DecayOgd, series: Series, memo: Memo, feedback: Feedback) -> None:
    recent.remember(series, feedback)
    for track in range(len(series.tracks)):
        if tracking.start(series, track, feedback, config.step):
            continue
        state, decay = series.tracks[track], series.ages[track] ** tracking.DECAY_POWER
        step = config.step * decay or tracking.decayed_step(series, track, memo, feedback, FIRST_PACE * decay)
        state[TRACKER] += step * (feedback.losses[track] - series.miss_rates[track])
        state[RADIUS] = state[TRACKER]


register(DecayOgd, tracking.issue_radius, learn)
