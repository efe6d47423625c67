"""Conformal PID control: the tracker, a saturating integrator of misses, and a forecast of the score.

The forecast is a first-order autoregression of the score about its recent mean.
"""

import math
from typing import NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import recent, tracking
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Series, Task, register
from driftband.operators.calibration.methods.tracking import OWN_STEP, RADIUS, TRACKER
from driftband.schemas.settings.calibration import MethodSettings

# MISSES sums `err - a`. LAST is the last score's distance from the mean, in units, and then come its moments.
MISSES, LAST, SQUARES, PRODUCTS, FIELDS = range(tracking.FIELDS, tracking.FIELDS + 5)
DISCOUNT = 0.995  # of those moments, which so remember some 200 labels
OWN_GAIN = -1.0  # in a config: no gain was given
# At the other asymptote the radius would be minus infinity, and the interval nowhere.
LOWEST_ANGLE = -1.5


class Pid(NamedTuple):
    step: float
    gain: float
    saturation: float


def plan(settings: MethodSettings, task: Task) -> Plan:
    gain = OWN_GAIN if settings.gain is None else settings.gain
    config = Pid(settings.step or OWN_STEP, gain, settings.saturation)
    return Plan(config, per_track=FIELDS, window=tracking.capacity(settings, task))


@inlined
def _forecast(series: Series, track: int, feedback: Feedback) -> float:
    state = series.tracks[track]
    newest = tracking.deviation(series, track, feedback)
    state[SQUARES] = DISCOUNT * state[SQUARES] + newest**2
    state[PRODUCTS] = DISCOUNT * state[PRODUCTS] + newest * state[LAST]
    state[LAST] = newest
    # The 1 shrinks the first estimates towards no forecast.
    correlation = state[PRODUCTS] / (state[SQUARES] + 1)
    return min(max(correlation, -1.0), 1.0) ** feedback.delay * newest * tracking.scale_of(series, track)


@inlined
def learn(config: Pid, series: Series, memo: Memo, feedback: Feedback) -> None:
    recent.remember(series, feedback)
    for track in range(len(series.tracks)):
        if tracking.start(series, track, feedback, config.step):
            continue
        state, excess = series.tracks[track], feedback.losses[track] - series.miss_rates[track]
        own = tracking.own_step(series, track, memo, feedback, 1.0)  # also keeps UNIT, which the rest needs
        state[TRACKER] += (config.step * recent.spread(series, track) if config.step else own) * excess
        state[MISSES] += excess
        time = series.ages[track] + 1
        angle = state[MISSES] * math.log(time) / (config.saturation * time)
        gain = config.gain
        if gain == OWN_GAIN:
            gain = tracking.scale_of(series, track) / tracking.slowdown(feedback.delay)
        integral = math.inf if gain > 0 and angle >= math.pi / 2 else gain * math.tan(max(angle, LOWEST_ANGLE))
        state[RADIUS] = state[TRACKER] + integral + _forecast(series, track, feedback)


register(Pid, tracking.issue_radius, learn)
