"""How far a layer moves a bound outwards, as a share of its reach: a quantile tracker under `auto`'s guard.

The guard makes the stretch infinite once misses are far enough ahead of the promise, so it has the same bound.
"""

import math

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto import guard
from driftband.operators.calibration.methods.auto.common import Record, record

STEP, FIRST_STEP, SETTLING_LABELS = 0.008, 0.2, 40  # the lasting step, and a part that has halved after so many labels
LEAST, MOST = -0.8, 5.0  # of the offset. Ties would otherwise lower it for ever
ERRORS_A_REACH = 2.0  # the guard's unit is a mean absolute error
LEAST_REACH = 0.2  # in usual errors, so that an interval of no width can be stretched
ERROR_RATE = 0.01  # of the running mean that is the usual error

STATE = record(guard=guard.STATE, offset=np.float64, age=np.int64)


@part
def amount(state: Record, miss_rate: float, pace: Record) -> float:
    return math.sinh(state.offset) + guard.margin(state.guard, 1 / ERRORS_A_REACH, miss_rate, state.age, pace)


@part
def further(reach: float, unit: float, amount: float) -> float:
    return math.inf if amount == math.inf else reach + amount * max(abs(reach), unit)


@part
def _step(state: Record, miss_rate: float, pace: Record) -> float:
    step = STEP + FIRST_STEP / (1 + state.age / SETTLING_LABELS)
    return step * math.sqrt(guard.rarity(miss_rate)) / guard.slowdown(state.guard, pace)


@part
def learn(state: Record, loss: float, miss_rate: float, delay: int, pace: Record) -> None:
    state.age += 1
    guard.owe(state.guard, loss, miss_rate, state.age, delay, pace)
    state.offset = min(max(state.offset + _step(state, miss_rate, pace) * (loss - miss_rate), LEAST), MOST)


@part
def add_miss(state: Record, miss_rate: float, pace: Record) -> None:
    """What was learnt as covered has turned out to miss."""
    state.guard.debt += 1
    state.offset = min(state.offset + _step(state, miss_rate, pace), MOST)


@part
def usual_error(usual: float, error: float, count: int) -> float:
    """The next value of a running mean that one spike only doubles."""
    rate = max(ERROR_RATE, 1 / count)
    return usual + rate * (min(error, usual / ERROR_RATE if usual else math.inf) - usual)
