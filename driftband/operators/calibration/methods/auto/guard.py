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
GENTLE, FIRM = 0.015, 0.12  # pressure for each miss owed, and for each one beyond those tolerated
UNBOUNDED_PRESSURE = 12.0
# Forecasts that overlap miss in runs. Once a run is a small share of the history, chasing it only adds width.
TOLERATED, TOLERATED_PER_DELAY, MATURE_LABELS = 2.0, 2.0, 5500.0
CREDIT_PER_DELAY = 5.0  # capped, or a long stretch of ties would pay for a later failure
# A young series aims at this share fewer misses, so that a short history is unlikely to end below the level.
CAUTION, CAUTIOUS_LABELS = 0.12, 1500.0

# The usual delay, and what steps are divided by: that many labels push one way before any sees the effect.
PACE = record(delay=np.float64, slowdown=np.float64)


@part
def keep_pace(pace: Record, delay: int, count: int) -> None:
    if delay != pace.delay:
        pace.delay = toward(pace.delay, float(delay), 0.05, count)
        pace.slowdown = pace.delay**0.4 + (pace.delay - 1) / 50


@part
def rarity(miss_rate: float) -> float:
    """What steps are multiplied by: misses that are rare must each teach more."""
    return math.sqrt(min(max(0.05 / miss_rate, 1.0), 10.0))


@part
def owed(debt: float, loss: float, miss_rate: float, age: int, pace: Record) -> float:
    aim = miss_rate * (1 - CAUTION * (1 - miss_rate) / (1 + (age / CAUTIOUS_LABELS) ** 2))
    return max(debt + loss - aim, -CREDIT_PER_DELAY * pace.delay)


@part
def margin(debt: float, unit: float, miss_rate: float, age: int, pace: Record) -> float:
    patience = (min(age / MATURE_LABELS, 1.0) / rarity(miss_rate)) ** 2
    overdue = max(debt - TOLERATED - TOLERATED_PER_DELAY * pace.delay * patience, 0.0)
    pressure = (GENTLE * debt + FIRM * overdue) * rarity(miss_rate) / max(pace.slowdown, 1.0)
    return 2 * unit * math.sinh(pressure) if pressure < UNBOUNDED_PRESSURE else math.inf
