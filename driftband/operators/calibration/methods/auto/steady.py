"""The fallback: a plain quantile tracker that forecasts nothing, and that a spike barely moves.

It is hard to beat when the model is already right or its errors are mostly ties.
"""

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto.common import Record, clip, record, toward, typical_quantile

RATE = 0.005
BELIEVABLE = 20.0  # units from the mean

STATE = record(
    radius=np.float64,
    mean=np.float64,  # of the scores
    unit=np.float64,  # their mean distance from it
    last_distance=np.float64,
    earlier_distance=np.float64,
)


@part
def observe(state: Record, score: float, count: int) -> None:
    offset = score - state.mean
    # A spike is two wild scores when the model echoes it. A third in a row is a change of scale.
    believable = max(BELIEVABLE * state.unit, min(state.last_distance, state.earlier_distance))
    state.earlier_distance, state.last_distance = state.last_distance, abs(offset)
    if state.unit > 0:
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
