"""Conformal optimistic prediction: `aci`, corrected by where the tracker stands among recent scores.

From "Distribution-informed Online Conformal Prediction" (ICLR 2026, arXiv 2512.07770).
"""

import math
from typing import NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import recent, tracking
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Series, Task, register
from driftband.operators.calibration.methods.recent import HEADER, SIZE
from driftband.operators.calibration.methods.tracking import OWN_STEP, RADIUS, TRACKER
from driftband.schemas.settings.calibration import MethodSettings


class Cop(NamedTuple):
    step: float
    hint: float
    smooth: bool
    by_range: bool
    decaying: bool


def plan(settings: MethodSettings, task: Task) -> Plan:
    config = Cop(
        step=settings.step or OWN_STEP,
        hint=settings.hint,
        smooth=settings.cdf == "kernel",
        by_range=settings.schedule == "range",
        decaying=settings.schedule == "decaying",
    )
    return Plan(config, per_track=tracking.FIELDS, window=tracking.capacity(settings, task))


@inlined
def _share_below(series: Series, track: int, radius: float, smooth: bool) -> float:
    """The full window's CDF at `radius`. The kernel's bandwidth is Silverman's."""
    row, sign = recent.side_of(series, track)
    scores = row[HEADER:]
    size = len(scores)
    if smooth:
        mean = variance = 0.0
        for index in range(size):
            mean += scores[index] / size
        for index in range(size):
            variance += (scores[index] - mean) ** 2 / size
        bandwidth = 1.06 * math.sqrt(variance) * size**-0.2
        if bandwidth > 0:
            mass = 0.0
            for index in range(size):
                mass += math.erfc((sign * scores[index] - radius) / (bandwidth * math.sqrt(2))) / 2
            return mass / size
    below = 0
    for index in range(size):
        below += sign * scores[index] <= radius
    return below / size


@inlined
def learn(config: Cop, series: Series, memo: Memo, feedback: Feedback) -> None:
    recent.remember(series, feedback)
    full = series.window[0, SIZE] == series.window.shape[1] - HEADER
    for track in range(len(series.tracks)):
        if tracking.start(series, track, feedback, config.step):
            continue
        state, miss_rate = series.tracks[track], series.miss_rates[track]
        if config.by_range:
            step = tracking.range_step(series, track, memo, feedback, config.step)
        else:
            step = config.step * series.ages[track] ** -0.6 if config.decaying else config.step
        state[TRACKER] += step * (feedback.losses[track] - miss_rate)
        surplus = _share_below(series, track, state[TRACKER], config.smooth) - (1 - miss_rate) if full else 0.0
        state[RADIUS] = state[TRACKER] - config.hint * step * surplus


register(Cop, tracking.issue_radius, learn)
