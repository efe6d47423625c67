"""The fallback: a plain quantile tracker that forecasts nothing, and that a spike barely moves.

It is hard to beat when the model is already right or its errors are mostly ties.
"""

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto.common import Record, clip, record, toward, typical_quantile

RATE = 0.005
BELIEVABLE = 10.0  # units from the mean

STATE = record(
    radius=np.float64,
    mean=np.float64,  # of the scores
    unit=np.float64,  # their mean distance from it
    wild=np.int64,  # scores in a row that were not believable
)


@part
def observe(state: Record, score: float, count: int, delay: int) -> None:
    offset, believable = score - state.mean, BELIEVABLE * state.unit
    state.wild = state.wild + 1 if abs(offset) > believable else 0
    # One jump spoils every waiting prediction, and the model may echo it. A longer run is a change of scale.
    if state.unit > 0 and state.wild <= delay + 1:
        offset = clip(offset, believable)
    state.mean = toward(state.mean, state.mean + offset, RATE, count)
    if count > 1:
        state.unit = toward(state.unit, abs(offset), RATE, count)


@part
def start(state: Record, miss_rate: float) -> None:
    state.radius = state.mean + typical_quantile(miss_rate) * state.unit


@part
def learn(state: Record, move: float, miss_rate: float) -> None:
    # By Markov's inequality the quantile is no further away. This brings it back when the scale collapses.
    furthest = state.unit / min(miss_rate, 1 - miss_rate)
    state.radius = state.mean + clip(state.radius - state.mean + move * state.unit, furthest)


@part
def confine(state: Record, largest: float) -> None:
    """Forget what no score within `largest` of zero could have taught."""
    state.radius, state.mean = clip(state.radius, largest), clip(state.mean, largest)
    state.unit = min(state.unit, largest / 2)
