"""Conformal optimistic prediction: `aci`, corrected by where the tracker stands among recent scores.

From "Distribution-informed Online Conformal Prediction" (ICLR 2026, arXiv 2512.07770).
"""

import math
from typing import NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import conditional, recent, tracking
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Request, Series, Task, register
from driftband.operators.calibration.methods.recent import HEADER, SIZE
from driftband.operators.calibration.methods.tracking import FIELDS, OWN_STEP, RADIUS, TRACKER
from driftband.schemas.settings.calibration import MethodSettings

LAST_STEP = FIELDS  # with a conditional CDF, whose hint waits for the next prediction
CAUTIOUS_ERRORS = 2.0  # standard errors of the CDF that a cautious hint discounts
SILVERMAN_FACTOR, SILVERMAN_POWER = 1.06, -0.2  # his rule of thumb for a Gaussian kernel's bandwidth


class Cop(NamedTuple):
    step: float
    hint: float
    smooth: bool
    by_range: bool
    decaying: bool
    cautious: bool


class ConditionalCop(NamedTuple):
    cop: Cop
    cdf: conditional.Conditional


def plan(settings: MethodSettings, task: Task) -> Plan:
    config = Cop(
        step=settings.step or OWN_STEP,
        hint=settings.hint,
        smooth=settings.cdf == "kernel",
        by_range=settings.schedule == "range",
        decaying=settings.schedule == "decaying",
        cautious=settings.cautious,
    )
    if settings.estimator:
        inner = conditional.plan(settings, task)
        fixed = (("method.cdf", settings.cdf), *inner.fixed)
        return inner._replace(config=ConditionalCop(config, inner.config), per_track=LAST_STEP + 1, fixed=fixed)
    return Plan(config, per_track=FIELDS, window=tracking.capacity(settings, task))


@inlined
def _share_below(series: Series, track: int, radius: float, smooth: bool) -> float:
    """The full window's CDF at `radius`."""
    row, sign = recent.side_of(series, track)
    scores = row[HEADER:]
    size = len(scores)
    if smooth:
        mean = variance = 0.0
        for index in range(size):
            mean += scores[index] / size
        for index in range(size):
            variance += (scores[index] - mean) ** 2 / size
        bandwidth = SILVERMAN_FACTOR * math.sqrt(variance) * size**SILVERMAN_POWER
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
def _hint(config: Cop, share_below: float, miss_rate: float, examples: float) -> float:
    """In steps. A cautious one counts only what exceeds the error of a CDF estimated from so many examples."""
    surplus = share_below - (1 - miss_rate)
    if config.cautious:
        error = CAUTIOUS_ERRORS * math.sqrt(miss_rate * (1 - miss_rate) / examples)
        surplus -= min(max(surplus, -error), error)
    return config.hint * surplus


@inlined
def _step(config: Cop, series: Series, track: int, memo: Memo, feedback: Feedback) -> float:
    """Move the tracker, and return the step."""
    if config.by_range:
        step = tracking.range_step(series, track, memo, feedback, config.step)
    else:
        step = config.step * series.ages[track] ** tracking.DECAY_POWER if config.decaying else config.step
    series.tracks[track, TRACKER] += step * (feedback.losses[track] - series.miss_rates[track])
    return step


@inlined
def learn(config: Cop, series: Series, memo: Memo, feedback: Feedback) -> None:
    recent.remember(series, feedback)
    size = series.window[0, SIZE]
    for track in range(len(series.tracks)):
        if tracking.start(series, track, feedback, config.step):
            continue
        state, step = series.tracks[track], _step(config, series, track, memo, feedback)
        state[RADIUS] = state[TRACKER]
        if size == series.window.shape[1] - HEADER:
            below = _share_below(series, track, state[TRACKER], config.smooth)
            state[RADIUS] -= step * _hint(config, below, series.miss_rates[track], size)


@inlined
def issue_conditional(config: ConditionalCop, series: Series, memo: Memo, request: Request) -> float:
    weights, effective = conditional.weigh(config.cdf, series, memo, request)
    for track in range(len(memo.radii)):
        state = series.tracks[track]
        memo.radii[track] = state[TRACKER]
        if state[LAST_STEP]:
            below = conditional.share_below(series, track, weights, state[TRACKER])
            memo.radii[track] -= state[LAST_STEP] * _hint(config.cop, below, series.miss_rates[track], effective)
    return 0.0


@inlined
def learn_conditional(config: ConditionalCop, series: Series, memo: Memo, feedback: Feedback) -> None:
    conditional.learn(config.cdf, series, memo, feedback)
    for track in range(len(series.tracks)):
        if not tracking.start(series, track, feedback, config.cop.step):
            series.tracks[track, LAST_STEP] = _step(config.cop, series, track, memo, feedback)


register(Cop, tracking.issue_radius, learn)
register(ConditionalCop, issue_conditional, learn_conditional)
