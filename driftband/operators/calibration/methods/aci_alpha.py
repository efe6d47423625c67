"""Adaptive conformal inference on the miss rate: `a_t += step * (a - err)`, read off the window's quantiles.

This is Gibbs and Candès' form.
"""

import math
from typing import NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import ranked, tracking
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Request, Series, Task, register
from driftband.operators.calibration.methods.recent import SIZE
from driftband.operators.calibration.methods.tracking import OWN_STEP
from driftband.schemas.settings.calibration import MethodSettings

OFFSET = 0  # in the state, `a_t - a`
RATE = 0  # in the memo, `a_t`
STEP_IN_MISS_RATES = 0.05  # the default step; at a miss rate of 0.1 it is the 0.005 of their experiments


class AciAlpha(NamedTuple):
    step: float


def plan(settings: MethodSettings, task: Task) -> Plan:
    window = ranked.capacity(settings, task)
    return Plan(AciAlpha(settings.step or OWN_STEP), per_track=1, memo_per_track=1, window=window, ranked=True)


@inlined
def issue(config: AciAlpha, series: Series, memo: Memo, request: Request) -> float:
    for track in range(len(memo.radii)):
        memo.tracks[track, RATE] = rate = series.miss_rates[track] + series.tracks[track, OFFSET]
        unbounded = rate <= 1 / (series.window[0, SIZE] + 1)
        memo.radii[track] = math.inf if unbounded else ranked.quantile(series, track, min(rate, 1.0))
    return 0.0


@inlined
def learn(config: AciAlpha, series: Series, memo: Memo, feedback: Feedback) -> None:
    ranked.remember(series, feedback)
    for track in range(len(series.tracks)):
        if series.ages[track] - feedback.delay < series.warmups[track]:
            continue
        state, miss_rate = series.tracks[track], series.miss_rates[track]
        missed = 1.0 if memo.tracks[track, RATE] >= 1 else feedback.losses[track]
        step = config.step or STEP_IN_MISS_RATES * miss_rate / tracking.slowdown(feedback.delay)
        state[OFFSET] += step * (miss_rate - missed)
        if config.step == OWN_STEP:
            state[OFFSET] = min(state[OFFSET], ranked.highest_rate(miss_rate) - miss_rate)


register(AciAlpha, issue, learn)
