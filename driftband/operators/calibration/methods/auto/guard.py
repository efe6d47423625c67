"""The outermost layer, which alone carries the guarantee: ACI with a step of 1.

Its state is the *debt*, the sum of `loss - miss rate`. The published radius is the inner one plus a margin
that rises with the debt and reaches infinity. Measured in debt, every score is therefore bounded, whatever the
data and the inner layers do, and the step never shrinks. docs/auto.md derives the bound from these constants.
"""

import math

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto.common import Record, record, toward

# The margin is `2 sinh(pressure)` units: linear at first, and exponential if the unit was far too small.
GENTLE, FIRM = 0.005, 0.12  # pressure for each miss owed, and for each one beyond those tolerated
RELIEF = 0.012  # for each miss in hand
UNBOUNDED_PRESSURE = 12.0
# One crash is a run of misses, the longer the more forecasts overlap. While that is a small share of the history,
# chasing it only adds width: at a high level, for years. A young series earns its share slowly.
TOLERATED, TOLERATED_SHARE, MATURE_LABELS = 2.0, 0.007, 3000.0
TOLERATED_RUN, TOLERATED_PER_DELAY = 8.0, 2.0  # the most that age earns
CREDIT_PER_DELAY = 5.0  # capped, or a long stretch of ties would pay for a later failure
# A young series aims at this share fewer misses, so that a short history is unlikely to end below the level.
CAUTION, CAUTIOUS_LABELS = 0.15, 1200.0

# The usual delay, and what steps are divided by: that many labels push one way before any sees the effect.
PACE = record(delay=np.float64, slowdown=np.float64)
LONG_DELAY = 50.0
PACE_RATE, DELAY_POWER = 0.05, 0.4
COMMON_MISS_RATE, MOST_RARITY = 0.05, 10.0  # steps grow for misses up to ten times rarer than this

# Predictions issued together can all miss before any is judged, and no margin could have stopped them. Their
# debt takes far longer to repay than the usual delay takes to forget them, so `burst` remembers: it is the
# longest delay that came with a debt to match, and it fades more slowly than that debt can be repaid.
BURST_PER_DEBT, BURST_FADE = 4.0, 0.25
STATE = record(debt=np.float64, burst=np.float64)


@part
def keep_pace(pace: Record, delay: int, count: int) -> None:
    if delay != pace.delay:
        pace.delay = toward(pace.delay, float(delay), PACE_RATE, count)
        pace.slowdown = pace.delay**DELAY_POWER + (pace.delay - 1) / LONG_DELAY


@part
def rarity(miss_rate: float) -> float:
    """What steps are multiplied by: misses that are rare must each teach more."""
    return math.sqrt(min(max(COMMON_MISS_RATE / miss_rate, 1.0), MOST_RARITY))


@part
def owe(state: Record, loss: float, miss_rate: float, age: int, delay: int, pace: Record) -> None:
    aim = miss_rate * (1 - CAUTION * (1 - miss_rate) / (1 + (age / CAUTIOUS_LABELS) ** 2))
    state.debt = max(state.debt + loss - aim, -CREDIT_PER_DELAY * pace.delay)
    state.burst = max(state.burst - BURST_FADE * miss_rate, min(float(delay), BURST_PER_DEBT * state.debt))


@part
def _surge(state: Record, pace: Record) -> float:
    return max(state.burst - pace.delay, 0.0)


@part
def slowdown(state: Record, pace: Record) -> float:
    """The series' slowdown, with the burst in place of the usual delay where that is longer."""
    return max(pace.slowdown, 1.0) + _surge(state, pace) / LONG_DELAY


@part
def margin(state: Record, unit: float, miss_rate: float, age: int, pace: Record) -> float:
    eagerness = math.sqrt(rarity(miss_rate))
    share = TOLERATED_SHARE * eagerness * min(age / MATURE_LABELS, 1.0)
    earned = min(share * age, TOLERATED_RUN + TOLERATED_PER_DELAY * pace.delay)
    tolerated = TOLERATED + earned + TOLERATED_PER_DELAY * _surge(state, pace)
    overdue = max(state.debt - tolerated, 0.0)
    pressure = (
        ((GENTLE if state.debt > 0 else RELIEF) * state.debt + FIRM * overdue) * eagerness / slowdown(state, pace)
    )
    if pressure >= UNBOUNDED_PRESSURE:
        return math.inf
    growth = math.exp(pressure)  # cheaper than `math.sinh`
    return unit * (growth - 1 / growth)
