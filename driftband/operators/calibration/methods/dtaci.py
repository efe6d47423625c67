"""Dynamically tuned ACI: `aci-alpha` at doubling steps, averaged with exponential weights on pinball loss.

From Gibbs and Candès, JMLR 2024.
"""

import math
from typing import NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import ranked, recent, tracking
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Request, Series, Task, register
from driftband.operators.calibration.methods.recent import HEADER, SIZE
from driftband.operators.calibration.methods.tracking import OWN_STEP
from driftband.schemas.settings.calibration import MethodSettings

# The state has each expert's `a_t - a`, then its weight less the even share. The memo has each `a_t`.
EXPERTS = 8
EVEN = 1 / EXPERTS
HORIZON = 500  # labels over which the weights should do as well as the best expert
# The paper's choices for that horizon: the share of weight dealt out evenly, and the learning rate times `a * (1 - a)`.
MIXING = 1 / (2 * HORIZON)
RATE_BY_SPREAD = math.sqrt(3 / HORIZON * (math.log(EXPERTS * HORIZON) + 2))
STEP_IN_MISS_RATES = 0.01  # the smallest default step, so that the largest is about the miss rate
MOST_EXPONENT = 500.0  # or every weight could round to zero


class Dtaci(NamedTuple):
    step: float  # the smallest


def plan(settings: MethodSettings, task: Task) -> Plan:
    config, window = Dtaci(settings.step or OWN_STEP), ranked.capacity(settings, task)
    return Plan(config, per_track=2 * EXPERTS, memo_per_track=EXPERTS, window=window, ranked=True)


@inlined
def issue(config: Dtaci, series: Series, memo: Memo, request: Request) -> float:
    for track in range(len(memo.radii)):
        state, rate = series.tracks[track], 0.0
        for expert in range(EXPERTS):
            memo.tracks[track, expert] = series.miss_rates[track] + state[expert]
            rate += (EVEN + state[EXPERTS + expert]) * memo.tracks[track, expert]
        memo.radii[track] = ranked.quantile(series, track, min(max(rate, 0.0), 1.0))
    return 0.0


@inlined
def _p_value(series: Series, track: int, score: float) -> float:
    """Miss rates below this give a quantile that covers the score."""
    row, sign = recent.side_of(series, track)
    size, at_least = int(row[SIZE]), 1
    for index in range(size):
        at_least += sign * row[HEADER + index] >= score
    return at_least / (size + 1)


@inlined
def learn(config: Dtaci, series: Series, memo: Memo, feedback: Feedback) -> None:
    for track in range(len(series.tracks)):
        if series.ages[track] - feedback.delay < series.warmups[track]:
            continue
        state, miss_rate = series.tracks[track], series.miss_rates[track]
        p_value = _p_value(series, track, tracking.score_of(series, track, feedback))
        slower = 1.0 if config.step else tracking.slowdown(feedback.delay)
        step = config.step or STEP_IN_MISS_RATES * miss_rate / slower
        learning_rate = RATE_BY_SPREAD / (miss_rate * (1 - miss_rate) * slower)
        total = 0.0
        for expert in range(EXPERTS):
            gap = p_value - memo.tracks[track, expert]
            pinball = miss_rate * gap - min(gap, 0.0)
            exponent = min(learning_rate * pinball, MOST_EXPONENT)
            state[EXPERTS + expert] = (EVEN + state[EXPERTS + expert]) * math.exp(-exponent)
            total += state[EXPERTS + expert]
            state[expert] += step * 2**expert * (miss_rate - (gap <= 0))
            if config.step == OWN_STEP:
                state[expert] = min(state[expert], ranked.highest_rate(miss_rate) - miss_rate)
        for expert in range(EXPERTS):
            state[EXPERTS + expert] = (1 - MIXING) * (state[EXPERTS + expert] / total - EVEN)
    ranked.remember(series, feedback)


register(Dtaci, issue, learn)
